package llm

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/fault"
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/money"
)

const (
	secret   = "sk-test-0123456789"
	opening  = `data: {"choices":[{"delta":{"content":"Hel"}}]}` + "\n\n"
	finished = opening + `data: {"choices":[{"delta":{"content":"lo"},"finish_reason":"stop"}]}` + "\n\n"
	hello    = finished + `data: {"choices":[],"usage":{"prompt_tokens":3,"completion_tokens":2}}` + "\n\ndata: [DONE]\n\n"
	schema   = `{"type":"object","required":["a"],"properties":{"a":{"type":"string"}}}`
)

var question = chat.Request{Messages: []chat.Message{{Role: chat.User, Text: "Hi"}}, MaxOutput: 50}

type received struct {
	*http.Request
	body gjson.Result
}

// A scripted provider named main, with the requests that it got.
type scripted struct {
	*Providers
	server      *httptest.Server
	connections atomic.Int32
	mu          sync.Mutex
	requests    []received
}

func script(t *testing.T, c Config, handle func(http.ResponseWriter, received)) *scripted {
	t.Helper()
	s := &scripted{}
	s.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		request := received{r, gjson.ParseBytes(body)}
		s.mu.Lock()
		s.requests = append(s.requests, request)
		s.mu.Unlock()
		handle(w, request)
	}))
	s.server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.connections.Add(1)
		}
	}
	s.server.Start()
	t.Cleanup(s.server.Close)
	c.BaseURL = s.server.URL + "/v1/"
	var err error
	s.Providers, err = New(map[string]Config{"main": c}, map[string]Price{"main/m": {Input: new(1.0), Output: new(1.0)}},
		func(name string) string { return map[string]string{"KEY": secret + "\n"}[name] })
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s
}

func (s *scripted) got() []received {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests
}

