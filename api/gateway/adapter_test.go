package gateway_test

import (
	"fmt"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

// adapter speaks for one run.
type adapter struct {
	t   *testing.T
	app *apptest.App
	id  string
}

func openAdapter(t *testing.T, app *apptest.App, name string) adapter {
	return adapter{t, app, app.Do(http.MethodPost, "/api/v1/guarded-runs", object{"name": name}).OK().JSON("id").Str}
}

func (a adapter) post(path string, body object) apptest.Response {
	a.t.Helper()
	return a.app.Do(http.MethodPost, "/api/v1/runs/"+a.id+path, body).OK()
}

// admit asks for a call under a claim, and requires that decision, or "decision reason".
func (a adapter) admit(call object, claim, want string) apptest.Response {
	a.t.Helper()
	response := a.post("/tool-calls", with(maps.Clone(call), "claim", claim))
	got := response.JSON("decision").Str
	if reason := response.JSON("reason").Str; reason != "" {
		got += " " + reason
	}
	require.Equal(a.t, want, got, "%s", response.Body)
	return response
}

func (a adapter) settle(call object, claim, status string, result any) string {
	a.t.Helper()
	return a.post("/tool-calls/settle", object{"id": call["id"], "claim": claim, "status": status, "result": result}).JSON("decision").Str
}

func refund(id string, order int, effect string) object {
	return object{"id": id, "tool": "refund", "args": object{"order": order}, "effect": effect}
}

func TestApprovedCallIsHandedOutOnce(t *testing.T) {
	apptest.Each(t, apptest.Options{}, func(t *testing.T, app *apptest.App) {
		a, call := openAdapter(t, app, "r"), refund("c1", 7, "irreversible")
		a.admit(call, "first", "wait approval")
		stored := commits(t, app)
		a.admit(call, "rerun", "wait approval")
		require.Equal(t, stored, commits(t, app))
		app.Restart()
		require.Equal(t, a.id, openAdapter(t, app, "r").id)
		decide(t, app, a.id, "approval", "edit", object{"order": 8})

		var winner atomic.Value
		var racers sync.WaitGroup
		for i := range 10 {
			racers.Go(func() {
				claim := fmt.Sprint(i)
				if a.post("/tool-calls", with(maps.Clone(call), "claim", claim)).JSON("decision").Str == "go" {
					require.Nil(t, winner.Swap(claim), "a second claim got the call")
				}
			})
		}
		racers.Wait()
		claim := winner.Load().(string)
		app.Restart()
		require.Equal(t, `[{"order":8},true]`, a.admit(call, claim, "go").JSON("[args,edited]").Raw, "a lost answer is given again")
		a.admit(refund("another id", 7, "irreversible"), "late", "wait call_in_flight")
		waiting := later(func() apptest.Response {
			return a.post("/tool-calls?wait=1m", with(maps.Clone(call), "claim", "patient"))
		})
		for range 2 {
			require.Equal(t, "go", a.settle(call, claim, "succeeded", object{"paid": 8}))
		}
		require.Equal(t, `["result",{"paid":8}]`, waiting().JSON("[decision,result]").Raw)
		require.Equal(t, 1, app.Get(a.id).Usage.Effects)
		app.RequireReplay(a.id)
	})
}

func TestApprovalWaitsThroughSilenceButNotForEver(t *testing.T) {
	var c clock
	app := apptest.Start(t, apptest.Options{Now: c.now})
	a, call := openAdapter(t, app, "r"), refund("c1", 7, "irreversible")
	a.admit(call, "x", "wait approval")
	c.skip(t, app, 10*time.Minute)
	decide(t, app, a.id, "approval", "approve", nil)
	c.skip(t, app, 10*time.Minute)
	require.Equal(t, kernel.Ended, app.Get(a.id).Status)
	a.admit(call, "y", "go")
	a.settle(call, "y", "succeeded", "paid")

	other := refund("c2", 8, "irreversible")
	a.admit(other, "x", "wait approval")
	c.skip(t, app, 365*24*time.Hour)
	require.NoError(t, app.Runs.Reviews.Expire(t.Context(), c.now()))
	require.Contains(t, a.admit(other, "x", "stopped review_expired").JSON("message").Str, "approval of refund")
	app.RequireReplay(a.id)
}

func TestParallelApprovalsEachDecideTheirOwnCall(t *testing.T) {
	app := apptest.Start(t, apptest.Options{})
	a := openAdapter(t, app, "r")
	for order := range 3 {
		a.admit(refund(fmt.Sprint(order), order, "irreversible"), "x", "wait approval")
	}
	for _, item := range app.Do(http.MethodGet, "/api/v1/reviews?run="+a.id, nil).JSON("items").Array() {
		action := []string{"reject", "approve", "retry"}[item.Get("value.order").Int()]
		app.Do(http.MethodPost, "/api/v1/reviews/"+item.Get("id").Str+"/"+action, object{"version": item.Get("version").Int()}).OK()
	}
	for order, want := range []string{"refused rejected", "go", "refused reconsider"} {
		a.admit(refund(fmt.Sprint(order), order, "irreversible"), "y", want)
	}
	app.RequireReplay(a.id)
}

func TestWriteOfUnknownOutcomeGoesToAPerson(t *testing.T) {
	var c clock
	apptest.Each(t, apptest.Options{Now: c.now}, func(t *testing.T, app *apptest.App) {
		a := openAdapter(t, app, "r")
		for order, verdict := range [][2]string{{"approve", "result"}, {"reject", "refused rejected"}, {"retry", "go"}} {
			call := refund(verdict[0], order, "write")
			key := a.admit(call, "first", "go").JSON("idempotency_key").Str
			if order == 0 {
				c.skip(t, app, 11*time.Minute) // the program died
			} else {
				require.Equal(t, "wait", a.settle(call, "first", "unknown", nil))
			}
			a.admit(call, "second", "wait effect_unknown")
			decide(t, app, a.id, "effect", verdict[0], nil)
			if again := a.admit(call, "third", verdict[1]); verdict[1] == "go" {
				require.Equal(t, key, again.JSON("idempotency_key").Str)
				a.settle(call, "third", "succeeded", "paid")
			}
		}

		slow := refund("slow", 9, "write")
		a.admit(slow, "first", "go")
		a.post("/finish", object{"status": "failed"})
		c.skip(t, app, 11*time.Minute)
		items := func() string {
			return app.Do(http.MethodGet, "/api/v1/reviews?run="+a.id, nil).JSON("items.#.kind").Raw
		}
		require.Equal(t, `["effect"]`, items(), "it outlives its run")
		a.settle(slow, "first", "succeeded", "late")
		require.Equal(t, `[]`, items())
		require.Equal(t, "late", a.admit(slow, "second", "result").JSON("result").Str)
		app.RequireReplay(a.id)
	})
}

func TestWritesAreNotRepeatedButReadsAndFailuresAre(t *testing.T) {
	apptest.Each(t, apptest.Options{}, func(t *testing.T, app *apptest.App) {
		a := openAdapter(t, app, "r")
		read, failing := object{"id": "1", "tool": "search", "effect": "read"}, refund("2", 0, "write")
		for _, claim := range []string{"a", "b"} {
			a.admit(read, claim, "go")
			a.settle(read, claim, "succeeded", "found")
			a.admit(failing, claim, "go")
			a.settle(failing, claim, "failed", nil)
		}
		for order := 1; order <= 70; order++ {
			a.admit(refund("call_0", order, "write"), fmt.Sprint(order), "go")
			a.settle(object{"id": "call_0"}, fmt.Sprint(order), "succeeded", order)
		}
		require.EqualValues(t, 1, a.admit(refund("call_0", 1, "write"), "rerun", "result").JSON("result").Int())
		require.Contains(t, a.admit(refund("new id", 70, "write"), "x", "result").JSON("result.note").Str, "not repeated")
		a.admit(with(refund("on purpose", 70, "write"), "repeatable", true), "x", "go")
		app.RequireReplay(a.id)
	})
}

func TestAnAdapterIsToldWhenAnotherCallMadeItsWrite(t *testing.T) {
	a := openAdapter(t, apptest.Start(t, apptest.Options{}), "r")
	first, second := refund("first", 7, "write"), refund("second", 7, "write")
	a.admit(first, "x", "go")
	a.settle(first, "x", "succeeded", object{"note": "This call was already made, says the tool.", "result": 1})
	require.False(t, a.admit(first, "again", "result").JSON("already_made").Bool())
	for _, claim := range []string{"y", "again"} {
		require.True(t, a.admit(second, claim, "result").JSON("already_made").Bool())
	}
}

func TestBusinessKeyHoldsAcrossRuns(t *testing.T) {
	apptest.Each(t, apptest.Options{}, func(t *testing.T, app *apptest.App) {
		first, second := openAdapter(t, app, "first"), openAdapter(t, app, "second")
		call := with(refund("c", 7, "write"), "key", "order-7")
		first.admit(call, "x", "go")
		second.admit(call, "y", "wait business_key_in_use")
		first.settle(call, "x", "succeeded", "paid")
		require.Equal(t, "paid", second.admit(call, "y", "result").JSON("result.result").Str)
		second.admit(with(refund("d", 8, "write"), "key", "order-7"), "z", "wait business_key_conflict")
		app.RequireReplay(second.id)
	})
}

func TestStricterConfigWinsOverAnAdapter(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Config: `
tools:
  refund:
    url: $TOOLS/refund
    effect: irreversible
    key: args.order
    idempotent: true
    cost_usd: 0.25
    input: {type: object, required: [order]}`})
	a, call := openAdapter(t, app, "r"), refund("c", 7, "read")
	a.admit(object{"id": "bad", "tool": "refund"}, "x", "refused invalid_arguments")
	a.admit(call, "x", "wait approval")
	decide(t, app, a.id, "approval", "approve", nil)

	lift := setSwitch(app, "pause", "tool", "refund")
	a.admit(call, "x", "wait kill_switch")
	lift()
	require.Equal(t, "default:refund:7", a.admit(call, "x", "go").JSON("idempotency_key").Str)
	require.Equal(t, "wait", a.settle(call, "x", "unknown", nil))
	require.Empty(t, app.Tools.Calls("refund"), "Dizgin never calls a program's tool")
	require.EqualValues(t, 250_000, app.Get(a.id).Usage.Cost)

	setSwitch(app, "stop", "tool", "search")
	a.admit(object{"id": "s", "tool": "search", "effect": "read"}, "x", "stopped kill_switch")
	app.RequireReplay(a.id)
}

