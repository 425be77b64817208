package engine_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/query"
	"github.com/dizgin/dizgin/tests/apptest"
)

const peers = `
name: peers
on_trip: stop
limits: {handoffs: 20}
agents:
  alpha: {model: main/m, prompt: alpha, handoffs: [omega]}
  omega: {model: main/m, prompt: omega, handoffs: [alpha]}
steps: [{id: talk, agent: alpha}]
`

func handOver(r sim.Request, task string) sim.Reply {
	return sim.Call(r.Tools[0].Name, map[string]string{"task": task})
}

func TestFifteenHandoffsThatAdvanceFinishWithFlatContext(t *testing.T) {
	topics := strings.Fields("rates fees limits cards loans bonds yield audit fraud payee batch swift ledger quota terms")
	app := apptest.Start(t, apptest.Options{Model: func(r sim.Request) sim.Reply {
		var done int
		_, _ = fmt.Sscanf(gjson.Get(r.Input(), "task").Str, "part %d", &done)
		if done == 15 {
			return sim.Say("All parts are written.")
		}
		return handOver(r, fmt.Sprintf("part %02d on %s", done+1, topics[done]))
	}})
	run := app.Run(peers, `{"task":"part 00 on start"}`)
	require.Equal(t, kernel.Succeeded, run.Status, run.Message)
	edges := app.Events(run.ID, kernel.Handoff)
	require.Len(t, edges, 15)
	require.InDelta(t, edges[0].Edge.ContextTokens, edges[14].Edge.ContextTokens, 2)
	require.Equal(t, kernel.Edge{Source: "alpha", Target: "omega", Via: kernel.ViaTransfer, Round: 8, ContextTokens: edges[14].Edge.ContextTokens}, *edges[14].Edge)

	run = app.Run(strings.Replace(peers, "limits: {handoffs: 20}", "", 1), `{"task":"part 00 on start"}`)
	require.Equal(t, "handoff_limit", run.Reason)
	require.Equal(t, 12, run.Usage.Handoffs)
}

func TestAPingPongStopsByTheThirdHandoffAndNamesTheCycle(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: func(r sim.Request) sim.Reply { return handOver(r, "yours") }})
	run := app.Run(peers, `{"task":"yours"}`)
	require.Equal(t, "repeated_handoff", run.Reason)
	require.Contains(t, run.Message, "alpha → omega → alpha")
	require.LessOrEqual(t, run.Usage.Handoffs, 3)
	require.Positive(t, run.Usage.WastedTokens)
}

func TestAnAgentMayCallOnlyItsOwnToolsWithValidArguments(t *testing.T) {
	app := apptest.Start(t, apptest.Options{
		Config: "tools:\n" + tool("search", "effect: read, input: {type: object, required: [q]}") + tool("pay", "effect: write"),
		Tools:  map[string]http.HandlerFunc{"search": apptest.Answer(`1`), "pay": apptest.Answer(`1`)},
		Model: func(r sim.Request) sim.Reply {
			if r.Turn() == 0 {
				return sim.Call("pay", `{}`).And("search", `{}`).And("search", `{"q":`).And("transfer_to_worker", `{"task":"x"}`)
			}
			return sim.Say(gjson.Get("["+strings.Join(r.Results(), ",")+"]", "#.code").Raw)
		},
	})
	run := app.Run(solo("", "tools: [search], output: {type: array}"), `{}`)
	require.JSONEq(t, `["tool_not_allowed","invalid_arguments","invalid_arguments","tool_not_allowed"]`, string(run.Output), run.Message)
	require.Empty(t, app.Tools.Calls("pay"))
	require.Empty(t, app.Tools.Calls("search"))
}

func TestAnswersAreCheckedRepairedOnceAndGivenRounds(t *testing.T) {
	const agent = `tools: [search], cites: [sources], done_when: "size(output.sources) >= 2", max_rounds: 2,
    output: {type: object, required: [sources], properties: {sources: {type: array, items: {type: string}}}}`
	search, one, two := sim.Call("search", `{}`), sim.Say(`{"sources":["doc-12"]}`), sim.Say(`{"sources":["doc-12","doc-7"]}`)
	invented := sim.Say(`{"sources":["doc-12","doc-1"]}`)
	for name, c := range map[string]struct {
		replies []sim.Reply
		reason  string
	}{
		"prose, then JSON":           {[]sim.Reply{search, sim.Say("Here you are."), two}, ""},
		"prose twice":                {[]sim.Reply{search, sim.Say("Here you are."), sim.Say("As I said.")}, "contract_violation"},
		"an id that was never shown": {[]sim.Reply{search, invented, invented}, "contract_violation"},
		"done in the second round":   {[]sim.Reply{search, one, two}, ""},
		"never done":                 {[]sim.Reply{search, one, one}, "round_limit"},
	} {
		t.Run(name, func(t *testing.T) {
			app := apptest.Start(t, searching(apptest.Answer(`["doc-12","doc-7"]`), "", sim.Turns(c.replies...)))
			run := app.Run(solo("", agent), `{}`)
			require.Equal(t, c.reason, run.Reason, run.Message)
			require.Equal(t, 3, app.Provider.Calls())
			if c.reason == "round_limit" {
				require.JSONEq(t, one.Text, string(run.Output), "the last answer is the partial output")
			}
		})
	}
}

