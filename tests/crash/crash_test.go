package crash

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/tests/apptest"
)

const (
	tools = `
tools:
  look: {url: "$TOOLS/look", effect: read}
  pay: {url: "$TOOLS/pay", effect: write, timeout: 1m}
  slow_pay: {url: "$TOOLS/pay", effect: write, timeout: 200ms}
  refund: {url: "$TOOLS/pay", effect: irreversible}
`
	clerk = `
name: clerk
limits: {cost_usd: 0.5}
agents: {clerk: {model: main/m, prompt: Settle it., tools: [look, pay, slow_pay, refund], max_output_tokens: 200}}
steps: [{id: settle, agent: clerk}]
`
)

// node is the binary, seen only through its API.
type node struct {
	*apptest.Process
	*apptest.World
	t *testing.T
}

func start(t *testing.T, o apptest.Options) *node {
	o.Config = tools
	w := apptest.NewWorld(t, o)
	n := &node{w.Serve(), w, t}
	n.Do("POST", "/api/v1/workflows", clerk).OK()
	return n
}

func (n *node) crash() {
	n.Kill()
	n.Process = n.Serve()
}

func (n *node) begin(input string) string {
	return n.Do("POST", "/api/v1/runs", `{"workflow":"clerk","input":`+input+`}`).OK().JSON("id").Str
}

func (n *node) await(id string) apptest.Response {
	return n.Do("GET", "/api/v1/runs/"+id+"?wait=60s", nil).OK()
}

func (n *node) item(id string) gjson.Result {
	items := n.Do("GET", "/api/v1/reviews?run="+id, nil).OK().JSON("items").Array()
	require.Len(n.t, items, 1)
	return items[0]
}

func (n *node) decide(item gjson.Result, action string) apptest.Response {
	return n.Do("POST", "/api/v1/reviews/"+item.Get("id").Str+"/"+action, map[string]any{"version": item.Get("version").Int(), "reason": "checked"})
}

// requireSound checks what must hold after any fault.
func (n *node) requireSound(id, status string, payments int) {
	t := n.t
	t.Helper()
	run := n.await(id)
	require.Equal(t, status, run.JSON("status").Str, "%s", run.Body)
	require.LessOrEqual(t, run.JSON("usage.cost_micros").Int(), int64(500_000))
	require.Zero(t, run.JSON("usage.reserved_micros").Int())
	require.Len(t, n.Tools.Calls("pay"), payments)
	for _, pool := range n.Do("GET", "/api/v1/pools", nil).OK().JSON("items").Array() {
		require.Zero(t, pool.Get("in_use").Int()+pool.Get("waiting").Int(), pool.Raw)
	}
	replay := n.Do("POST", "/api/v1/runs/"+id+"/replay", nil).OK()
	require.True(t, replay.JSON("identical").Bool(), "%s", replay.Body)
}

func paid(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `"paid"`) }

func TestAToolThatTimesOutButCompleted(t *testing.T) {
	t.Parallel()
	n := start(t, apptest.Options{Model: sim.Turns(sim.Call("slow_pay", `{}`), sim.Say("Done.")), Tools: map[string]http.HandlerFunc{"pay": apptest.Hang}})
	id := n.begin(`{}`)
	require.Equal(t, "effect_unknown", n.await(id).JSON("reason").Str)
	n.decide(n.item(id), "approve").OK()
	n.requireSound(id, "succeeded", 1)
}

func TestSIGKILLWhileAPaymentIsInFlight(t *testing.T) {
	t.Parallel()
	n := start(t, apptest.Options{Model: sim.Turns(sim.Call("pay", `{}`), sim.Say("Done.")), Tools: map[string]http.HandlerFunc{"pay": apptest.Hang}})
	id := n.begin(`{}`)
	apptest.Eventually(t, "the payment has left", func() bool { return len(n.Tools.Calls("pay")) == 1 })
	n.crash()
	require.Equal(t, "effect_unknown", n.await(id).JSON("reason").Str)
	n.decide(n.item(id), "approve").OK()
	n.requireSound(id, "succeeded", 1)
}

func TestSIGKILLAfterACheckpoint(t *testing.T) {
	t.Parallel()
	var crashed atomic.Bool
	n := start(t, apptest.Options{Tools: map[string]http.HandlerFunc{"pay": paid}, Model: func(r sim.Request) sim.Reply {
		if r.Turn() == 0 {
			return sim.Call("pay", `{}`)
		} else if !crashed.Load() {
			return sim.Reply{Delay: time.Hour}
		}
		return sim.Say("Done.")
	}})
	id := n.begin(`{}`)
	apptest.Eventually(t, "the call after the payment is open", func() bool { return n.Provider.Calls() == 2 })
	crashed.Store(true)
	n.crash()
	n.requireSound(id, "succeeded", 1)
	require.Equal(t, 3, n.Provider.Calls())
	require.Positive(t, n.await(id).JSON("usage.estimated_micros").Int(), "the lost call is charged an estimate")
}

