package llm

import (
	"net/http"
	"slices"
	"strings"
)

// passHeaders copies those of a caller's headers that describe its program and session. Providers change their answers
// and their caching by them. Names are in Go's canonical form.
func passHeaders(to, from http.Header) {
	for name, values := range from {
		if describesProgram(name) {
			to[name] = values
		}
	}
}

func describesProgram(name string) bool {
	switch name {
	case "Accept", "User-Agent", "Originator", "Version", "X-App", "X-Client-Request-Id",
		"Session-Id", "Session_id", "Thread-Id", "Conversation_id", "X-Session-Id", "X-Session-Affinity", "X-Parent-Session-Id":
		return true
	}
	for _, family := range [...]string{"X-Codex-", "X-Openai-", "X-Claude-Code-", "X-Opencode-"} {
		if strings.HasPrefix(name, family) {
			name = strings.ToLower(name)
			return !slices.ContainsFunc(accountWords, func(word string) bool { return strings.Contains(name, word) })
		}
	}
	return false
}

// accountWords mark what could be a credential, or could pick who pays. The families above gain members all the time.
var accountWords = []string{
	"auth", "token", "key", "secret", "password", "credential", "cookie", "signature", "attest",
	"account", "-org", "project", "workspace", "tenant", "billing",
}
