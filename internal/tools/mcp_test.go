package tools_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/fault"
	"github.com/dizgin/dizgin/internal/testkit/leaktest"
	"github.com/dizgin/dizgin/internal/testkit/testenv"
	"github.com/dizgin/dizgin/internal/tools"
)

const serveStdio = "DIZGIN_TEST_MCP_STDIO"

// TestMain lets the test binary stand in as an MCP program.
func TestMain(m *testing.M) {
	if os.Getenv(serveStdio) != "" {
		_ = sdkServer().Run(context.Background(), &mcp.StdioTransport{})
		return
	}
	leaktest.Main(m)
}

func sdkServer() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ServerOptions{PageSize: 2})
	add := func(name string, hints *mcp.ToolAnnotations, run func(context.Context, *mcp.CallToolParamsRaw) string) {
		server.AddTool(&mcp.Tool{Name: name, Annotations: hints, InputSchema: json.RawMessage(`{"type":"object"}`)},
			func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return &mcp.CallToolResult{IsError: name == "fail", Content: []mcp.Content{&mcp.TextContent{Text: run(ctx, r.Params)}}}, nil
			})
	}
	add("echo", &mcp.ToolAnnotations{ReadOnlyHint: true}, func(_ context.Context, p *mcp.CallToolParamsRaw) string { return string(p.Arguments) })
	add("key", &mcp.ToolAnnotations{DestructiveHint: new(false)}, func(_ context.Context, p *mcp.CallToolParamsRaw) string {
		return fmt.Sprint(p.Meta["dizgin/idempotency-key"])
	})
	add("fail", nil, func(context.Context, *mcp.CallToolParamsRaw) string { return "no such file" })
	add("env", nil, func(context.Context, *mcp.CallToolParamsRaw) string { return strings.Join(os.Environ(), " ") })
	add("hang", nil, func(ctx context.Context, _ *mcp.CallToolParamsRaw) string {
		select {
		case <-ctx.Done():
		case <-time.After(2 * time.Second):
		}
		return ""
	})
	add("crash", &mcp.ToolAnnotations{}, func(context.Context, *mcp.CallToolParamsRaw) string { os.Exit(3); return "" })
	return server
}

func stdio(t *testing.T) string {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	return fmt.Sprintf(`command: [%q], env: {%s: "1"}`, self, serveStdio)
}

func streamable(t *testing.T) http.Handler {
	server := sdkServer()
	// A server that a test has replaced never hears that its session is over.
	t.Cleanup(func() {
		for session := range server.Sessions() {
			session.Close()
		}
	})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
}

func TestMCPOverBothTransports(t *testing.T) {
	for name, where := range map[string]string{"stdio": stdio(t), "http": `url: "` + serve(t, streamable(t).ServeHTTP) + `"`} {
		t.Run(name, func(t *testing.T) {
			set := open(t, `mcp: {m: {`+where+`, tools: {hang: {timeout: 200ms, effect: read}}}}`)
			require.Equal(t, tools.Write, tool(t, set, "m.echo").Effect, "hints are not trusted by default")
			require.Equal(t, tools.Read, tool(t, set, "m.hang").Effect)

			_, f := call(t, set, "m.hang", `{}`)
			require.Equal(t, fault.Timeout, f.Code)
			require.True(t, f.Uncertain)
			_, f = call(t, set, "m.fail", `{}`)
			require.Equal(t, &fault.Fault{Code: fault.Rejected, Message: "m.fail reported an error: no such file", Uncertain: true, Ended: true}, f)
			result, _ := call(t, set, "m.echo", `{"id":9007199254740993}`)
			require.Contains(t, result, `9007199254740993`)
			result, _ = call(t, set, "m.key", `{}`)
			require.Equal(t, `"k1"`, result)
		})
	}
}

func TestTrustedHintsDecideTheEffect(t *testing.T) {
	set := open(t, `mcp: {m: {`+stdio(t)+`, trust_annotations: true}}`)
	for name, want := range map[string]tools.Effect{"m.echo": tools.Read, "m.key": tools.Write, "m.fail": tools.Write, "m.crash": tools.Irreversible} {
		require.Equal(t, want, tool(t, set, name).Effect, name)
	}
	require.True(t, tool(t, set, "m.echo").Untrusted)

	_, err := build(t, `mcp: {m: {`+stdio(t)+`, tools: {ehco: {effect: irreversible}}}}`)
	require.ErrorContains(t, err, "mcp.m.tools.ehco: the server has no such tool")
}

