package engine_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/killswitch"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestATripWaitsOnAPersonWhateverItsShardsWaitedOn(t *testing.T) {
	var clock clock
	app := apptest.Start(t, apptest.Options{Now: clock.now, Model: func(r sim.Request) sim.Reply {
		return costing(10, 1000, sayLabels(labels(r)))
	}})
	// One shard fits at a time, so the others wait for the budget when the second trips.
	id := app.Begin(app.Publish(reviewed(labelling("cost_usd: 0.025", ""))).Name, records(25))
	apptest.Eventually(t, "it has tripped", func() bool { return len(app.Events(id, kernel.Tripped)) == 1 })
	require.Equal(t, kernel.OnPerson, app.Get(id).WaitsOn)
	clock.skip(time.Hour)
	require.Equal(t, "cost_budget", decide(t, app, id, kernel.Approve).Reason, "the wait did not use up the deadline")
	require.Equal(t, 3, app.Provider.Calls(), "one answer, and two that the budget cut short")
	app.RequireReplay(id)
}

func TestApprovingAnOlderTripDoesNotLowerALimit(t *testing.T) {
	app := apptest.Start(t, searching(counting(`{"page":%d}`), "", func(r sim.Request) sim.Reply {
		return sim.Call("search", map[string]int{"page": r.Turn()})
	}))
	run := app.Run(`
name: both
limits: {steps: 2}
agents: {worker: {model: main/m, prompt: Search., tools: [search]}}
steps: [{id: both, parallel: [{id: a, agent: worker}, {id: b, agent: worker}]}]`, `{}`)
	ctx := context.Background()
	page, err := app.Runs.Reviews.List(ctx, apptest.Admin, review.Query{Filter: review.Filter{Run: run.ID}})
	require.NoError(t, err)
	require.Len(t, page.Items, 2)
	for i, c := range []review.Command{{Action: kernel.Edit, Value: []byte(`{"limits":{"steps":6}}`)}, {Action: kernel.Approve}} {
		c.Version = page.Items[i].Version
		_, err := app.Runs.Reviews.Decide(ctx, apptest.Admin, page.Items[i].ID, c)
		require.NoError(t, err)
	}
	require.Equal(t, limits.Limits{Steps: 6}.Or(limits.Hosted()), *app.Await(run.ID).Limits)
}

func TestARunThatWaitsLongForABusinessKeyLooksLessOften(t *testing.T) {
	var clock clock
	o := payments("effect: write, key: args.order", apptest.Drop)
	o.Now = clock.now
	app := apptest.Start(t, o)
	first := app.Run(paying, `{"order":1}`)
	second := app.Begin("paying", `{"order":1}`)
	look := func(after time.Duration) int64 {
		clock.skip(after)
		require.NoError(t, app.Runs.Store.Wake(context.Background(), second))
		return app.Get(second).StateVersion
	}
	require.Equal(t, look(time.Hour), look(2*time.Second), "each look is a commit, and stays in the record")
	decide(t, app, first.ID, kernel.Approve)
	look(time.Minute)
	require.Equal(t, kernel.Succeeded, app.Get(second).Status)
	require.Len(t, paid(app), 1)
}

func TestAnAnswerThatOneReducerRefusesWritesNothing(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: inOrder(sim.Say(`{"eur":5,"fee":"none"}`), sim.Say(`{"eur":5,"fee":0}`))})
	run := app.Run(`
name: adding
record: {eur: {initial: 0, reducer: sum}, fee: {initial: 0, reducer: sum}}
agents: {adder: {model: main/m, prompt: Add., writes: [eur, fee], output: {type: object, properties: {eur: {}, fee: {}}}}}
steps: [{id: add, agent: adder}]
output: record.eur`, `{}`)
	require.Equal(t, kernel.ReasonContract, run.Reason)
	require.JSONEq(t, `5`, string(resume(t, app, run.ID).Output))
}

func TestAViewerIsShownNoTextFromRecordsOrModels(t *testing.T) {
	var calls atomic.Int64
	app := apptest.Start(t, apptest.Options{Model: func(sim.Request) sim.Reply {
		if calls.Add(1) == 1 {
			return sim.Call("ask ada@example.com", `{`).And("ask ada@example.com", `{}`)
		}
		return sim.Say(`{"records":[]}`)
	}})
	run := app.Run(labelling("", ""), `{"records":[{"id":"ada@example.com","customer":"a","text":"x"}]}`)
	require.Equal(t, kernel.ReasonMergeMismatch, run.Reason)
	require.Contains(t, run.Detail, "ada@example.com")
	viewer := app.As(auth.Viewer, "")
	for _, path := range []string{"", "/events"} {
		require.NotContains(t, string(viewer.Do(http.MethodGet, "/api/v1/runs/"+run.ID+path, nil).OK().Body), "ada@")
	}
}

