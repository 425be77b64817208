package mcp_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

const order = `{"order":7}`

func TestRequestsOnTwoNodesShareOneItemAndOneCall(t *testing.T) {
	o := shop("")
	o.Database = dbtest.Postgres(t)
	world := apptest.NewWorld(t, o)
	nodes := []*apptest.App{world.Start(), world.Start()}
	var requests []*request
	for i := range 8 {
		requests = append(requests, connect(t, nodes[i%2].Client).begin("refund", order))
	}
	for _, q := range requests {
		require.Equal(t, "notifications/progress", (<-q.events).Get("method").Str)
	}
	decide(t, nodes[0], "edit", map[string]int{"order": 8})
	first := requests[0].result().says(`{"done":{"order":8}}`).says("A person changed the arguments")
	for _, q := range requests[1:] {
		require.Equal(t, first, q.result())
	}
	require.Len(t, world.Tools.Calls("refund"), 1)
	nodes[1].RequireReplay(first.run)
}

func TestACancelledRequestDoesNotMakeItsCall(t *testing.T) {
	o := shop("")
	o.Database = dbtest.Postgres(t)
	world := apptest.NewWorld(t, o)
	one, other := world.Start(), world.Start()
	session := connect(t, one.Client).post(`{"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2025-06-18"}}`).OK().Header.Get("Mcp-Session-Id")
	for i, cancelAt := range []*apptest.App{one, other} {
		args := fmt.Sprintf(`{"order":%d}`, i)
		held := connect(t, one.Client, "Mcp-Session-Id", session).hold("refund", args)
		connect(t, cancelAt.Client, "Mcp-Session-Id", session).post(`{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}`).OK()
		held.result().fails("cancelled")
		decide(t, one, "approve")
		require.Len(t, world.Tools.Calls("refund"), i)
		connect(t, other.Client).call("refund", args).says("done")
	}
}

func TestARepeatHasTheShapeOfTheFirstResult(t *testing.T) {
	app := apptest.Start(t, shop(""))
	c := connect(t, app.Client)
	held := c.hold("refund", order)
	decide(t, app, "edit", map[string]int{"order": 8})
	held.result()
	again := c.call("refund", order).says("already made").says("changed the arguments")
	require.True(t, strings.HasPrefix(again.text, `{"done":{"order":8}}`), again.text)
}

func TestAKeyThatIsRevokedWhileItWaitsMakesNoCall(t *testing.T) {
	app := apptest.Start(t, shop(""))
	held := connect(t, app.As(auth.Runner, "")).hold("refund", order)
	app.Do("DELETE", "/api/v1/keys/"+app.Do("GET", "/api/v1/keys", nil).JSON("items.0.id").Str, nil).OK()
	decide(t, app, "approve")
	held.result().fails("invalid_key")
	require.Empty(t, app.Tools.Calls("refund"))
}

func TestAnApprovalOutlastsTheHoldAndTheRun(t *testing.T) {
	dbtest.Locations(t, func(t *testing.T, location string) {
		var c clock
		o := shop("gateway: {hold: 10ms}")
		o.Database, o.Now = location, c.now
		app := apptest.Start(t, o)
		client := connect(t, app.Client)
		first := client.call("refund", order).fails("approval")
		require.Contains(t, first.text, "still waits")
		client.call("refund", order).fails("approval")
		decide(t, app, "approve")
		c.skip(t, app, time.Hour)
		require.Equal(t, kernel.Ended, app.Get(first.run).Status)
		require.Empty(t, app.Tools.Calls("refund"))

		require.NotEqual(t, first.run, client.call("look", order).run)
		require.Equal(t, first.run, client.call("refund", order).says("done").run)
		require.Len(t, app.Tools.Calls("refund"), 1)
	})
}

func TestARuleHoldsTheCallsThatItCoversOrCannotJudge(t *testing.T) {
	app := apptest.Start(t, shop("  pay: {url: $TOOLS/pay, approve_when: args.amount > 100}"))
	c := connect(t, app.Client)
	c.call("pay", `{"amount":5}`).says("done")
	for _, args := range []string{`{"amount":500}`, `{"sum":5}`} {
		held := c.hold("pay", args)
		decide(t, app, "reject")
		held.result().fails("rejected")
	}
	require.Len(t, app.Tools.Calls("pay"), 1)
}