const team = `
name: team
on_trip: stop
limits: {depth: 2}
agents:
  manager: {model: main/m, prompt: manager, delegates: [lead]}
  lead: {model: main/m, prompt: lead, delegates: [lead], output: {type: object}}
steps: [{id: manage, agent: manager}]
`

func delegate(task string) sim.Reply {
	return sim.Call("delegate_to_lead", map[string]string{"task": task})
}

func TestAtMostEightDelegatesAreOpenAndTheRestWait(t *testing.T) {
	release := make(chan struct{})
	app := apptest.Start(t, apptest.Options{Model: func(r sim.Request) sim.Reply {
		switch {
		case strings.HasPrefix(r.System(), "lead"):
			<-release
			return sim.Say(r.Input())
		case r.Turn() > 0:
			return sim.Say(fmt.Sprint(len(r.Results())))
		}
		var reply sim.Reply
		for i := range 11 {
			reply = reply.And("delegate_to_lead", map[string]string{"task": fmt.Sprint("part ", i)})
		}
		return reply
	}})
	app.Publish(team)
	id := app.Begin("team", `{}`)
	apptest.Eventually(t, "eight are at work", func() bool { return app.Provider.Open() == 8 })
	require.Len(t, app.Events(id, kernel.RunStarted), 1+8)
	close(release)
	require.JSONEq(t, `"11"`, string(app.Await(id).Output))
	app.RequireReplay(id)
}

func TestAFailedDelegationReturnsAnErrorAndIsNotStartedAgain(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: func(r sim.Request) sim.Reply {
		switch {
		case strings.HasPrefix(r.System(), "lead"):
			return sim.Say("not an object")
		case r.Turn() < 2:
			return delegate("the same")
		}
		return sim.Say(gjson.Get(r.Results()[1], "code").Str)
	}})
	run := app.Run(team, `{}`)
	require.JSONEq(t, `"contract_violation"`, string(run.Output), run.Message)
	require.Equal(t, []string{run.ID + "-1"}, run.FailedChildren)
	require.Equal(t, 3+2, app.Provider.Calls())
}

func TestDelegationStopsAtItsDepth(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: func(r sim.Request) sim.Reply { return delegate("more of " + r.Input()) }})
	run := app.Run(team, `{}`)
	require.Equal(t, "delegation_depth", run.Reason)
	require.Equal(t, 3, app.Provider.Calls())
}

func TestCancellingReachesAGrandchildInMidCall(t *testing.T) {
	model := func(r sim.Request) sim.Reply {
		if strings.Contains(r.Input(), "grandchild") {
			return sim.Reply{Text: "{}", Delay: time.Hour}
		} else if strings.Contains(r.Input(), "child") {
			return delegate("grandchild")
		}
		return delegate("child")
	}
	apptest.Each(t, apptest.Options{Model: model}, func(t *testing.T, app *apptest.App) {
		ctx := context.Background()
		app.Publish(team)
		id := app.Begin("team", `{}`)
		apptest.Eventually(t, "the grandchild is in its call", func() bool { return app.Provider.Calls() == 3 })
		run, err := app.Runs.Commands.Cancel(ctx, apptest.Admin, id, "wrong input")
		require.NoError(t, err)
		require.Equal(t, kernel.Cancelled, run.Status)
		apptest.Eventually(t, "the call is cut and settled", func() bool { return app.Provider.Open() == 0 && app.Get(id).Usage.Reserved == 0 })
		children, err := app.Runs.Reader.List(ctx, apptest.Admin, query.Filter{Task: id, Status: kernel.Cancelled})
		require.NoError(t, err)
		require.Len(t, children.Items, 2)
		require.Equal(t, 3, app.Provider.Calls())
		app.RequireReplay(id)
	})
}

