package llm

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dizgin/dizgin/internal/fault"
	"github.com/dizgin/dizgin/internal/httpx/outbound"
	"github.com/dizgin/dizgin/internal/llm/protocol"
)

const (
	maxMessage = 600
	// statusOriginTimeout is Cloudflare's, in front of many providers.
	statusOriginTimeout = 524
)

// fault completes f with a sentence about the provider, on one line and without its key.
func (p *provider) fault(f fault.Fault, format string, args ...any) *fault.Fault {
	words := strings.FieldsFunc(p.scrub(fmt.Sprintf(format, args...)), func(c rune) bool { return !unicode.IsGraphic(c) || c == ' ' })
	f.Message = fmt.Sprintf("the provider %s %.*s", p.name, maxMessage, strings.ToValidUTF8(strings.Join(words, " "), "?"))
	return &f
}

// refused classifies a response whose status is 400 or more.
func (p *provider) refused(head Head, body []byte) *fault.Fault {
	status, failure := head.Status, protocol.ReadFailure(body)
	f := fault.Fault{Code: fault.Rejected, RetryAfter: outbound.RetryAfter(head.Header, time.Now())}
	switch {
	case status == http.StatusTooManyRequests && !outOfMoney(failure, f.RetryAfter):
		f.Code, f.Retryable = fault.RateLimited, true
	case status == http.StatusGatewayTimeout || status == statusOriginTimeout:
		// Something in between gave up, and the model may well have gone on.
		f.Code, f.Retryable, f.Uncertain = fault.Timeout, true, true
	case status == http.StatusRequestTimeout || status == http.StatusConflict,
		status >= http.StatusInternalServerError && status != http.StatusNotImplemented:
		f.Code, f.Retryable = fault.Unavailable, true
	}
	if advice, err := strconv.ParseBool(head.Header.Get("X-Should-Retry")); err == nil {
		f.Retryable = advice
	}
	return p.fault(f, "answered %d%s: %s", status, p.hint(status), cmp.Or(failure.Message, http.StatusText(status)))
}

// outOfMoney tells the 429s that waiting does not cure: OpenAI's empty account and Anthropic's spend limit.
func outOfMoney(failure *protocol.Failure, retryAfter time.Duration) bool {
	if failure.Type == "insufficient_quota" || failure.Code == "insufficient_quota" {
		return true
	}
	message := strings.ToLower(failure.Message)
	says := func(phrase string) bool { return strings.Contains(message, phrase) }
	return retryAfter == 0 && slices.ContainsFunc([]string{"spend limit", "spending limit", "usage limit", "credit balance"}, says)
}

func (p *provider) hint(status int) string {
	switch {
	case status == http.StatusUnauthorized && p.APIKeyEnv == "":
		return " (it wants a key, so give it an api_key_env)"
	case status == http.StatusUnauthorized:
		return " (check the key in its api_key_env)"
	case status == http.StatusNotFound && p.root.Path == "":
		return " (its base_url may lack /v1)"
	case status == http.StatusNotFound:
		return " (check the model's name and the base_url)"
	}
	return ""
}

// failedWithin classifies an error that came after a 200. Tokens may have been billed, unless it came in place of any output.
func (p *provider) failedWithin(answer *protocol.Answer) *fault.Fault {
	failure := answer.Failure
	f := fault.Fault{Code: fault.Unavailable, Retryable: true, Uncertain: !answer.Refused()}
	permanent := []string{"invalid_request_error", "authentication_error", "permission_error", "billing_error", "not_found_error"}
	switch {
	case outOfMoney(failure, 0) || slices.Contains(permanent, failure.Type) || failure.Code == "context_length_exceeded":
		f.Code, f.Retryable = fault.Rejected, false
	case strings.Contains(failure.Type+failure.Code, "rate_limit") || failure.Code == "429":
		f.Code = fault.RateLimited
	}
	return p.fault(f, "failed while answering: %s", failure.Message)
}

// A shorter key is a placeholder for a local server, and replacing it would garble ordinary words.
const minSecret = 8

// plainWords matches what people give a server that checks no key: "placeholder", "lm-studio", "sk-no-key-required", "token-abc123".
var plainWords = regexp.MustCompile(`^([A-Za-z]?[a-z]{0,13}|[A-Z]{1,14})\d{0,4}([-_. ]([A-Za-z]?[a-z]{0,13}|[A-Z]{1,14})\d{0,4}){0,5}$|^(sk-)?(\d{1,12}|[xX*]+|0+|1+)$`)

// isSecret is false of a key that an answer could hold by chance. Only a secret is replaced in an answer that succeeded.
func isSecret(key string) bool {
	return len(key) >= minSecret && (!plainWords.MatchString(key) || strings.Contains(strings.ToLower(key), "secret") && len(key) > 12)
}

func (p *provider) withoutKey(text string) string {
	if len(p.key) < minSecret {
		return text
	}
	return strings.ReplaceAll(text, p.key, "[key]")
}

// maskedKey is how providers quote a key that they refuse: its ends, with stars between.
var maskedKey = regexp.MustCompile(`\b[\w-]+\*{4,}[\w-]*|\*{4,}[\w-]+`)

func (p *provider) scrub(text string) string {
	return maskedKey.ReplaceAllString(p.withoutKey(text), "[key]")
}

// withoutSecret is for an answer, in which only a secret key itself is replaced. Text without it is returned as it is.
func (p *provider) withoutSecret(text []byte) []byte {
	if p.secret && bytes.Contains(text, []byte(p.key)) {
		return []byte(p.withoutKey(string(text)))
	}
	return text
}
