package mcp_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/tests/apptest"
)

// client speaks the protocol's older revisions by hand, so that a test decides when a request ends.
type client struct {
	t *testing.T
	apptest.Client
	// headers are names and values in turn.
	headers []string
}

func connect(t *testing.T, to apptest.Client, headers ...string) client {
	return client{t, to, append([]string{"Accept", "application/json, text/event-stream", "Content-Type", "application/json"}, headers...)}
}

func (c client) post(message string) apptest.Response {
	c.t.Helper()
	return c.Do("POST", "/mcp", message, c.headers...)
}

// rpc gives the response to a request that does not wait.
func (c client) rpc(method, params string) gjson.Result {
	c.t.Helper()
	body := c.post(fmt.Sprintf(`{"jsonrpc": "2.0", "id": 1, "method": %q, "params": %s}`, method, params)).OK().Body
	return gjson.Parse(string(body[strings.LastIndex(string(body), "data: ")+len("data: "):]))
}

// request is a call that is under way.
type request struct {
	t      *testing.T
	events chan gjson.Result
	hangUp func()
}

func (c client) begin(tool, args string) *request {
	ctx, hangUp := context.WithTimeout(c.t.Context(), apptest.Patience)
	q := &request{c.t, make(chan gjson.Result, 100), hangUp}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, c.Base+"/mcp", strings.NewReader(fmt.Sprintf(
		`{"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": {"name": %q, "arguments": %s, "_meta": {"progressToken": "p"}}}`, tool, args)))
	require.NoError(c.t, err)
	r.Close = true
	r.Header.Set("Authorization", "Bearer "+c.Key)
	for i := 0; i < len(c.headers); i += 2 {
		r.Header.Set(c.headers[i], c.headers[i+1])
	}
	go func() {
		defer close(q.events)
		response, err := http.DefaultClient.Do(r)
		if err != nil {
			return
		}
		defer response.Body.Close()
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				q.events <- gjson.Parse(data)
			}
		}
	}()
	return q
}

// hold begins a call, and returns once it is said to wait.
func (c client) hold(tool, args string) *request {
	c.t.Helper()
	q := c.begin(tool, args)
	event := <-q.events
	require.Equal(c.t, "notifications/progress", event.Get("method").Str, event.Raw)
	return q
}

func (c client) call(tool, args string) result {
	c.t.Helper()
	return c.begin(tool, args).result()
}

type result struct {
	t         *testing.T
	text, run string
	isError   bool
}

func (q *request) result() result {
	q.t.Helper()
	for event := range q.events {
		if !event.Get("id").Exists() {
			continue
		}
		require.True(q.t, event.Get("result").Exists(), event.Raw)
		r := result{t: q.t, run: event.Get("result._meta.dizgin/run").Str, isError: event.Get("result.isError").Bool()}
		for _, text := range event.Get("result.content.#.text").Array() {
			r.text += text.Str + "\n"
		}
		return r
	}
	require.FailNow(q.t, "the response ended without a result")
	return result{}
}

func (r result) says(text string) result {
	r.t.Helper()
	require.False(r.t, r.isError, r.text)
	require.Contains(r.t, r.text, text)
	return r
}

func (r result) fails(code string) result {
	r.t.Helper()
	require.True(r.t, r.isError, r.text)
	require.Equal(r.t, code, gjson.Get(r.text, "code").Str, r.text)
	return r
}

func echo(w http.ResponseWriter, r *http.Request) {
	args, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, `{"done":%s}`, args)
}

// shop has a tool of each kind. more is added to its config, and may begin with further tools.
func shop(more string) apptest.Options {
	return apptest.Options{
		Config: `
tools:
  refund: {url: $TOOLS/refund, effect: irreversible}
  lamp: {url: $TOOLS/lamp}
  look: {url: $TOOLS/look, effect: read}
` + more,
		Tools: map[string]http.HandlerFunc{"refund": echo, "lamp": echo, "look": echo, "pay": echo},
	}
}

func items(app *apptest.App, query string) []gjson.Result {
	return app.Do("GET", "/api/v1/reviews"+query, nil).OK().JSON("items").Array()
}

// decide gives a verdict on the one open item, once there is one.
func decide(t *testing.T, app *apptest.App, action string, value ...any) {
	t.Helper()
	apptest.Eventually(t, "an item is open", func() bool { return len(items(app, "")) > 0 })
	open := items(app, "")
	require.Len(t, open, 1)
	verdict := map[string]any{"version": open[0].Get("version").Int(), "reason": "checked"}
	if len(value) > 0 {
		verdict["value"] = value[0]
	}
	app.Do("POST", "/api/v1/reviews/"+open[0].Get("id").Str+"/"+action, verdict).OK()
}

// clock is the real one, set ahead.
type clock struct{ skipped atomic.Int64 }

func (c *clock) now() time.Time { return time.Now().Add(time.Duration(c.skipped.Load())) }

func (c *clock) skip(t *testing.T, app *apptest.App, d time.Duration) {
	c.skipped.Add(int64(d))
	require.NoError(t, app.Engine.Sweep(t.Context()))
}
