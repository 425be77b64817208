package engine_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
	"github.com/dizgin/dizgin/tests/apptest"
)

func pay(order int) sim.Reply { return sim.Call("pay", fmt.Sprintf(`{"order":%d}`, order)) }

func paid(app *apptest.App) (args []string) {
	for _, call := range app.Tools.Calls("pay") {
		args = append(args, call.Args)
	}
	return args
}

func resume(t *testing.T, app *apptest.App, id string) view.Run {
	t.Helper()
	_, err := app.Runs.Commands.Resume(context.Background(), apptest.Admin, id, "", nil)
	require.NoError(t, err)
	return app.Await(id)
}

func reviewed(source string) string {
	return strings.Replace(source, "on_trip: stop", "on_trip: review", 1)
}

func TestResumeAfterABrokenAnswerRepeatsNoneOfTheStepsWrites(t *testing.T) {
	var mended atomic.Bool
	o := payments("effect: write", counting(`{"receipt":%d}`))
	o.Model = func(r sim.Request) sim.Reply {
		switch {
		case r.Turn() < 2:
			return pay(r.Turn())
		case mended.Load():
			return sim.Say(map[string]any{"results": r.Results()})
		}
		return sim.Say(fmt.Sprint("Not JSON ", r.Turn()))
	}
	app := apptest.Start(t, o)
	run := app.Run(solo("", "tools: [pay], output: {type: object}"), `{}`)
	require.Equal(t, kernel.ReasonContract, run.Reason)
	require.Equal(t, kernel.ReasonContract, resume(t, app, run.ID).Reason)
	mended.Store(true)
	run = resume(t, app, run.ID)
	require.Equal(t, []string{`{"order":0}`, `{"order":1}`}, paid(app))
	require.Equal(t, 2, strings.Count(string(run.Output), "was not repeated"), run.Message)
	app.RequireReplay(run.ID)
}

const managed = `
name: managed
limits: {steps: 2}
agents:
  manager: {model: main/m, prompt: Manage., delegates: [clerk]}
  clerk: {model: main/m, prompt: Pay., tools: [pay]}
steps: [{id: work, agent: manager}]`

func managing(clerk sim.Script, manager ...sim.Reply) apptest.Options {
	o := payments("effect: write", counting(`{"receipt":%d}`))
	o.Model = func(r sim.Request) sim.Reply {
		if strings.Contains(string(r.Body), "Manage.") {
			return sim.Turns(manager...)(r)
		}
		return clerk(r)
	}
	return o
}

func TestRedoingATrippedStepDoesNotRepeatWhatItsDelegatesWrote(t *testing.T) {
	app := apptest.Start(t, managing(sim.Turns(pay(1), sim.Say("Paid.")),
		sim.Call("delegate_to_clerk", `{"task":"pay"}`), sim.Call("no_such_tool", `{}`), sim.Say("Done.")))
	run := app.Run(managed, `{}`)
	require.Equal(t, "step_limit", run.Reason)
	decide(t, app, run.ID, kernel.Retry)
	require.Len(t, app.Events(run.ID, kernel.RunStarted), 3, "the clerk was asked again")
	require.Len(t, paid(app), 1)
	app.RequireReplay(run.ID)
}

func TestDelegatingAgainDoesNotRepeatWhatAFailedDelegateWrote(t *testing.T) {
	app := apptest.Start(t, managing(sim.Turns(pay(1), sim.Reply{Status: http.StatusBadRequest}),
		sim.Call("delegate_to_clerk", `{"task":"pay"}`), sim.Call("delegate_to_clerk", `{"task":"that failed, so try again"}`)))
	require.Len(t, app.Run(managed, `{}`).FailedChildren, 2)
	require.Len(t, paid(app), 1)
}

func TestAskingAgainTakesBackTheAnswerAndRepeatsNoWrite(t *testing.T) {
	o := payments("effect: write", counting(`{"receipt":%d}`))
	o.Model = inOrder(sim.Say(`{"eur":5}`), sim.Say(`{"eur":5}`), sim.Say(`{"eur":7}`), sim.Say(`{"eur":5}`))
	app := apptest.Start(t, o)
	run := app.Run(`
name: quoting
record: {eur: {initial: 0, reducer: sum}}
agents: {quoter: {model: main/m, prompt: Quote., writes: [eur], output: {type: object, properties: {eur: {type: number}}}}}
steps: [{id: quote, agent: quoter}, {id: pay, tool: pay, args: steps.quote}, {id: check, review: record.eur}]`, `{}`)
	decide(t, app, run.ID, kernel.Retry)
	require.Equal(t, []string{`{"eur":5}`}, paid(app))
	decide(t, app, run.ID, kernel.Retry)
	decide(t, app, run.ID, kernel.Retry)
	require.Equal(t, []string{`{"eur":5}`, `{"eur":7}`, `{"eur":5}`}, paid(app), "a step's last write is always that of the latest answer")
	require.JSONEq(t, `5`, string(decide(t, app, run.ID, kernel.Approve).Output))
	app.RequireReplay(run.ID)
}

func TestAModelThatListsItsEarlierWritesInEachTurnMakesEachOnce(t *testing.T) {
	o := payments("effect: write", counting(`{"receipt":%d}`))
	o.Model = sim.Turns(pay(1), pay(1).And("pay", `{"order":2}`), pay(1).And("pay", `{"order":2}`).And("pay", `{"order":3}`), sim.Say("Done."))
	app := apptest.Start(t, o)
	require.Equal(t, kernel.Succeeded, app.Run(solo("", "tools: [pay]"), `{}`).Status)
	require.Equal(t, []string{`{"order":1}`, `{"order":2}`, `{"order":3}`}, paid(app))
}

func TestCopiesOfAWriteThatWasRefusedLandOnce(t *testing.T) {
	var calls atomic.Int64
	o := payments("effect: write", func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) == 1 {
			http.Error(w, "locked", http.StatusBadRequest)
		}
	})
	o.Model = sim.Turns(pay(1).And("pay", `{"order":1}`).And("pay", `{"order":1}`), sim.Say("Done."))
	app := apptest.Start(t, o)
	run := app.Run(solo("", "tools: [pay]"), `{}`)
	require.ElementsMatch(t, []kernel.EffectStatus{kernel.EffectFailed, kernel.EffectSucceeded}, effectStatuses(t, app, run.ID))
}

func TestAReadThatAWriteOvertookIsNotCached(t *testing.T) {
	release, balance := make(chan struct{}), counting(`{"version":%d}`)
	app := apptest.Start(t, apptest.Options{
		Config: "tools:\n" + tool("balance", "effect: read, cache: true") + tool("pay", "effect: write"),
		Tools: map[string]http.HandlerFunc{"pay": apptest.Answer(`"paid"`), "balance": func(w http.ResponseWriter, r *http.Request) {
			<-release
			balance(w, r)
		}},
		Model: sim.Turns(pay(1).And("balance", `{}`), sim.Call("balance", `{}`), sim.Say("Done.")),
	})
	id := app.Begin(app.Publish(solo("", "tools: [balance, pay]")).Name, `{}`)
	apptest.Eventually(t, "the write is recorded", func() bool { return len(app.Events(id, kernel.EffectSettled)) == 1 })
	close(release)
	app.Await(id)
	require.Len(t, app.Tools.Calls("balance"), 2)
}