func TestOneWorkflowsSlowCallsDoNotTripAnothersDeadline(t *testing.T) {
	var clock clock
	app := apptest.Start(t, apptest.Options{Now: clock.now, Config: "tenants: {other: {}}", Model: func(r sim.Request) sim.Reply {
		if strings.Contains(r.Input(), "essay") {
			clock.skip(2 * time.Minute)
		}
		return sim.Say("Done.")
	}})
	app.Publish(solo("limits: {deadline: 1m}", ""))
	for range 40 {
		app.Await(app.Begin("solo", `"an essay"`))
	}
	require.Equal(t, "deadline", app.Await(app.Begin("solo", `"an essay"`)).Reason)
	require.Equal(t, kernel.Succeeded, app.Await(app.BeginFor("other", "solo", `"a word"`)).Status)
	require.Equal(t, kernel.Succeeded, app.Run(strings.Replace(solo("limits: {deadline: 1m}", ""), "solo", "brief", 1), `"a word"`).Status)
}

func TestARunThatEndsOnARejectionDoesNotOutputWhatWasRejected(t *testing.T) {
	app := apptest.Start(t, apptest.Options{})
	run := app.Run(`
name: drafting
agents: {writer: {model: main/m, prompt: Draft.}}
steps: [{id: draft, agent: writer}, {id: check, review: steps.draft, on_reject: end}]`, `{}`)
	require.JSONEq(t, `null`, string(decide(t, app, run.ID, kernel.Reject).Output))
}

func TestAParallelStepThatStopsShowsWhatItsBranchesHave(t *testing.T) {
	app := apptest.Start(t, payments("effect: write", apptest.Answer(`"paid"`)))
	run := app.Run("name: both\nsteps: [{id: both, parallel: [{id: pay, tool: pay}, {id: check, review: input}]}]", `{}`)
	run = decide(t, app, run.ID, kernel.Reject)
	require.Equal(t, kernel.ReasonRejected, run.Reason)
	require.JSONEq(t, `{"pay":"paid"}`, string(run.Output))
	app.RequireReplay(run.ID)
}

func TestAShardsDelegateMayNotWriteTheRecord(t *testing.T) {
	app := apptest.Start(t, apptest.Options{})
	_, err := app.Runs.Workflows.Publish(context.Background(), apptest.Admin, "w.yaml", []byte(`
name: noting
record: {notes: {initial: [], reducer: append}}
agents:
  labeller: {model: main/m, prompt: Label., delegates: [clerk], output: {type: object, properties: {label: {}}}}
  clerk: {model: main/m, prompt: Ask., handoffs: [noter]}
  noter: {model: main/m, prompt: Note., writes: [notes], output: {type: object, properties: {notes: {type: array}}}}
steps: [{id: label, fan_out: {over: input.records, agent: labeller}}]`), true)
	require.ErrorContains(t, err, "w.yaml:7: agent noter works in a fan-out")
}

func TestAnEditOfABranchsTripDoesNotCountItsWritesTwice(t *testing.T) {
	app := apptest.Start(t, managing(sim.Turns(sim.Say(`{"eur":5}`)), sim.Call("delegate_to_clerk", `{"task":"add"}`), sim.Say("Done.")))
	run := app.Run(`
name: adding
limits: {steps: 1}
record: {eur: {initial: 0, reducer: sum}}
agents:
  manager: {model: main/m, prompt: Manage., delegates: [clerk]}
  clerk: {model: main/m, prompt: Add., writes: [eur], output: {type: object, properties: {eur: {type: number}}}}
steps: [{id: both, parallel: [{id: a, agent: manager}, {id: b, agent: clerk}]}]
output: record.eur`, `{}`)
	item := onlyItem(t, app, run.ID)
	oneMore := fmt.Appendf(nil, `{"limits":{"steps":2},"record":{"eur":%d}}`, gjson.GetBytes(item.Value, "record.eur").Int()+1)
	_, err := app.Runs.Reviews.Decide(context.Background(), apptest.Admin, item.ID, review.Command{Action: kernel.Edit, Version: item.Version, Value: oneMore})
	require.NoError(t, err)
	require.JSONEq(t, `11`, string(app.Await(run.ID).Output))
}

func TestARunThatWasStoppedForItsFallbackResumesOnItsFirstModel(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: inOrder(busy("600"), sim.Say("Done."))})
	_, err := app.Runs.Switches.Set(context.Background(), apptest.Admin, killswitch.Order{Scope: killswitch.Scope{Model: "claude/m2"}, Action: "stop", Reason: "Too dear."})
	require.NoError(t, err)
	run := app.Run(solo("", "fallback: claude/m2"), `{}`)
	require.Equal(t, kernel.ReasonKillSwitch, run.Reason)
	require.Equal(t, kernel.Succeeded, resume(t, app, run.ID).Status)
}
