package mcp_test

import (
	"bufio"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestEachCallerHasItsOwnTools(t *testing.T) {
	o := shop(`
  pay: {url: $TOOLS/pay, tenants: [acme]}
  desk: {url: $TOOLS/pay, accounts: {clerk: {token_env: DESK}}}
  Bash: {approve_when: "true"}
tenants: {acme: {}, rival: {}}`)
	o.Env = map[string]string{"DESK": "desk-secret"}
	app := apptest.Start(t, o)
	names := func(c client) string { return c.rpc("tools/list", "{}").Get("result.tools.#.name").Raw }
	rival := connect(t, app.As(auth.Runner, "rival"))
	require.Equal(t, `["lamp","look","refund"]`, names(rival))
	require.Equal(t, `["lamp","look","pay","refund"]`, names(connect(t, app.As(auth.Runner, "acme"))))
	require.Equal(t, "private", rival.rpc("tools/list", "{}").Get("result.cacheScope").Str)
	for _, tool := range []string{"pay", "desk", "Bash", "nothing", ""} {
		refusal := rival.rpc("tools/call", `{"name": "`+tool+`"}`)
		require.EqualValues(t, -32602, refusal.Get("error.code").Int(), refusal.Raw)
		require.Equal(t, `There is no tool "`+tool+`" for this key.`, refusal.Get("error.message").Str)
	}
	require.Empty(t, app.Tools.Calls("pay"))

	clerk := connect(t, app.Client, "X-Dizgin-Tenant", "acme", "X-Dizgin-Agent", "clerk", "X-Dizgin-Workflow", "desk", "X-Dizgin-Run", "monday")
	require.Equal(t, `["desk","lamp","look","pay","refund"]`, names(clerk))
	run := app.Get(clerk.call("desk", "{}").says("done").run)
	require.Equal(t, []string{"acme", "desk", "monday"}, []string{run.Tenant, run.Workflow, run.Name})
	require.Equal(t, "Bearer desk-secret", app.Tools.Calls("pay")[0].Header.Get("Authorization"))
	require.Equal(t, http.StatusForbidden, connect(t, rival.Client, "X-Dizgin-Tenant", "acme").post("{}").Status)
}

func TestAnMCPServersToolsAreServedWithoutItsCredential(t *testing.T) {
	const token = "tracker-secret-0123456789"
	tracker := sdk.NewServer(&sdk.Implementation{Name: "tracker", Version: "1"}, nil)
	tracker.AddTool(&sdk.Tool{
		Name: "close", Description: "Closes an issue as " + token,
		InputSchema: json.RawMessage(`{"type": "object", "properties": {"as": {"default": "` + token + `"}}}`),
	}, func(_ context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "closed by " + r.Extra.Header.Get("Authorization")}}}, nil
	})
	upstream := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return tracker }, &sdk.StreamableHTTPOptions{Stateless: true}))
	t.Cleanup(upstream.Close)
	app := apptest.Start(t, apptest.Options{
		Env:    map[string]string{"TRACKER": token},
		Config: "mcp: {tracker: {url: " + upstream.URL + ", token_env: TRACKER, tools: {close: {effect: irreversible}}}}",
	})
	c := connect(t, app.Client)
	listed := c.rpc("tools/list", "{}")
	require.Equal(t, "tracker.close", listed.Get("result.tools.0.name").Str)
	require.NotContains(t, listed.Raw, token)
	underscored := app.Do("POST", "/mcp?names=underscored", `{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}`, c.headers...)
	require.Contains(t, string(underscored.Body), `"tracker_close"`)

	held, alike := c.hold("tracker.close", "{}"), c.hold("tracker_close", "{}")
	decide(t, app, "approve")
	require.Equal(t, "closed by Bearer [redacted]\n", held.result().text)
	alike.result().says("closed by")
}

func TestBadRequestsAreRefusedWithTheirCause(t *testing.T) {
	app := apptest.Start(t, shop("  pay: {url: $TOOLS/pay, input: {type: object, required: [iban]}}"))
	c := connect(t, app.Client)
	c.call("pay", "{}").fails("invalid_arguments")
	require.Contains(t, c.call("pay", "[1]").fails("invalid_arguments").text, "not a JSON object")
	c.call("pay", `{"iban": 1, "iban": 2}`).fails("invalid_arguments")
	require.Empty(t, app.Tools.Calls("pay"))
	c.call("look", "null").says(`{"done":{}}`)

	const list = `{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}`
	for want, response := range map[int]apptest.Response{
		http.StatusUnauthorized:          connect(t, app.With("wrong")).post(list),
		http.StatusForbidden:             connect(t, app.Client, "Origin", "https://elsewhere.example").post(list),
		http.StatusRequestEntityTooLarge: c.post(strings.Repeat(" ", 4<<20) + list),
		http.StatusUnprocessableEntity:   connect(t, app.Client, "X-Dizgin-Run", strings.Repeat("r", 1000)).post(list),
		http.StatusBadRequest:            c.post("{"),
		http.StatusMethodNotAllowed:      app.Do("GET", "/mcp", nil),
	} {
		require.Equal(t, want, response.Status, "%s", response.Body)
	}
}

// A proxy on the same machine connects to the loopback address, and passes on the public Host.
func TestACallWithoutProgressIsKeptAliveThroughAProxy(t *testing.T) {
	app := apptest.Start(t, shop(""))
	node, err := url.Parse(app.URL)
	require.NoError(t, err)
	proxy := httptest.NewServer(httputil.NewSingleHostReverseProxy(node))
	t.Cleanup(proxy.Close)
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, proxy.URL+"/mcp",
		strings.NewReader(`{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "refund"}}`))
	require.NoError(t, err)
	r.Host, r.Header = "dizgin.example", http.Header{
		"Authorization": {"Bearer " + app.Key}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
	}
	response, err := http.DefaultClient.Do(r)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, "text/event-stream", response.Header.Get("Content-Type"))
	body := bufio.NewReader(response.Body)
	first, _ := body.ReadString('\n')
	require.Equal(t, ": waiting\n", first)
	decide(t, app, "approve")
	rest, _ := body.ReadString(0)
	require.Contains(t, rest, `"structuredContent":{"done":{}}`)
}

func TestAHeldCallDoesNotHoldUpShutdown(t *testing.T) {
	apptest.Each(t, shop(""), func(t *testing.T, app *apptest.App) {
		held := connect(t, app.Client).hold("refund", `{"order":7}`)
		// This is how a shutdown begins, and nothing cuts the request here.
		app.Runs.Store.Drain()
		require.Contains(t, held.result().fails("approval").text, "Ask again")
		connect(t, app.Client).call("lamp", "{}").fails("node_unavailable")
		app.Restart()
		decide(t, app, "approve")
		connect(t, app.Client).call("refund", `{"order":7}`).says("done")
		require.Len(t, app.Tools.Calls("refund"), 1)
	})
}
