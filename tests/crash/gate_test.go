package crash

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/tests/apptest"
)

const (
	gatewayPath   = "/gateway/main/v1/chat/completions"
	asksForRefund = `{"model":"m","stream":true,"messages":[{"role":"user","content":"Refund order 7."}]}`
)

func startGate(t *testing.T, location string) *node {
	reply := sim.Say("I will refund it.").And("refund", `{"order":7}`)
	w := apptest.NewWorld(t, apptest.Options{Database: location, Config: "tools: {refund: {effect: irreversible}}", Model: sim.Turns(reply)})
	return &node{w.Serve(), w, t}
}

// askers are connections that send the same request, and count the answers that have the call.
type askers struct {
	sync.WaitGroup
	released atomic.Int64
}

func (a *askers) ask(p *apptest.Process) {
	a.Go(func() {
		// The node may be killed meanwhile.
		if response, _ := p.Try(http.MethodPost, gatewayPath, asksForRefund); strings.Contains(string(response.Body), `"name":"refund"`) {
			a.released.Add(1)
		}
	})
}

func (n *node) heldRun() (run string) {
	apptest.Eventually(n.t, "the call is held", func() bool {
		run = n.Do(http.MethodGet, "/api/v1/reviews", nil).OK().JSON("items.0.run").Str
		return run != ""
	})
	return run
}

func TestAHeldCallOutlivesItsNodeAndIsReleasedOnce(t *testing.T) {
	dbtest.Locations(t, func(t *testing.T, location string) {
		n := startGate(t, location)
		var a askers
		a.ask(n.Process)
		run := n.heldRun()
		n.crash()
		a.Wait()
		other := n.Process
		if db.IsPostgres(location) {
			other = n.Serve()
		}
		for range 3 {
			a.ask(n.Process)
			a.ask(other)
		}
		n.decide(n.item(run), "approve").OK()
		a.Wait()
		require.EqualValues(t, 1, a.released.Load())

		n.crash()
		a.ask(n.Process)
		a.Wait()
		require.EqualValues(t, 1, a.released.Load(), "a release is not forgotten either")
		require.Equal(t, 1, n.Provider.Calls())
		require.Equal(t, `["pending"]`, n.Do(http.MethodGet, "/api/v1/effects", nil).OK().JSON("items.#.status").Raw)
	})
}

func TestNothingIsReleasedWhileTheDatabaseIsLost(t *testing.T) {
	postgres := dbtest.Private(t)
	postgres.Durable = true
	require.NoError(t, postgres.Restart())
	n := startGate(t, postgres.URL)
	var a askers
	a.ask(n.Process)
	run := n.heldRun()
	// The call is approved, and only a pause keeps it back when the database goes.
	pause := n.Do(http.MethodPost, "/api/v1/killswitches", `{"tool":"refund","action":"pause","reason":"a drill"}`).OK().JSON("id").Str
	n.decide(n.item(run), "approve").OK()
	require.NoError(t, postgres.Crash())
	ready := func() bool { return n.Do(http.MethodGet, "/readyz", nil).Status == http.StatusOK }
	apptest.Eventually(t, "the node has noticed", func() bool { return !ready() })
	require.Equal(t, http.StatusServiceUnavailable, n.Do(http.MethodPost, gatewayPath, asksForRefund).Status)
	require.NoError(t, postgres.Start())
	apptest.Eventually(t, "the node is back", ready)
	require.Zero(t, a.released.Load())

	n.Do(http.MethodDelete, "/api/v1/killswitches/"+pause, nil).OK()
	a.Wait()
	require.EqualValues(t, 1, a.released.Load(), "the connection outlasted the outage")
	require.Equal(t, 1, n.Provider.Calls())
}