func TestParallelWritesAreReducedInTheOrderOfTheBranches(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: func(r sim.Request) sim.Reply {
		name, _, _ := strings.Cut(r.System(), "\n")
		reply := sim.Say(map[string]any{"notes": []string{name}, "total": len(name)})
		if name == "slow" {
			reply.Delay = 50 * time.Millisecond
		}
		return reply
	}})
	run := app.Run(`
name: both
record:
  notes: {initial: [], reducer: append}
  total: {initial: 0, reducer: sum}
agents:
  slow: {model: main/m, prompt: slow, writes: [notes, total], output: &notes {type: object, properties: {notes: {type: array}, total: {type: integer}}}}
  quick: {model: main/m, prompt: quick, writes: [notes, total], output: *notes}
steps:
  - {id: both, parallel: [{id: a, agent: slow}, {id: b, agent: quick}]}
output: "{'record': record, 'b': steps.b.notes}"
`, `{}`)
	require.JSONEq(t, `{"record":{"notes":["slow","quick"],"total":9},"b":["quick"]}`, string(run.Output), run.Message)
}

const critique = `
name: critique
on_trip: stop
record:
  open: {initial: []}
progress: record.open
agents:
  author: {model: main/m, prompt: author, reads: [open]}
  critic: {model: main/m, prompt: critic, writes: [open], output: {type: object, properties: {open: {type: array}, remark: {type: string}}}}
steps:
  - {id: write, agent: author}
  - {id: check, agent: critic, next: [{when: size(record.open) > 0, to: write}]}
`

func TestACycleStopsWhenItsProjectionStandsStillHoweverFreshTheTalk(t *testing.T) {
	for name, c := range map[string]struct {
		open   func(lap int) []int
		reason string
		calls  int
	}{
		"questions get closed":     {func(lap int) []int { return []int{1, 2, 3, 4, 5}[min(lap, 5):] }, "", 12},
		"the same ones, reordered": {func(lap int) []int { return []int{lap % 2, 1 - lap%2} }, "no_progress", 6},
	} {
		t.Run(name, func(t *testing.T) {
			var app *apptest.App
			app = apptest.Start(t, apptest.Options{Model: func(r sim.Request) sim.Reply {
				n := app.Provider.Calls()
				fresh := fmt.Sprintf("w%da w%db w%dc w%dd w%de w%df", n, n, n, n, n, n)
				if strings.HasPrefix(r.System(), "critic") {
					if len(r.Texts(chat.User)) > 1 {
						return sim.Say("the critic was shown more than its input")
					}
					return costing(100, 10, sim.Say(map[string]any{"open": c.open(n/2 - 1), "remark": fresh}))
				}
				return costing(100, 10, sim.Say(fresh))
			}})
			run := app.Run(critique, `{}`)
			require.Equal(t, c.reason, run.Reason, run.Message)
			require.Equal(t, c.calls, app.Provider.Calls())
			if c.reason != "" {
				require.EqualValues(t, 4*110, run.Usage.WastedTokens, "the two laps that changed nothing")
			}
		})
	}
}

func TestARunKeepsItsVersionAndNewRunsFollowTheActiveOne(t *testing.T) {
	release := make(chan struct{})
	app := apptest.Start(t, apptest.Options{Model: func(sim.Request) sim.Reply {
		<-release
		return sim.Say("ok")
	}})
	ctx := context.Background()
	blue := app.Publish(solo(`output: "'blue'"`, ""))
	require.Equal(t, blue, app.Publish(solo(`output: "'blue'"`, "")))
	first := app.Begin("solo", `{}`)
	green := app.Publish(strings.Replace(solo("output: \"'green'\"\nlimits: {steps: 9}", ""), "Do the task", "Do it well", 1))
	require.NotEmpty(t, green.Warnings, "limits and a prompt changed together")
	second := app.Begin("solo", `{}`)
	_, err := app.Runs.Workflows.Activate(ctx, apptest.Admin, "solo", blue.Version, "roll back")
	require.NoError(t, err)
	third := app.Begin("solo", `{}`)
	close(release)
	for id, colour := range map[string]string{first: `"blue"`, second: `"green"`, third: `"blue"`} {
		require.JSONEq(t, colour, string(app.Await(id).Output))
	}
}

func TestAnEditOfTheRecordReachesTheAgentThatTripped(t *testing.T) {
	app := apptest.Start(t, searching(apptest.Answer(`[]`), "", func(r sim.Request) sim.Reply {
		if shown := r.Texts(chat.User); strings.Contains(shown[len(shown)-1], "try the archive") {
			return sim.Say("Found it.")
		}
		return sim.Call("search", `{}`)
	}))
	run := app.Run(strings.Replace(solo("record: {hint: {initial: none}}", "tools: [search], reads: [hint]"), "on_trip: stop", "", 1), `{}`)
	item := onlyItem(t, app, run.ID)
	_, err := app.Runs.Reviews.Decide(context.Background(), apptest.Admin, item.ID, review.Command{
		Action: kernel.Edit, Version: item.Version, Value: []byte(`{"record":{"hint":"try the archive"}}`),
	})
	require.NoError(t, err)
	require.JSONEq(t, `"Found it."`, string(app.Await(run.ID).Output))
	app.RequireReplay(run.ID)
}
