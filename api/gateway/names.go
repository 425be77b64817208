package gateway

import (
	"net/http"
	"strings"
)

// sessionHeaders carry the session id that Claude Code, Codex and opencode send unasked.
// A sub-agent of opencode has a session of its own, so its parent's comes first.
var sessionHeaders = [...]string{"X-Claude-Code-Session-Id", "Session-Id", "Session_id", "X-Opencode-Parent-Session-Id", "X-Opencode-Session-Id"}

// sessionName names a run after a program's session. Nobody chose the id for Dizgin, so one that makes no name is passed over.
func sessionName(header http.Header) string {
	const longest = 128
	for _, name := range sessionHeaders {
		for _, id := range header[name] {
			if id != "" && len(id) <= longest && !strings.ContainsFunc(id, func(c rune) bool { return c <= ' ' || c > '~' }) {
				return "session-" + id
			}
		}
	}
	return ""
}

// subAgentID is the id that those programs give a sub-agent within their session. It is empty for the main agent.
func subAgentID(header http.Header) string {
	switch thread := header.Get("Thread-Id"); {
	case thread != "" && header.Get("X-Codex-Parent-Thread-Id") != "":
		return thread
	case header.Get("X-Opencode-Parent-Session-Id") != "":
		return header.Get("X-Opencode-Session-Id")
	}
	return header.Get("X-Claude-Code-Agent-Id")
}

// traceName names a run after a W3C trace, VERSION-TRACE-SPAN-FLAGS. An id of zeros is no trace.
func traceName(traceparent string) string {
	_, rest, _ := strings.Cut(traceparent, "-")
	id, _, _ := strings.Cut(rest, "-")
	if len(id) != 32 || strings.Trim(id, "0123456789abcdef") != "" || strings.Trim(id, "0") == "" {
		return ""
	}
	return "trace-" + id
}