func says(status int, body string, header ...string) func(http.ResponseWriter, received) {
	return func(w http.ResponseWriter, _ received) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func stallsAfter(text string) func(http.ResponseWriter, received) {
	return func(w http.ResponseWriter, r received) {
		if text != "" {
			_, _ = io.WriteString(w, text)
			w.(http.Flusher).Flush()
		}
		<-r.Context().Done()
	}
}

func TestCompleteStreamsOverOneConnection(t *testing.T) {
	s := script(t, Config{APIKeyEnv: "KEY"}, func(w http.ResponseWriter, _ received) {
		_, _ = io.WriteString(w, hello)
		w.(http.Flusher).Flush()
	})
	for range 3 {
		reply, err := s.Complete(t.Context(), "main/m", question)
		require.NoError(t, err)
		require.Equal(t, chat.Reply{Message: chat.Message{Role: chat.Assistant, Text: "Hello"}, Usage: &money.Tokens{Input: 3, Output: 2}}, reply)
	}
	r := s.got()[0]
	require.Equal(t, "/v1/chat/completions", r.URL.Path)
	require.Equal(t, "Bearer "+secret, r.Header.Get("Authorization"))
	require.JSONEq(t, `{"model":"m","stream":true,"stream_options":{"include_usage":true},"max_tokens":50,"messages":[{"role":"user","content":"Hi"}]}`, r.body.Raw)
	require.EqualValues(t, 1, s.connections.Load())
}

func TestConnectionsToLlamaCppAreNotReused(t *testing.T) {
	s := script(t, Config{}, says(200, hello, "Server", "llama.cpp"))
	for range 3 {
		_, err := s.Complete(t.Context(), "main/m", question)
		require.NoError(t, err)
	}
	require.EqualValues(t, 3, s.connections.Load())
}

func TestCompleteWithAnthropic(t *testing.T) {
	s := script(t, Config{API: "anthropic", APIKeyEnv: "KEY"}, says(200, "event: message_start\n"+
		`data: {"type":"message_start","message":{"content":[],"usage":{"input_tokens":3}}}`+"\n\n"+
		`data: {"type":"content_block_start","index":0,"content_block":{"type":"tool_use","id":"c","name":"files_read","input":{}}}`+"\n\n"+
		`data: {"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":2}}`+"\n\n"+`data: {"type":"message_stop"}`+"\n\n"))
	request := chat.Request{Messages: question.Messages, Tools: []chat.ToolSpec{{Name: "files.read"}}, Schema: []byte(schema), MaxOutput: 64_000}
	reply, err := s.Complete(t.Context(), "main/claude-haiku-4-5", request)
	require.NoError(t, err)
	require.Equal(t, []chat.ToolCall{{ID: "c", Name: "files.read", Args: "{}"}}, reply.Message.Calls)
	require.Equal(t, &money.Tokens{Input: 3, Output: 2}, reply.Usage)

	r := s.got()[0]
	require.Equal(t, []string{"/v1/messages", secret, "2023-06-01", ""}, []string{r.URL.Path, r.Header.Get("X-Api-Key"), r.Header.Get("Anthropic-Version"), r.Header.Get("Authorization")})
	require.JSONEq(t, `[64000,"files_read","json_schema"]`, r.body.Get("[max_tokens,tools.0.name,output_config.format.type]").Raw)
}

func TestAnswersThatBendTheProtocolAreAccepted(t *testing.T) {
	for name, handle := range map[string]func(http.ResponseWriter, received){
		"one JSON body":           says(200, "\n"+`{"choices":[{"message":{"content":"Hello"}}]}`, "Content-Type", "text/event-stream"),
		"no usage and no [DONE]":  says(200, finished),
		"stays open after [DONE]": stallsAfter(finished + "data: [DONE]\n\n"),
	} {
		s := script(t, Config{}, handle)
		reply, err := s.Complete(t.Context(), "main/m", question)
		require.NoError(t, err, name)
		require.Equal(t, "Hello", reply.Message.Text, name)
		require.Nil(t, reply.Usage, name)
		require.Empty(t, s.got()[0].Header.Get("Authorization"))
	}
}

func TestCallsGetDistinctIDs(t *testing.T) {
	s := script(t, Config{}, says(200, `{"choices":[{"message":{"tool_calls":[{"function":{"name":"a"}},{"id":"x","function":{"name":"a"}},{"id":"x","function":{"name":"a"}}]}}]}`))
	reply, err := s.Complete(t.Context(), "main/m", question)
	require.NoError(t, err)
	calls := reply.Message.Calls
	require.Len(t, map[string]bool{"": true, calls[0].ID: true, calls[1].ID: true, calls[2].ID: true}, 4)
}

func TestFaults(t *testing.T) {
	const retryable, uncertain = true, true
	failure := func(kind, message string) string {
		return fmt.Sprintf(`{"error":{"type":%q,"message":"%s"}}`, kind, message)
	}
	abort := func(text string) func(http.ResponseWriter, received) {
		return func(w http.ResponseWriter, _ received) {
			if text != "" {
				_, _ = io.WriteString(w, text)
				w.(http.Flusher).Flush()
			}
			panic(http.ErrAbortHandler)
		}
	}
	for name, c := range map[string]struct {
		handle               func(http.ResponseWriter, received)
		code                 string
		retryable, uncertain bool
		says                 string
	}{
		"bad request":    {says(400, failure("invalid_request_error", `no\u001b[31m such\nthing`)), fault.Rejected, false, false, "400: no [31m such thing"},
		"bad key":        {says(401, failure("x", "Wrong key "+secret+" or sk-test****6789.")), fault.Rejected, false, false, "Wrong key [key] or [key]."},
		"rate limit":     {says(429, failure("rate_limit_error", "slow down")), fault.RateLimited, retryable, false, "slow down"},
		"empty account":  {says(429, failure("insufficient_quota", "pay up")), fault.Rejected, false, false, "pay up"},
		"spend limit":    {says(429, failure("rate_limit_error", "You have reached your API usage limits")), fault.Rejected, false, false, "usage limits"},
		"overloaded":     {says(529, failure("overloaded_error", "busy")), fault.Unavailable, retryable, false, "busy"},
		"told not to":    {says(500, "", "X-Should-Retry", "false"), fault.Unavailable, false, false, "Internal Server Error"},
		"proxy gave up":  {says(504, strings.Repeat("<p>", 1e5)), fault.Timeout, retryable, uncertain, "504"},
		"redirect":       {says(307, "", "Location", "/elsewhere"), fault.Rejected, false, false, "redirect"},
		"a web page":     {says(200, "<html>\n\n</html>"), fault.Malformed, retryable, uncertain, "base_url"},
		"nothing":        {says(200, ""), fault.Malformed, retryable, uncertain, "format"},
		"other JSON":     {says(200, `{"ok":true}`), fault.Malformed, retryable, uncertain, "format"},
		"broken event":   {says(200, opening+"data: {oops\n\n"), fault.Malformed, retryable, uncertain, "format"},
		"ends early":     {says(200, opening), fault.Dropped, retryable, uncertain, "before the answer was complete"},
		"hangs up":       {abort(""), fault.Dropped, retryable, uncertain, "dropped"},
		"breaks off":     {abort(opening), fault.Dropped, retryable, uncertain, "dropped"},
		"error midway":   {says(200, opening+"data: "+failure("overloaded_error", "oh "+secret)+"\n\n"), fault.Unavailable, retryable, uncertain, "oh [key]"},
		"content filter": {says(200, `{"choices":[{"message":{"content":"Hel"},"finish_reason":"content_filter"}]}`), fault.Rejected, false, uncertain, "declined"},
		"endless event":  {says(200, "data: "+strings.Repeat("x", 33<<20)), fault.TooLarge, false, uncertain, "32 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			s := script(t, Config{APIKeyEnv: "KEY"}, c.handle)
			reply, err := s.Complete(t.Context(), "main/m", question)
			var f *fault.Fault
			require.ErrorAs(t, err, &f)
			require.Equal(t, []any{c.code, c.retryable, c.uncertain}, []any{f.Code, f.Retryable, f.Uncertain}, f.Message)
			require.Contains(t, f.Message, c.says)
			require.NotContains(t, f.Message, "sk-test")
			require.Less(t, len(f.Message), 700)
			require.Zero(t, reply.Message)
			require.Len(t, s.got(), 1)
		})
	}
}

