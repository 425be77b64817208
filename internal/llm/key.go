package llm

import (
	"bytes"
	"regexp"
	"strings"
)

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
