package protocol

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Failure is an error as a provider reports it. Its Message may quote a secret.
type Failure struct {
	Type, Code, Message string
}

// ReadFailure reads the body of an error in any of the shapes that servers use, plain text included.
func ReadFailure(body []byte) *Failure {
	root := gjson.ParseBytes(body)
	if root.IsArray() {
		root = root.Get("0")
	}
	if !root.IsObject() {
		return &Failure{Message: strings.TrimSpace(string(body))}
	}
	return cmp.Or(failureOf(root.Get("error")), failureOf(root))
}

// failureOf reads the value of an `error` member, which is nil if that is absent or null.
func failureOf(value gjson.Result) *Failure {
	switch {
	case value.IsObject():
		message := cmp.Or(value.Get("message").String(), value.Get("detail").String(), value.Raw)
		return &Failure{Type: value.Get("type").Str, Code: value.Get("code").String(), Message: message}
	case value.Str != "":
		return &Failure{Message: value.Str}
	}
	return nil
}

// ErrorBody is an error of Dizgin's own, in the shape that the format's SDKs raise for that status.
func (f Format) ErrorBody(status int, code, message string) []byte {
	body := []byte(`{`)
	if f == Messages {
		body = append(body, `"type":"error",`...)
	}
	return append(f.appendError(body, status, code, message), '}')
}

// ErrorEvent ends this answer's stream so that every SDK raises. Send it between events, and nothing after it.
func (a *Answer) ErrorEvent(status int, code, message string) []byte {
	var event []byte
	if a.Format == Responses || a.Format == Messages {
		event = append(event, "event: error\n"...)
	}
	event = append(event, "data: "...)
	if a.Format != Responses {
		return append(append(event, a.Format.ErrorBody(status, code, message)...), "\n\n"...)
	}
	event = quote(append(event, `{"type":"error","code":`...), code)
	event = quote(append(event, `,"message":`...), defuse(message))
	event = strconv.AppendInt(append(event, `,"param":null,"sequence_number":`...), a.sequence, 10)
	// The nested error is not in the specification, but the Python and Go SDKs raise only on it.
	return append(a.Format.appendError(append(event, ','), status, code, message), "}\n\n"...)
}

func (f Format) appendError(body []byte, status int, code, message string) []byte {
	body = quote(append(body, `"error":{"type":`...), errorType(status))
	body = quote(append(body, `,"message":`...), defuse(message))
	if f != Messages {
		body = quote(append(body, `,"param":null,"code":`...), code)
	}
	return append(body, '}')
}

func errorType(status int) string {
	switch {
	case status == http.StatusUnauthorized:
		return "authentication_error"
	case status == http.StatusForbidden:
		return "permission_error"
	case status == http.StatusNotFound:
		return "not_found_error"
	case status == http.StatusTooManyRequests:
		return "rate_limit_error"
	case status >= http.StatusInternalServerError:
		return "api_error"
	}
	return "invalid_request_error"
}

// overflow matches what CrewAI and LangChain take for a full context window, whereupon they summarise and call again.
var overflow = regexp.MustCompile(`(?i)too many tokens|exceeds token limit|(input|prompt) is too long|maximum context length|` +
	`context[ _]length[ _]exceeded|context window full|expected a string with maximum length|exceeds the context window|` +
	`input tokens exceed the configured limit|contextwindowexceedederror`)

// defuse breaks those phrases with hyphens. They can reach a message through a name that a user chose.
func defuse(message string) string {
	for overflow.MatchString(message) { // phrases can overlap
		message = overflow.ReplaceAllStringFunc(message, func(phrase string) string {
			if strings.ContainsAny(phrase, " _") {
				return strings.NewReplacer(" ", "-", "_", "-").Replace(phrase)
			}
			return "context-window-exceeded-error"
		})
	}
	return message
}