func TestListingAServerTakesNoGateOffItsTools(t *testing.T) {
	set := open(t, `{tools: {Fail: {effect: irreversible}, key: {key: args.id}, echo: {effect: irreversible}}, mcp: {m: {`+stdio(t)+`, tools: {echo: {effect: read}}}}}`)
	for called, gated := range map[string]bool{"m.fail": true, "mcp__m__fail": true, "m.key": true, "m.echo": false, "m.env": false} {
		require.Equal(t, gated, set.Resolve(called).Gated(), called)
	}
}

func TestANumberThatTheSDKHasRoundedIsLeftOut(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	server.AddTool(&mcp.Tool{Name: "ids", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{StructuredContent: json.RawMessage(`{"ids":[7,1234567890123456789]}`)}, nil
	})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	result, f := call(t, open(t, `mcp: {m: {url: "`+serve(t, handler.ServeHTTP)+`"}}`), "m.ids", "{}")
	require.Nil(t, f)
	require.JSONEq(t, `{"ids":[7,"[a number too long to be read exactly]"]}`, result)
}

func TestAProgramGetsOnlyItsOwnSecretsAndIsRestarted(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "provider-secret")
	set := open(t, `mcp: {m: {`+stdio(t)+`, secrets_env: {INNER: TOKEN}}}`)
	_, f := call(t, set, "m.crash", `{}`)
	require.Equal(t, fault.Dropped, f.Code)
	require.True(t, f.Uncertain)

	env, f := call(t, set, "m.env", `{}`)
	require.Nil(t, f)
	require.Contains(t, env, "INNER=[redacted]")
	require.NotContains(t, env, "provider-secret")
}

func TestMCPOverHTTPTellsFailuresApartAndReconnects(t *testing.T) {
	var handler atomic.Pointer[http.HandlerFunc]
	var posts atomic.Int64
	use := func(h http.HandlerFunc) { handler.Store(&h) }
	use(streamable(t).ServeHTTP)
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if r.Method == http.MethodPost {
			posts.Add(1)
		}
		(*handler.Load())(w, r)
	})
	set := open(t, `mcp: {m: {url: "`+address+`", token_env: TOKEN}}`)

	use(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	before := posts.Load()
	_, f := call(t, set, "m.echo", `{}`)
	require.True(t, f.Uncertain)
	require.Equal(t, before+1, posts.Load())

	use(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "3")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	_, f = call(t, set, "m.echo", `{}`)
	require.False(t, f.Uncertain)
	require.Equal(t, 3*time.Second, f.RetryAfter)

	use(streamable(t).ServeHTTP) // a restart, which forgets the session
	_, f = call(t, set, "m.echo", `{}`)
	require.True(t, f.Retryable)
	require.False(t, f.Uncertain)
	_, f = call(t, set, "m.echo", `{}`)
	require.Nil(t, f)
}

func TestTheProtocolsReferenceServer(t *testing.T) {
	program := testenv.Program(t, "the MCP reference server", "mcp-server-everything")
	set := open(t, fmt.Sprintf(`mcp: {ref: {command: [%q, stdio], trust_annotations: true}}`, program))
	sum := tool(t, set, "ref.get-sum")
	require.Equal(t, tools.Read, sum.Effect)
	require.Error(t, sum.Input.Check([]byte(`{"a":"two"}`)))

	for name, c := range map[string][2]string{
		"ref.get-sum":                {`{"a":2,"b":40}`, "42"},
		"ref.get-structured-content": {`{"location":"Chicago"}`, `"temperature":`},
		"ref.get-tiny-image":         {`{}`, "[binary content left out]"},
	} {
		result, f := call(t, set, name, c[0])
		require.Nil(t, f, name)
		require.Contains(t, result, c[1])
	}
	_, f := call(t, set, "ref.get-sum", `{"a":"two"}`)
	require.Equal(t, fault.Rejected, f.Code)
	require.False(t, f.Uncertain)
}
