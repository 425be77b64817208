package engine_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/query"
	"github.com/dizgin/dizgin/runs/view"
	"github.com/dizgin/dizgin/tests/apptest"
)

const paying = "name: paying\nsteps: [{id: pay, tool: pay, args: input}]"

// dropsFirst is a tool that does its work every time, and loses its first reply.
func dropsFirst() http.HandlerFunc {
	var calls atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 1 {
			apptest.Drop(w, r)
		}
		fmt.Fprint(w, `{"paid":true}`)
	}
}

func payments(settings string, pay http.HandlerFunc) apptest.Options {
	return apptest.Options{Config: "tenants: {other: {}}\ntools:\n" + tool("pay", settings), Tools: map[string]http.HandlerFunc{"pay": pay}}
}

func onlyItem(t *testing.T, app *apptest.App, run string) *review.Item {
	t.Helper()
	page, err := app.Runs.Reviews.List(context.Background(), apptest.Admin, review.Query{Filter: review.Filter{Run: run}})
	require.NoError(t, err)
	require.Len(t, page.Items, 1)
	return page.Items[0]
}

func decide(t *testing.T, app *apptest.App, run string, action kernel.Action) view.Run {
	t.Helper()
	item := onlyItem(t, app, run)
	_, err := app.Runs.Reviews.Decide(context.Background(), apptest.Admin, item.ID, review.Command{Action: action, Version: item.Version})
	require.NoError(t, err)
	return app.Await(run)
}

func effectStatuses(t *testing.T, app *apptest.App, run string) (statuses []kernel.EffectStatus) {
	t.Helper()
	page, err := app.Runs.Reader.Effects(context.Background(), apptest.Admin, query.EffectFilter{Run: run})
	require.NoError(t, err)
	for _, e := range page.Items {
		statuses = append(statuses, e.Status)
	}
	return statuses
}

func TestALostReplyGoesToAPersonAndIsPaidOnce(t *testing.T) {
	o := payments("effect: write", apptest.Drop)
	o.Model = func(r sim.Request) sim.Reply {
		if r.Turn() == 0 {
			return sim.Call("pay", `{"order":1}`)
		}
		return sim.Say(r.Results()[0])
	}
	apptest.Each(t, o, func(t *testing.T, app *apptest.App) {
		run := app.Run(solo("", "tools: [pay]"), `{}`)
		require.Equal(t, kernel.ReasonEffectUnknown, run.Reason)
		require.Equal(t, []kernel.EffectStatus{kernel.EffectUnknown}, effectStatuses(t, app, run.ID))
		require.Equal(t, 1, app.Provider.Calls(), "the model is told nothing meanwhile")

		run = decide(t, app, run.ID, kernel.Approve)
		require.Contains(t, string(run.Output), "confirmed that this call happened")
		require.Equal(t, []kernel.EffectStatus{kernel.EffectSucceeded}, effectStatuses(t, app, run.ID))
		require.Len(t, app.Tools.Calls("pay"), 1)
		app.RequireReplay(run.ID)
	})
}

func TestAnUnknownEffectOutlivesItsCancelledRun(t *testing.T) {
	app := apptest.Start(t, payments("effect: write", apptest.Drop))
	run := app.Run(paying, `{}`)
	_, err := app.Runs.Commands.Cancel(context.Background(), apptest.Admin, run.ID, "")
	require.NoError(t, err)
	require.Equal(t, kernel.Cancelled, decide(t, app, run.ID, kernel.Reject).Status)
	require.Equal(t, []kernel.EffectStatus{kernel.EffectFailed}, effectStatuses(t, app, run.ID))
}

func TestAWriteInFlightFinishesAndIsRecordedAfterACancel(t *testing.T) {
	release := make(chan struct{})
	app := apptest.Start(t, payments("effect: write", func(http.ResponseWriter, *http.Request) { <-release }))
	app.Publish(paying)
	id := app.Begin("paying", `{}`)
	apptest.Eventually(t, "the write has left", func() bool { return len(app.Tools.Calls("pay")) == 1 })
	_, err := app.Runs.Commands.Cancel(context.Background(), apptest.Admin, id, "")
	require.NoError(t, err)
	close(release)
	apptest.Eventually(t, "it is recorded", func() bool { return effectStatuses(t, app, id)[0] != kernel.EffectPending })
	require.Equal(t, []kernel.EffectStatus{kernel.EffectSucceeded}, effectStatuses(t, app, id))
}

func TestAnUnknownEffectIsSettledWithoutAPersonWhereThatIsSafe(t *testing.T) {
	for name, c := range map[string]struct {
		settings, lookup string
		sent             int
	}{
		"an idempotent tool gets the same key again": {"idempotent: true", "", 2},
		"reconcile says that it happened":            {`reconcile: "$TOOLS/lookup"`, `{"happened":true,"result":{"paid":true}}`, 1},
		"reconcile says that it did not":             {`reconcile: "$TOOLS/lookup"`, `{"happened":false}`, 2},
	} {
		t.Run(name, func(t *testing.T) {
			var clock clock
			o := payments("effect: write, "+c.settings, dropsFirst())
			o.Now, o.Tools["lookup"] = clock.now, apptest.Answer(c.lookup)
			app := apptest.Start(t, o)
			app.Publish(paying)
			id := app.Begin("paying", `{}`)
			clock.hurry(t, app, id)
			require.JSONEq(t, `{"paid":true}`, string(app.Get(id).Output))
			sent := app.Tools.Calls("pay")
			require.Len(t, sent, c.sent)
			require.NotEmpty(t, sent[0].Header.Get("Idempotency-Key"))
			require.Equal(t, sent[0].Header.Get("Idempotency-Key"), sent[c.sent-1].Header.Get("Idempotency-Key"))
			app.RequireReplay(id)
		})
	}
}

