package api_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/runs/observe/hub"
	"github.com/dizgin/dizgin/tests/apptest"
)

type viewer struct {
	*websocket.Conn
	t *testing.T
}

func dial(client apptest.Client, query string) (*websocket.Conn, *http.Response, error) {
	return websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(client.Base, "http")+v1+"/stream?"+query, http.Header{"Authorization": {"Bearer " + client.Key}})
}

func watch(t *testing.T, client apptest.Client, query string) viewer {
	t.Helper()
	conn, _, err := dial(client, query)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(apptest.Patience)))
	return viewer{conn, t}
}

// until reads messages up to the first in which that field has that value.
func (v viewer) until(field, value string) (messages []string) {
	for {
		_, message, err := v.ReadMessage()
		if !assert.NoError(v.t, err) {
			return messages
		}
		if messages = append(messages, string(message)); gjson.GetBytes(message, field).String() == value {
			return messages
		}
	}
}

func (v viewer) requireClosed(code int) {
	v.t.Helper()
	var err error
	for err == nil {
		_, _, err = v.ReadMessage()
	}
	require.True(v.t, websocket.IsCloseError(err, code), "%v", err)
}

// requireTrace fails unless the messages are the run's events, as the events route gives them to that client.
func requireTrace(t *testing.T, client apptest.Client, run string, messages []string) {
	t.Helper()
	events := pages(t, client, "/runs/"+run+"/events?limit=1000", "@tostr")
	require.NotEmpty(t, events)
	require.Len(t, messages, len(events))
	for i, event := range events {
		require.JSONEq(t, event, messages[i])
	}
}

// reconnecting follows a run of five held steps, on a new connection for each, taking the nodes in turn.
func reconnecting(t *testing.T, held *gate, run string, nodes ...*apptest.App) (messages []string) {
	after := "0"
	for step := range 5 {
		v := watch(t, nodes[step%len(nodes)].Client, "run="+run+"&after="+after)
		held.pass(1)
		messages = append(messages, v.until("type", "tool_answered")...)
		after = gjson.Get(messages[len(messages)-1], "seq").Raw
		require.NoError(t, v.Close())
	}
	return append(messages, watch(t, nodes[0].Client, "run="+run+"&after="+after).until("type", "run_ended")...)
}

func TestAViewerThatReconnectsSeesEachEventOnce(t *testing.T) {
	each(t, func(t *testing.T, app *apptest.App, held *gate) {
		app.Publish(heldWorkflow(5))
		run := start(app.Client, "held", `{}`)
		requireTrace(t, app.Client, run, reconnecting(t, held, run, app))
		apptest.Eventually(t, "only the last viewer is left", func() bool { return app.Hub.Viewers() == 1 })
	})
}

func TestAViewerSeesAnotherNodesCommits(t *testing.T) {
	world, held := newWorld(t, dbtest.Postgres(t), "")
	first, second := world.Start(), world.Start()
	first.Publish(heldWorkflow(5))
	all := watch(t, second.Client, "")
	run := start(first.Client, "held", `{}`)
	requireTrace(t, first.Client, run, reconnecting(t, held, run, second, first))
	changes := all.until("status", "succeeded")
	require.EqualValues(t, 5, gjson.Get(changes[len(changes)-1], "usage.tool_calls").Int())
}

func TestAChildHasItsOwnStream(t *testing.T) {
	each(t, func(t *testing.T, app *apptest.App, held *gate) {
		app.Publish(`
name: pair
steps:
  - id: both
    parallel:
      - {id: left, tool: held, args: "{'side': 'left'}"}
      - {id: right, tool: held, args: "{'side': 'right'}"}
`)
		children := pages(t, app.Client, "/runs/"+start(app.Client, "pair", `{}`)+"/children?limit=1", "id")
		require.Len(t, children, 2)
		v := watch(t, app.Client, "run="+children[0])
		messages := v.until("type", "tool_called")
		held.pass(2)
		requireTrace(t, app.Client, children[0], append(messages, v.until("type", "run_ended")...))
	})
}

func TestACursorPastTheEndHoldsNoOtherViewerUp(t *testing.T) {
	app, held := startApp(t, "")
	app.Publish(heldWorkflow(1))
	run := start(app.Client, "held", `{}`)
	watch(t, app.Client, "run="+run+"&after=1000000")
	v := watch(t, app.Client, "run="+run)
	held.pass(1)
	requireTrace(t, app.Client, run, v.until("type", "run_ended"))
}