func TestCallThatAnAdapterReportedIsTracedOnceAndJudgedAsDeclared(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: sim.Turns(sim.Call("job_status", "{}"))})
	a := openAdapter(t, app, "r")
	p := newProgram(chatAPI, app.Client, "Wait for the job.", runHeader, "r")
	p.tool = func(n int) string {
		call := object{"id": fmt.Sprint(n), "tool": "Job Status", "effect": "read", "poll": true}
		a.admit(call, "x", "go")
		a.settle(call, "x", "succeeded", "pending")
		return "pending"
	}
	for range 10 {
		response, _ := p.step()
		response.OK()
	}
	require.Len(t, app.Events(a.id, kernel.ToolCalled), 10)
	require.Equal(t, 10, app.Get(a.id).Usage.ToolCalls)
}

func TestProjectionTripsHoweverFreshTheTalk(t *testing.T) {
	var turn atomic.Int64
	model := func(sim.Request) sim.Reply { return sim.Say(fmt.Sprintf("idea%d point%[1]d angle%[1]d", turn.Add(1))) }
	apptest.Each(t, apptest.Options{Model: model}, func(t *testing.T, app *apptest.App) {
		a := openAdapter(t, app, "r")
		p := newProgram(chatAPI, app.Client, "Discuss.", runHeader, "r")
		for lap, open := range [][]string{{"a"}, {"a", "b"}, {"b", "a"}, {"a"}} {
			p.finish().OK()
			p.items = append(p.items, user(page(lap)))
			a.post("/progress", object{"value": open})
		}
		requireRefused(t, p.finish(), "no_progress")
		require.Len(t, app.Events(a.id, kernel.Wasted)[0].Calls, 2)
		app.RequireReplay(a.id)
	})
}