func TestNeitherExpiryNorAFullQueueReleasesACall(t *testing.T) {
	var c clock
	o := shop("review: {high: {quota: 1}}")
	o.Now = c.now
	app := apptest.Start(t, o)
	client := connect(t, app.Client)
	held := client.hold("refund", order)
	connect(t, app.As(auth.Runner, "")).call("refund", `{"order":8}`).fails("review_queue_full")
	c.skip(t, app, 25*time.Hour)
	held.result().fails("review_expired")
	require.Empty(t, app.Tools.Calls("refund"))

	client.call("look", order).says("done")
	again := client.hold("refund", order)
	decide(t, app, "approve")
	again.result().says("done")
}

func TestALostDatabaseReleasesNothing(t *testing.T) {
	postgres, o := dbtest.Private(t), shop("")
	o.Database = postgres.URL
	app := apptest.Start(t, o)
	c := connect(t, app.Client)
	held := c.hold("refund", order)
	require.NoError(t, postgres.Crash())
	response := c.post(`{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "lamp"}}`)
	require.True(t, response.Status >= 500 || strings.Contains(string(response.Body), `"isError":true`), "%s", response.Body)
	require.NoError(t, postgres.Start())
	apptest.Eventually(t, "the node is ready", func() bool { return app.Do("GET", "/readyz", nil).Status == http.StatusOK })
	require.Empty(t, append(app.Tools.Calls("refund"), app.Tools.Calls("lamp")...))

	apptest.Eventually(t, "the item is approved", func() bool {
		open := app.Do("GET", "/api/v1/reviews", nil).JSON("items.0")
		verdict := map[string]any{"version": open.Get("version").Int(), "reason": "checked"}
		return app.Do("POST", "/api/v1/reviews/"+open.Get("id").Str+"/approve", verdict).Status == http.StatusOK
	})
	held.result().says("done")
	require.Len(t, app.Tools.Calls("refund"), 1)
}

func TestASlowWriteIsMadeOnceForAClientThatLeft(t *testing.T) {
	o, finish := shop("  pay: {url: $TOOLS/pay, repeatable: true}"), make(chan struct{})
	o.Tools["pay"] = func(w http.ResponseWriter, r *http.Request) {
		<-finish
		echo(w, r)
	}
	app := apptest.Start(t, o)
	c := connect(t, app.Client)
	first := c.hold("pay", order)
	first.hangUp()
	second := c.hold("pay", order)
	close(finish)
	second.result().says("done")
	require.Len(t, app.Tools.Calls("pay"), 1)

	c.call("pay", order).says("done")
	require.Len(t, app.Tools.Calls("pay"), 2, "its outcome was given, so this is a new call")
}

func TestAnUnknownWriteIsSettledAsInAWorkflow(t *testing.T) {
	o := shop(`
  asked: {url: $TOOLS/drop, reconcile: $TOOLS/lookup}
  resent: {url: $TOOLS/flaky, idempotent: true}
  unsure: {url: $TOOLS/drop}`)
	var attempts atomic.Int32
	o.Tools["drop"], o.Tools["lookup"] = apptest.Drop, apptest.Answer(`{"happened": true, "result": "found"}`)
	o.Tools["flaky"] = func(w http.ResponseWriter, r *http.Request) {
		if attempts.Add(1) == 1 {
			apptest.Drop(w, r)
		}
		echo(w, r)
	}
	app := apptest.Start(t, o)
	c := connect(t, app.Client)
	asked, resent, unsure := c.begin("asked", order), c.begin("resent", order), c.begin("unsure", order)
	asked.result().says("found")
	resent.result().says("done")
	decide(t, app, "approve")
	app.RequireReplay(unsure.result().says("A person confirmed").run)
	require.Len(t, app.Tools.Calls("drop"), 2)
	sent := app.Tools.Calls("flaky")
	require.Len(t, sent, 2)
	require.NotEmpty(t, sent[0].Header.Get("Idempotency-Key"))
	require.Equal(t, sent[0].Header.Get("Idempotency-Key"), sent[1].Header.Get("Idempotency-Key"))
}