func TestRetryAfterIsKept(t *testing.T) {
	_, err := script(t, Config{}, says(429, "", "Retry-After", "9", "Retry-After-Ms", "1500")).Complete(t.Context(), "main/m", question)
	require.Equal(t, 1500*time.Millisecond, fault.Of(err).RetryAfter)
}

func TestASlowProviderNeverHangs(t *testing.T) {
	const short = 300 * time.Millisecond
	trickles := func(w http.ResponseWriter, r received) {
		for tick := time.Tick(time.Millisecond); r.Context().Err() == nil; <-tick {
			_, _ = io.WriteString(w, ": still here\n\n")
			w.(http.Flusher).Flush()
		}
	}
	for name, c := range map[string]struct {
		config Config
		handle func(http.ResponseWriter, received)
		says   string
	}{
		"silent at first": {Config{IdleTimeout: short}, stallsAfter(""), "idle_timeout"},
		"silent midway":   {Config{IdleTimeout: short}, stallsAfter(opening), "idle_timeout"},
		"never done":      {Config{Timeout: short}, trickles, "its timeout"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := script(t, c.config, c.handle).Complete(t.Context(), "main/m", question)
			f := fault.Of(err)
			require.Equal(t, []any{fault.Timeout, true, true}, []any{f.Code, f.Retryable, f.Uncertain})
			require.Contains(t, f.Message, c.says)
		})
	}
}

func TestOnlyACallThatLeftIsUncertain(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := script(t, Config{}, func(_ http.ResponseWriter, r received) {
		cancel()
		<-r.Context().Done()
	})
	outcome := func(ctx context.Context, s *scripted) []any {
		_, err := s.Complete(ctx, "main/m", question)
		return []any{fault.Of(err).Code, fault.Of(err).Uncertain}
	}
	require.Equal(t, []any{fault.Cut, true}, outcome(ctx, s))
	require.Equal(t, []any{fault.Cut, false}, outcome(ctx, s))
	require.Len(t, s.got(), 1)
	s.server.Close()
	require.Equal(t, []any{fault.Unreachable, false}, outcome(t.Context(), s))

	keyless := script(t, Config{APIKeyEnv: "UNSET_KEY"}, says(200, hello))
	_, err := keyless.Complete(t.Context(), "main/m", question)
	require.ErrorContains(t, err, "set UNSET_KEY")
	require.Empty(t, keyless.got())
}

func TestRefusedFeaturesAreDroppedOnce(t *testing.T) {
	s := script(t, Config{}, func(w http.ResponseWriter, r received) {
		for _, member := range []string{"response_format", "stream_options"} {
			if r.body.Get(member).Exists() {
				says(400, `{"detail":"unknown field `+member+`"}`)(w, r)
				return
			}
		}
		says(200, hello)(w, r)
	})
	request := chat.Request{Messages: question.Messages, Schema: []byte(schema)}
	for _, sent := range []int{3, 4} {
		_, err := s.Complete(t.Context(), "main/m", request)
		require.NoError(t, err)
		require.Len(t, s.got(), sent)
	}
	require.True(t, s.got()[0].body.Get("response_format.json_schema.strict").Bool())
}

func TestASchemaIsSentWithToolsOnlyWhereTheyCombine(t *testing.T) {
	request := chat.Request{Messages: question.Messages, Schema: []byte(schema), Tools: []chat.ToolSpec{{Name: "search"}}}
	sent := func(c Config, model string) bool {
		s := script(t, c, says(200, hello))
		_, err := s.Complete(t.Context(), model, request)
		require.NoError(t, err)
		return s.got()[0].body.Get("response_format").Exists()
	}
	require.True(t, sent(Config{}, "main/gpt-4o"))
	require.False(t, sent(Config{}, "main/m"))
	require.False(t, sent(Config{StructuredOutput: new(false)}, "main/gpt-4o"))
}

func TestSendSwapsTheKeyAndScrubsIt(t *testing.T) {
	s := script(t, Config{API: "anthropic", APIKeyEnv: "KEY"}, says(403, `{"error":{"message":"not `+secret+`"}}`, "X-Echo", secret, "Set-Cookie", "a=b"))
	response, body, err := s.Send(t.Context(), "main", Call{Method: http.MethodGet, Path: "/../models", Query: "limit=1", Header: http.Header{
		"Authorization": {"Bearer callers"}, "X-Api-Key": {"callers"}, "Cookie": {"callers"}, "X-Dizgin-Run": {"callers"}, "Anthropic-Beta": {"b"},
	}})
	require.NoError(t, err)
	require.JSONEq(t, `{"error":{"message":"not [key]"}}`, string(body))
	require.Equal(t, []string{"[key]", "", fmt.Sprint(len(body))}, []string{response.Header.Get("X-Echo"), response.Header.Get("Set-Cookie"), response.Header.Get("Content-Length")})

	r := s.got()[0]
	require.Equal(t, "/v1/models?limit=1", r.RequestURI)
	require.Equal(t, []string{secret, "b"}, []string{r.Header.Get("X-Api-Key"), r.Header.Get("Anthropic-Beta")})
	require.NotContains(t, fmt.Sprint(r.Header), "callers")
}