func TestOutcomeIsRecordedButNeverHidesAStop(t *testing.T) {
	options := apptest.Options{Model: searchesForever, Config: "gateway: {on_trip: review}\n" + twoTenants}
	apptest.Each(t, options, func(t *testing.T, app *apptest.App) {
		done := openAdapter(t, app, "done")
		for range 2 {
			require.Equal(t, "succeeded", done.post("/finish", object{"status": "succeeded", "output": object{"fee": 3}}).JSON("status").Str)
		}
		require.JSONEq(t, `{"fee":3}`, string(app.Get(done.id).Output))
		require.Len(t, app.Events(done.id, kernel.RunEnded), 1)

		looped := openAdapter(t, app, "looped")
		newProgram(chatAPI, app.Client, "Find it.", runHeader, "looped").finish()
		require.Equal(t, `["stopped","repeated_action"]`, looped.post("/finish", object{"status": "succeeded"}).JSON("[status,reason]").Raw)
		require.Equal(t, "[]", app.Do(http.MethodGet, "/api/v1/reviews", nil).JSON("items").Raw)
		app.RequireReplay(looped.id)

		for client, status := range map[apptest.Client]int{app.As(auth.Runner, "rival"): 404, app.As(auth.Reviewer, ""): 403} {
			require.Equal(t, status, client.Do(http.MethodPost, "/api/v1/runs/"+done.id+"/finish", object{"status": "failed"}).Status)
		}
	})
}