func TestOneKeyReadsNeitherTheResultsNorTheEditsOfAnother(t *testing.T) {
	o := shop("  pay: {url: $TOOLS/pay, key: args.order}")
	o.Tools["pay"] = apptest.Answer(`"receipt-secret"`)
	app := apptest.Start(t, o)
	mine, theirs := app.As(auth.Runner, ""), app.As(auth.Runner, "")
	connect(t, mine).call("pay", order).says("receipt-secret")
	connect(t, mine, "X-Dizgin-Run", "later").call("pay", order).says("already made").says("receipt-secret")
	require.NotContains(t, connect(t, theirs).call("pay", order).says("already made").text, "receipt-secret")
	require.Len(t, app.Tools.Calls("pay"), 1)

	held := connect(t, mine, "X-Dizgin-Run", "shared").hold("refund", order)
	decide(t, app, "edit", map[string]string{"order": "edit-secret"})
	held.result().says("edit-secret")
	require.NotContains(t, connect(t, theirs, "X-Dizgin-Run", "shared").call("refund", order).says("already made").text, "edit-secret")
	require.Len(t, app.Tools.Calls("refund"), 1)
}

func TestATenantThatKeepsDigestsGetsResultsAndStoresNone(t *testing.T) {
	o := shop(`
  pay: {url: $TOOLS/pay, key: args.iban}
  broken: {url: $TOOLS/broken, effect: read, input: {type: object, properties: {id: {type: string, pattern: "^s"}}}}
  flaky: {url: $TOOLS/flaky, effect: read, cache: true}
tenants: {quiet: {payloads: digests}}`)
	var attempts atomic.Int32
	o.Tools["broken"] = func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no secret-error", http.StatusBadRequest) }
	o.Tools["flaky"] = func(w http.ResponseWriter, r *http.Request) {
		if attempts.Add(1)%2 == 1 {
			apptest.Drop(w, r)
		}
		echo(w, r)
	}
	apptest.Each(t, o, func(t *testing.T, app *apptest.App) {
		c := connect(t, app.As(auth.Runner, "quiet"))
		c.call("pay", `{"iban":"secret-iban"}`).says("secret-iban")
		c.call("pay", `{"iban":"secret-iban"}`).says("already made")
		for range 2 {
			c.call("flaky", `{"id":"secret-read"}`).says("secret-read")
		}
		require.Contains(t, c.call("broken", `{"id":"secret-id"}`).fails("rejected").text, "secret-error")
		c.call("broken", `{"id":"a-secret-misfit"}`).fails("invalid_arguments")
		held := c.hold("refund", `{"order":"secret-order"}`)
		decide(t, app, "edit", map[string]string{"order": "secret-edit"})
		held.result().says(`{"done":{"order":"secret-edit"}}`).says(`arguments of this call to: {"order":"secret-edit"}`)
		c.call("refund", `{"order":"secret-order"}`).says("already made")

		for i := range 8 {
			c.call("look", fmt.Sprintf(`{"id":%d}`, i)).says("done")
		}
		for range 2 {
			c.call("look", `{"id":7}`).says("done")
		}
		c.call("look", `{"id":7}`)
		c.call("look", `{"id":7}`).fails("repeated_action")
		require.NotContains(t, app.Everything(), "secret-")
	})
}

func TestAWriteThatARestartCutIsReconciledWithNoClientThere(t *testing.T) {
	o := shop("  pay: {url: $TOOLS/pay, reconcile: $TOOLS/lookup}")
	o.Tools["pay"], o.Tools["lookup"] = apptest.Hang, apptest.Answer(`{"happened": true, "result": "found"}`)
	dbtest.Locations(t, func(t *testing.T, location string) {
		o.Database = location
		app := apptest.Start(t, o)
		connect(t, app.Client).begin("pay", order)
		apptest.Eventually(t, "the write has left", func() bool { return len(app.Tools.Calls("pay")) == 1 })
		app.Restart()
		apptest.Eventually(t, "it is settled", func() bool { return app.Do("GET", "/api/v1/effects", nil).JSON("items.0.status").Str == "succeeded" })
		connect(t, app.Client).call("pay", order).says("found").says("asked for earlier")
		require.Len(t, app.Tools.Calls("pay"), 1)
	})
}
