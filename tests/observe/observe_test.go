// Package observe_test checks alerts, metrics and exported traces through whole nodes.
package observe_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/runs/observe/alerts"
	"github.com/dizgin/dizgin/tests/apptest"
)

const (
	baseConfig = `
tenants: {acme: {}, globex: {}, thrifty: {budget_usd_per_day: 1, budget_usd_per_month: 2}}
tools:
  search: {description: Searches., url: $TOOLS/search, effect: read}
  broken: {description: Refuses., url: $TOOLS/broken, effect: read}
  wire: {description: Wires money., url: $TOOLS/wire, effect: write}
`
	research = `
name: research
on_trip: stop
slo: {p99: 10s}
agents:
  worker: {model: main/m, prompt: worker, tools: [search], max_output_tokens: 100}
steps: [{id: work, agent: worker}]
`
	team = `
name: team
agents:
  manager: {model: main/m, prompt: manager, delegates: [lead]}
  lead: {model: claude/m, prompt: lead, delegates: [worker]}
  worker: {model: main/m2, prompt: worker, tools: [search, broken]}
  labeller: {model: main/m, prompt: labeller, output: {type: object, properties: {label: {type: string}}}}
steps:
  - {id: manage, agent: manager}
  - id: label
    fan_out: {over: input.records, id: id, batch: 1, agent: labeller}
`
	teamInput = `{"records":[{"id":1,"text":"` + private + `"},{"id":2,"text":"` + private + `"}]}`
	payment   = "name: payment\nsteps: [{id: pay, tool: wire}]\n"
	signOff   = "name: sign-off\nsteps: [{id: ask, review: input}]\n"

	// private stands in every input, argument, result and answer.
	private = "private-words"
)

// clock stands still until it is moved. It starts at noon, on the edge of a window.
type clock struct{ passed atomic.Int64 }

func (c *clock) Now() time.Time {
	return time.Date(2027, 3, 10, 12, 0, 0, 0, time.UTC).Add(time.Duration(c.passed.Load()))
}
func (c *clock) advance(d time.Duration) { c.passed.Add(int64(d)) }

// world's model does as its input says: loop, be slow, be dear, or just answer.
func world(config string) (apptest.Options, *clock) {
	c := &clock{}
	model := func(r sim.Request) sim.Reply {
		reply, role := sim.Say(private), r.System()
		switch input := r.Input(); {
		case strings.HasPrefix(role, "labeller"):
			reply = sim.Say(fmt.Sprintf(`{"records":[{"id":%s,"label":%q}]}`, gjson.Get(input, "records.0.id").Raw, private))
		case strings.Contains(input, "loop"):
			reply = sim.Call("search", map[string]string{"q": private})
		case strings.Contains(input, "slow"):
			c.advance(11 * time.Second)
		case strings.Contains(input, "dear"):
			reply.Usage = &money.Tokens{Input: 100_000} // $0.30
			return reply
		case r.Turn() > 0:
		case strings.HasPrefix(role, "manager"):
			reply = sim.Call("delegate_to_lead", map[string]string{"task": private})
		case strings.HasPrefix(role, "lead"):
			reply = sim.Call("delegate_to_worker", map[string]string{"task": private})
		case r.Offers("broken"):
			reply = sim.Call("search", map[string]string{"q": private}).And("broken", map[string]string{})
		}
		reply.Usage = &money.Tokens{Input: 1000, CacheRead: 400, Output: 10}
		return reply
	}
	return apptest.Options{Config: baseConfig + config, Model: model, Now: c.Now, Env: map[string]string{}, Tools: map[string]http.HandlerFunc{
		"search": apptest.Answer(`{"results":"` + private + `"}`), "wire": apptest.Drop,
		"broken": func(w http.ResponseWriter, _ *http.Request) { http.Error(w, private, http.StatusBadRequest) },
	}}, c
}

// play runs research that many times, side by side, and returns once the observers have seen the ends.
func play(t *testing.T, app *apptest.App, tenant, behaviour string, times int) {
	t.Helper()
	var ids []string
	for range times {
		ids = append(ids, app.BeginFor(tenant, "research", fmt.Sprintf(`{"do":%q}`, behaviour)))
	}
	for _, id := range ids {
		finish(t, app, id)
	}
}

func finish(t *testing.T, app *apptest.App, id string) {
	t.Helper()
	app.Await(id)
	// A task's next decision waits for the observers of its last.
	require.NoError(t, app.Runs.Store.Wake(t.Context(), id))
}

// chat makes one call through the gateway.
func chat(app *apptest.App, headers ...string) apptest.Response {
	return app.Do("POST", "/gateway/main/v1/chat/completions", `{"model":"m","messages":[{"role":"user","content":"`+private+`"}]}`, headers...).OK()
}

// firing evaluates the alerts and lists those that fire.
func firing(t *testing.T, app *apptest.App) []alerts.Alert {
	t.Helper()
	require.NoError(t, app.Monitor.Evaluate(t.Context()))
	page, err := app.Alerts.List(t.Context(), apptest.Admin, alerts.Filter{})
	require.NoError(t, err)
	return page.Items
}

func only(t *testing.T, app *apptest.App, name alerts.Name) alerts.Alert {
	t.Helper()
	all := firing(t, app)
	require.Len(t, all, 1)
	require.Equal(t, name, all[0].Name)
	return all[0]
}

type request struct {
	path     string
	header   http.Header
	body     []byte
	accepted bool
}

// receiver remembers every request, and answers 503 while it is down.
type receiver struct {
	URL  string
	down atomic.Bool
	// refuses is a type of notice that gets 503 at all times.
	refuses atomic.Pointer[string]

	mu       sync.Mutex
	requests []request
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		body, err := io.ReadAll(in.Body)
		accepted := err == nil && !r.down.Load()
		if refused := r.refuses.Load(); refused != nil && gjson.GetBytes(body, "type").Str == *refused {
			accepted = false
		}
		if !accepted {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.requests = append(r.requests, request{in.URL.Path, in.Header, body, accepted})
	}))
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

// got lists the requests to a path that were accepted, or those that were not.
func (r *receiver) got(path string, accepted bool) []request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.requests), func(one request) bool { return one.path != path || one.accepted != accepted })
}