// loopWorkflow makes several events for each of that many laps.
func loopWorkflow(laps int) string {
	return fmt.Sprintf(`
name: loop
limits: {steps: 100000, tool_calls: 100000, effects: 100000, handoffs: 100000}
steps:
  - {id: first, tool: held}
  - {id: count, tool: echo, args: "{'n': has(steps.count) ? steps.count.n + 1 : 1}", next: [{when: steps.count.n < %d, to: count}]}
`, laps)
}

func TestAStalledViewerHoldsNothingUpAndLosesNothing(t *testing.T) {
	app, held := startApp(t, "")
	app.Publish(loopWorkflow(400))
	run := start(app.Client, "loop", `{}`)

	// This viewer takes one delivery, and then none until the run is over and the shared tail has long passed it.
	stalled, err := app.Hub.Trace(t.Context(), apptest.Admin, run, 0)
	require.NoError(t, err)
	defer stalled.Leave()
	over, done := make(chan struct{}), errors.New("done")
	var late []string
	var viewers sync.WaitGroup
	viewers.Go(func() {
		assert.ErrorIs(t, stalled.Follow(t.Context(), func(messages [][]byte) error {
			<-over
			for _, message := range messages {
				if late = append(late, string(message)); gjson.GetBytes(message, "type").Str == "run_ended" {
					return done
				}
			}
			return nil
		}), done)
	})
	// And this one never reads its socket.
	require.NoError(t, watch(t, app.Client, "run="+run).NetConn().(*net.TCPConn).SetReadBuffer(1))
	prompt := watch(t, app.Client, "run="+run)

	held.pass(1)
	seen := prompt.until("type", "run_ended")
	require.Equal(t, "succeeded", finish(app.Client, run).JSON("status").String())
	close(over)
	viewers.Wait()
	require.Greater(t, len(seen), 2000)
	requireTrace(t, app.Client, run, seen)
	require.Equal(t, seen, late)
}

func TestTheStreamOfAllRunsKeepsToItsTenant(t *testing.T) {
	each(t, func(t *testing.T, app *apptest.App, held *gate) {
		app.Publish(heldWorkflow(2))
		app.Publish(echoWorkflow)
		acme := watch(t, app.As(auth.Viewer, "acme"), "")
		app.Await(app.BeginFor("rival", "echo", `{}`))
		run := app.BeginFor("acme", "held", `{}`)

		changes := acme.until("status", "running")
		held.pass(1)
		changes = append(changes, acme.until("usage.steps", "2")...) // Only its usage has changed.
		held.pass(1)
		for _, change := range append(changes, acme.until("status", "succeeded")...) {
			require.Equal(t, run, gjson.Get(change, "id").String())
		}
	})
}

func TestASocketEndsWithItsKeyOrItsNode(t *testing.T) {
	app, _ := startApp(t, "")
	revoked, kept := watch(t, app.As(auth.Viewer, ""), ""), watch(t, app.Client, "")
	app.Do("DELETE", v1+"/keys/"+app.Do("GET", v1+"/keys", nil).JSON("items.0.id").String(), nil).OK()
	revoked.requireClosed(websocket.ClosePolicyViolation)
	app.Stop()
	kept.requireClosed(websocket.CloseGoingAway)
}

func TestASocketTakesNoLargeMessage(t *testing.T) {
	app, _ := startApp(t, "")
	v := watch(t, app.Client, "")
	require.NoError(t, v.WriteMessage(websocket.TextMessage, make([]byte, 2<<10)))
	apptest.Eventually(t, "the socket is dropped", func() bool { return app.Hub.Viewers() == 0 })
}

func TestSocketsAreLimitedForEachTenantAndNode(t *testing.T) {
	app, _ := startApp(t, "")
	fill := func(who auth.Principal, places int) {
		for range places {
			v, err := app.Hub.Overview(who)
			require.NoError(t, err)
			t.Cleanup(v.Leave)
		}
	}
	fill(auth.Principal{Role: auth.Viewer, Tenant: "acme"}, hub.MaxTenantViewers)
	requireProblem(t, app.As(auth.Viewer, "acme").Do("GET", v1+"/stream", nil), 429, "too_many_streams")
	watch(t, app.As(auth.Viewer, "rival"), "")

	fill(apptest.Admin, hub.MaxViewers-hub.MaxTenantViewers-1)
	_, refusal, err := dial(app.Client, "")
	require.Error(t, err)
	require.Equal(t, http.StatusTooManyRequests, refusal.StatusCode)
	require.NotEmpty(t, refusal.Header.Get("Retry-After"))
}