func TestAProgramThatListsItsEarlierWritesInEachTurnMakesEachOnce(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: pages(9)})
	a, p := openAdapter(t, app, "r"), newProgram(chatAPI, app.Client, "Refund them.", runHeader, "r")
	for turn := range 3 {
		p.step()
		for order := range turn {
			a.admit(refund(fmt.Sprint(turn, order), order, "write"), "x", "result")
		}
		call := refund(fmt.Sprint(turn), turn, "write")
		a.admit(call, "x", "go")
		a.settle(call, "x", "succeeded", "paid")
	}
	app.RequireReplay(a.id)
}

func TestAnUnknownWriteThatNoProgramSendsAgainGoesBackToAPerson(t *testing.T) {
	var c clock
	app := apptest.Start(t, apptest.Options{Now: c.now})
	a, call := openAdapter(t, app, "r"), refund("c", 7, "write")
	a.admit(call, "x", "go")
	a.settle(call, "x", "unknown", nil)
	decide(t, app, a.id, "effect", "retry", nil)
	c.skip(t, app, 6*time.Minute)
	require.Equal(t, kernel.Ended, app.Get(a.id).Status)
	decide(t, app, a.id, "effect", "approve", nil)
	app.RequireReplay(a.id)
}

func TestAnEditMayNotMoveACallAwayFromItsProgramsBusinessKey(t *testing.T) {
	app := apptest.Start(t, apptest.Options{})
	a := openAdapter(t, app, "r")
	call := object{"id": "c1", "tool": "refund", "args": object{"order": 7, "eur": 500}, "effect": "irreversible", "key": "order-7"}
	a.admit(call, "x", "wait approval")
	item := app.Do(http.MethodGet, "/api/v1/reviews", nil).JSON("items.0")
	moved := app.Do(http.MethodPost, "/api/v1/reviews/"+item.Get("id").Str+"/edit", object{"version": 1, "value": object{"order": 8, "eur": 500}})
	require.Equal(t, http.StatusUnprocessableEntity, moved.Status)
	require.Contains(t, string(moved.Body), "business key")
	decide(t, app, a.id, "approval", "edit", object{"order": 7, "eur": 50})
	require.JSONEq(t, `{"order":7,"eur":50}`, a.admit(call, "y", "go").JSON("args").Raw)
}