func TestTwoWritersOnOneVersion(t *testing.T) {
	t.Parallel()
	// Each node has one of the turn's calls in hand, and both results arrive at once.
	var arrived atomic.Int64
	together := make(chan struct{})
	both := func(w http.ResponseWriter, r *http.Request) {
		if arrived.Add(1) == 2 {
			close(together)
		}
		select {
		case <-together:
			paid(w, r)
		case <-r.Context().Done():
		}
	}
	n := start(t, apptest.Options{
		Database: dbtest.Postgres(t), Tools: map[string]http.HandlerFunc{"look": both, "pay": both},
		Model: sim.Turns(sim.Call("look", `{}`).And("refund", `{}`), sim.Say("Done.")),
	})
	other := &node{n.Serve(), n.World, t}
	id := n.begin(`{}`)
	apptest.Eventually(t, "one call is open", func() bool { return len(n.Tools.Calls("look")) == 1 })
	other.decide(other.item(id), "approve").OK()
	n.requireSound(id, "succeeded", 1)
	require.Equal(t, 2, n.Provider.Calls())
}

func TestReorderedToolArguments(t *testing.T) {
	t.Parallel()
	n := start(t, apptest.Options{Tools: map[string]http.HandlerFunc{"pay": paid}, Model: func(r sim.Request) sim.Reply {
		return sim.Call("pay", []string{`{"order":7,"eur":5}`, `{"eur": 5, "order": 7}`}[r.Turn()%2])
	}})
	id := n.begin(`{}`)
	require.Equal(t, "repeated_action", n.await(id).JSON("reason").Str)
	n.requireSound(id, "waiting", 1)
}

func TestALongRateLimitThroughACrash(t *testing.T) {
	t.Parallel()
	var refusedAt atomic.Pointer[time.Time]
	var early atomic.Bool
	n := start(t, apptest.Options{Model: func(sim.Request) sim.Reply {
		if refusedAt.CompareAndSwap(nil, new(time.Now())) {
			return sim.Reply{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"3"}}}
		}
		early.Store(time.Since(*refusedAt.Load()) < 3*time.Second)
		return sim.Say("Done.")
	}})
	id := n.begin(`{}`)
	apptest.Eventually(t, "the run has been refused", func() bool {
		return n.Do("GET", "/api/v1/runs/"+id, nil).JSON("usage.retries").Int() == 1
	})
	n.crash()
	n.requireSound(id, "succeeded", 0)
	require.False(t, early.Load(), "Retry-After was forgotten")
}

func TestResumeAfterAWaitAndARestart(t *testing.T) {
	t.Parallel()
	n := start(t, apptest.Options{
		Model: sim.Turns(sim.Call("look", `{}`).And("refund", `{}`), sim.Say("Done.")),
		Tools: map[string]http.HandlerFunc{"look": apptest.Answer(`1`), "pay": paid},
	})
	id := n.begin(`{}`)
	require.Equal(t, "approval", n.await(id).JSON("reason").Str)
	item := n.item(id)
	n.crash()
	n.decide(item, "approve").OK()
	n.requireSound(id, "succeeded", 1)
	require.Len(t, n.Tools.Calls("look"), 1)
}

func TestNoReservationOutlivesErrorsCutStreamsAndACrash(t *testing.T) {
	t.Parallel()
	var crashed atomic.Bool
	n := start(t, apptest.Options{Model: func(r sim.Request) sim.Reply {
		replies := []sim.Reply{sim.Say("Done."), {Status: http.StatusInternalServerError}, {Text: strings.Repeat("cut ", 50), DropAfter: 2}, {Delay: time.Hour}}
		if crashed.Load() {
			return replies[0]
		}
		return replies[gjson.Get(r.Input(), "n").Int()%4]
	}})
	var ids []string
	for i := range 20 {
		ids = append(ids, n.begin(fmt.Sprintf(`{"n":%d}`, i)))
	}
	apptest.Eventually(t, "every run has made a call", func() bool { return n.Provider.Calls() >= 20 })
	n.Kill()
	crashed.Store(true)
	n.crash()
	var total int64
	for _, id := range ids {
		run := n.await(id)
		require.Contains(t, []string{"succeeded", "failed"}, run.JSON("status").Str)
		require.Zero(t, run.JSON("usage.reserved_micros").Int())
		total += run.JSON("usage.cost_micros").Int()
	}
	today := n.Do("GET", "/api/v1/tenants", nil).OK().JSON("items.0.budgets.0")
	require.Equal(t, total, today.Get("spent_micros").Int(), today.Raw)
	require.Zero(t, today.Get("reserved_micros").Int())
}