func TestARefusalAfterALostReplyDoesNotMeanThatTheWriteFailed(t *testing.T) {
	var clock clock
	var calls atomic.Int64
	o := payments("effect: write, idempotent: true", func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 1 {
			apptest.Drop(w, r)
		}
		http.Error(w, "no", http.StatusForbidden)
	})
	o.Now = clock.now
	app := apptest.Start(t, o)
	app.Publish(paying)
	id := app.Begin("paying", `{}`)
	clock.hurry(t, app, id)
	require.Equal(t, kernel.ReasonEffectUnknown, app.Get(id).Reason)
}

func TestABusinessKeyIsPaidOncePerTenantAcrossRuns(t *testing.T) {
	apptest.Each(t, payments("effect: write, key: args.order", counting(`{"receipt":%d}`)), func(t *testing.T, app *apptest.App) {
		app.Publish(paying)
		ids := make(chan string)
		for i := range 8 {
			go func() { ids <- app.Begin("paying", []string{`{"order":7,"eur":5}`, `{"eur":5,"order":7}`}[i%2]) }()
		}
		receipts := map[string]int{}
		for range 8 {
			receipts[string(app.Await(<-ids).Output)]++
		}
		require.Len(t, receipts, 1, "every run has the one recorded result")
		require.Len(t, app.Tools.Calls("pay"), 1)

		require.Equal(t, kernel.Succeeded, app.Await(app.BeginFor("other", "paying", `{"order":7,"eur":5}`)).Status)
		require.Len(t, app.Tools.Calls("pay"), 2)

		run := app.Await(app.Begin("paying", `{"order":"7","eur":500}`))
		require.Equal(t, kernel.ReasonKeyConflict, run.Reason)
		require.Len(t, app.Tools.Calls("pay"), 2)
		require.Equal(t, kernel.Succeeded, decide(t, app, run.ID, kernel.Approve).Status)
		keys := map[string]bool{}
		for _, call := range app.Tools.Calls("pay") {
			keys[call.Header.Get("Idempotency-Key")] = true
		}
		require.Len(t, keys, 3)
	})
}

func TestAModelThatAsksAgainForItsWriteIsToldTheRecordedResult(t *testing.T) {
	for settings, sent := range map[string]int{"effect: write": 2, "effect: write, repeatable: true": 4} {
		o := payments(settings, counting(`{"receipt":%d}`))
		o.Model = func(r sim.Request) sim.Reply {
			switch r.Turn() {
			case 0:
				return sim.Call("pay", `{"from":"A","to":"B"}`).And("pay", `{"to":"B","from":"A"}`)
			case 1:
				return sim.Call("pay", `{ "to": "B", "from": "A" }`)
			case 2:
				return sim.Call("pay", `{"from":"B","to":"A"}`)
			}
			return sim.Say(r.Results()[2])
		}
		app := apptest.Start(t, o)
		run := app.Run(solo("", "tools: [pay]"), `{}`)
		require.Len(t, app.Tools.Calls("pay"), sent, settings)
		require.Equal(t, sent == 2, strings.Contains(string(run.Output), `was not repeated`), string(run.Output))
	}
}

func TestAnApprovalDoesNotCarryOverToAChangedTool(t *testing.T) {
	app := apptest.Start(t, payments("effect: irreversible", apptest.Answer(`"paid"`)))
	run := app.Run(paying, `{"eur":5}`)
	require.Equal(t, kernel.ReasonApproval, run.Reason)
	app.Configure("tools:\n" + tool("pay", "effect: irreversible, input: {type: object, properties: {eur: {description: now in cents}}}"))
	app.Restart()
	require.Equal(t, kernel.ReasonContractChanged, decide(t, app, run.ID, kernel.Approve).Reason)
	require.Empty(t, app.Tools.Calls("pay"))
	require.Equal(t, kernel.Succeeded, decide(t, app, run.ID, kernel.Approve).Status)
	require.Len(t, app.Tools.Calls("pay"), 1)
}

func TestResumeDoesNotRedoAStepThatWrote(t *testing.T) {
	var broken atomic.Bool
	broken.Store(true)
	o := payments("effect: write", counting(`{"receipt":%d}`))
	o.Model = func(r sim.Request) sim.Reply {
		if broken.Load() {
			return sim.Reply{Status: http.StatusBadRequest}
		}
		return sim.Say(fmt.Sprint("Receipt ", gjson.Get(r.Input(), "receipt")))
	}
	app := apptest.Start(t, o)
	run := app.Run(`
name: thanking
agents: {writer: {model: main/m, prompt: Thank them.}}
steps: [{id: pay, tool: pay}, {id: thank, agent: writer, input: steps.pay}]`, `{}`)
	require.Equal(t, kernel.Failed, run.Status)
	require.JSONEq(t, `{"receipt":1}`, string(run.Output))
	broken.Store(false)
	_, err := app.Runs.Commands.Resume(context.Background(), apptest.Admin, run.ID, "", nil)
	require.NoError(t, err)
	require.JSONEq(t, `"Receipt 1"`, string(app.Await(run.ID).Output))
	require.Len(t, app.Tools.Calls("pay"), 1)
}
