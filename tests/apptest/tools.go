package apptest

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Tools serves a test's tools and remembers every request that reached them.
type Tools struct {
	URL string

	mu    sync.Mutex
	calls map[string][]ToolCall
}

// ToolCall is one request to a tool.
type ToolCall struct {
	Args   string
	Header http.Header
}

func startTools(t testing.TB, handlers map[string]http.HandlerFunc) *Tools {
	tools := &Tools{calls: map[string][]ToolCall{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := strings.TrimPrefix(r.URL.Path, "/")
		args, err := io.ReadAll(r.Body)
		if err != nil || handlers[name] == nil {
			http.NotFound(w, r)
			return
		}
		tools.mu.Lock()
		tools.calls[name] = append(tools.calls[name], ToolCall{Args: string(args), Header: r.Header})
		tools.mu.Unlock()
		r.Body = io.NopCloser(bytes.NewReader(args))
		handlers[name](w, r)
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	tools.URL = server.URL
	return tools
}

// Calls lists the requests that have reached a tool.
func (t *Tools) Calls(name string) []ToolCall {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.calls[name])
}

// Answer is a tool that always gives that body.
func Answer(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }
}

// Hang is a tool that answers only once its caller has gone.
func Hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// Drop is a tool that breaks the connection instead of answering.
func Drop(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
