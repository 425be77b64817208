package control_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestAnMCPServerThatIsDownHoldsUpOnlyItsOwnTools(t *testing.T) {
	files := mcp.NewServer(&mcp.Implementation{Name: "files", Version: "1"}, nil)
	files.AddTool(&mcp.Tool{Name: "touch", InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{}, nil
		})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return files }, nil)
	// While it is down, the server does not hear that a session is over.
	t.Cleanup(func() {
		for session := range files.Sessions() {
			session.Close()
		}
	})
	var down atomic.Bool
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(host.Close)
	app := apptest.Start(t, apptest.Options{Config: `mcp: {files: {url: "` + host.URL + `"}}`})
	app.Publish("name: touch\nsteps: [{id: touch, tool: files.touch}]")

	down.Store(true)
	app.Restart()
	require.Equal(t, kernel.Succeeded, app.Run("name: talk\nagents: {a: {model: main/m, prompt: Hi.}}\nsteps: [{id: a, agent: a}]", `{}`).Status)
	guarded := app.Do("POST", "/api/v1/guarded-runs", `{"name": "job"}`).OK().JSON("id").Str
	start := func() apptest.Response { return app.Do("POST", "/api/v1/runs", `{"workflow": "touch"}`) }
	for _, refused := range []apptest.Response{
		start(), app.Do("POST", "/api/v1/runs/"+guarded+"/tool-calls", `{"id": "1", "claim": "x", "tool": "files.touch", "effect": "read"}`),
	} {
		require.Equal(t, `[503,"mcp_unavailable"]`, refused.JSON("[status,code]").Raw)
	}

	down.Store(false)
	var started apptest.Response
	apptest.Eventually(t, "its tools are listed", func() bool { started = start(); return started.Status == http.StatusOK })
	require.Equal(t, "succeeded", app.Do("GET", "/api/v1/runs/"+started.JSON("id").Str+"?wait=1m", nil).JSON("status").Str)
}

func TestAnActiveVersionDoesNotStartOnceItsToolsAreUnsafeTogether(t *testing.T) {
	const tools = "tools:\n  pay: {url: $TOOLS/pay, effect: irreversible}\n  fetch: {url: $TOOLS/fetch, effect: read"
	app := apptest.Start(t, apptest.Options{Config: tools + "}"})
	app.Publish("name: w\nagents: {a: {model: main/m, prompt: Hi., tools: [fetch, pay]}}\nsteps: [{id: a, agent: a}]")
	app.Configure(tools + ", untrusted: true}")
	app.Restart()
	refused := app.Do("POST", "/api/v1/runs", `{"workflow": "w"}`)
	require.Equal(t, http.StatusUnprocessableEntity, refused.Status)
	require.Contains(t, refused.JSON("detail").Str, "untrusted tool fetch")
}
