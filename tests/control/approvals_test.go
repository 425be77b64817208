package control_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/audit"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestApprovingAfterARestartDoesNotRepeatAFinishedSibling(t *testing.T) {
	model := sim.Turns(sim.Call("email", `{"to":"customer"}`).And("refund", order), sim.Say("Settled."))
	apptest.Each(t, shop(model), func(t *testing.T, app *apptest.App) {
		run := app.Run(clerk, `{}`)
		require.Len(t, app.Tools.Calls("email"), 1)
		require.Empty(t, app.Tools.Calls("refund"))

		app.Restart()
		decide(t, app, asked(t, app, run.ID, 1)[0], kernel.Approve, "")
		reaches(t, app, run.ID, kernel.Succeeded, "")
		require.Len(t, app.Tools.Calls("email"), 1)
		require.Len(t, app.Tools.Calls("refund"), 1)
		app.RequireReplay(run.ID)
	})
}

func TestEachAnswerReachesOnlyItsOwnCall(t *testing.T) {
	model := func(r sim.Request) sim.Reply {
		if r.Turn() > 0 {
			return sim.Say(r.Results())
		}
		return sim.Call("refund", order).And("refund", `{"order":"B","amount":20}`).And("refund", `{"order":"C","amount":30}`)
	}
	apptest.Each(t, shop(model), func(t *testing.T, app *apptest.App) {
		run := app.Run(clerk, `{}`)
		open := asked(t, app, run.ID, 3)
		decide(t, app, open[2], kernel.Edit, `{"order":"C","amount":3}`)
		decide(t, app, open[0], kernel.Reject, "")
		require.Equal(t, open[1].Version, asked(t, app, run.ID, 1)[0].Version, "deciding its siblings made an item stale")
		decide(t, app, open[1], kernel.Approve, "")

		told := gjson.Parse(gjson.ParseBytes(reaches(t, app, run.ID, kernel.Succeeded, "").Output).String()).Array()
		require.ElementsMatch(t, []string{`{"amount":20,"order":"B"}`, `{"amount":3,"order":"C"}`}, argsOf(app.Tools.Calls("refund")))
		require.Contains(t, told[0].String(), "A person refused this call")
		require.Contains(t, told[1].String(), `"ok":true`)
		require.Contains(t, told[2].String(), `"ok":true`)
		app.RequireReplay(run.ID)
	})
}

func TestASpentAnswerDoesNotSettleTheNextGate(t *testing.T) {
	const gates = `
name: gates
steps: [{id: one, review: input}, {id: two, review: input}]
`
	apptest.Each(t, shop(nil), func(t *testing.T, app *apptest.App) {
		run := app.Run(gates, order)
		one := asked(t, app, run.ID, 1)[0]
		result := decide(t, app, one, kernel.Approve, "")
		require.Equal(t, result, decide(t, app, one, kernel.Approve, ""))
		app.Restart()
		require.Equal(t, result, decide(t, app, one, kernel.Approve, ""))

		require.Equal(t, "two", asked(t, app, run.ID, 1)[0].Step)
		require.Equal(t, kernel.Waiting, app.Get(run.ID).Status)
		require.Len(t, audited(t, app, audit.Filter{Action: "review"}), 1)

		_, err := app.Runs.Reviews.Decide(t.Context(), second, one.ID, command(one, kernel.Approve, ""))
		requireProblem(t, err, problem.Conflict, "stale_review")
	})
}

func TestAnOpenItemKeepsItsDeadlinesThroughARestart(t *testing.T) {
	apptest.Each(t, shop(nil), func(t *testing.T, app *apptest.App) {
		run := app.Run(payout, order)
		before := asked(t, app, run.ID, 1)[0]
		require.Equal(t, time.Hour, before.DueAt.Sub(before.OpenedAt))
		require.Equal(t, 24*time.Hour, before.ExpiresAt.Sub(before.OpenedAt))

		app.Configure(shopConfig + "review: {high: {sla: 1s, max_wait: 1s}}")
		app.Restart()
		require.NoError(t, app.Runs.Reviews.Expire(t.Context(), before.ExpiresAt.Add(-time.Millisecond)))
		require.Equal(t, before, asked(t, app, run.ID, 1)[0])

		// The node's own sweep expires an item that opened under the new policy.
		later := app.Begin("payout", order)
		reaches(t, app, later, kernel.Stopped, kernel.ReasonReviewExpired)
		require.NoError(t, app.Runs.Reviews.Expire(t.Context(), before.ExpiresAt))
		reaches(t, app, run.ID, kernel.Stopped, kernel.ReasonReviewExpired)
		require.Empty(t, app.Tools.Calls("refund"))
		require.Len(t, audited(t, app, audit.Filter{Action: "review.expire"}), 2)
	})
}

func TestAnApprovalPastTheMaximumWaitLosesEvenBeforeTheSweep(t *testing.T) {
	var ahead atomic.Int64
	o := shop(nil)
	o.Now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	app := apptest.Start(t, o)
	item := asked(t, app, app.Run(payout, order).ID, 1)[0]
	ahead.Store(int64(25 * time.Hour))
	_, err := app.Runs.Reviews.Decide(t.Context(), first, item.ID, command(item, kernel.Approve, ""))
	require.Equal(t, review.Expired, current(t, err).Status)
	require.Empty(t, app.Tools.Calls("refund"))
}

func TestAnEditCannotDodgeTheToolsChecks(t *testing.T) {
	apptest.Each(t, shop(nil), func(t *testing.T, app *apptest.App) {
		run := app.Run(payout, order)
		item := asked(t, app, run.ID, 1)[0]
		require.EqualValues(t, 500, gjson.GetBytes(item.Schema, "properties.amount.maximum").Int())
		for _, c := range []review.Command{
			command(item, kernel.Edit, `{"order":"A","amount":5000}`),
			command(item, kernel.Edit, `{"tool":"wire","args":{"order":"A","amount":10}}`),
			command(item, kernel.Edit, `{"order":"A","amount":5000,"amount":10}`),
			command(item, kernel.Edit, `{"order":`),
			command(item, kernel.Edit, ""),
			command(item, kernel.Approve, `{"order":"A","amount":1}`),
		} {
			_, err := app.Runs.Reviews.Decide(t.Context(), first, item.ID, c)
			requireProblem(t, err, problem.Invalid, "invalid_value")
		}
		for _, action := range []kernel.Action{kernel.Expire, kernel.Retry, "pay"} {
			_, err := app.Runs.Reviews.Decide(t.Context(), first, item.ID, command(item, action, ""))
			requireProblem(t, err, problem.Invalid, "invalid_action")
		}
		require.Equal(t, item, asked(t, app, run.ID, 1)[0])

		edited := decide(t, app, item, kernel.Edit, `{"order":"A","amount":7}`)
		require.Equal(t, edited, decide(t, app, item, kernel.Edit, `{ "amount": 7, "order": "A" }`))
		for _, c := range []review.Command{command(item, kernel.Approve, ""), command(item, kernel.Edit, `{"order":"A","amount":8}`)} {
			_, err := app.Runs.Reviews.Decide(t.Context(), first, item.ID, c)
			require.Equal(t, edited, current(t, err))
		}
		reaches(t, app, run.ID, kernel.Succeeded, "")
		require.Equal(t, []string{`{"amount":7,"order":"A"}`}, argsOf(app.Tools.Calls("refund")))
		require.Empty(t, app.Tools.Calls("wire"))

		entries := audited(t, app, audit.Filter{Action: "review"})
		require.Len(t, entries, 1)
		require.Equal(t, []any{first, "review.edit", item.ID, "checked"}, []any{entries[0].By, entries[0].Action, entries[0].Subject, entries[0].Reason})
		require.JSONEq(t, order, gjson.GetBytes(entries[0].Before, "value").Raw)
		require.JSONEq(t, `{"order":"A","amount":7}`, gjson.GetBytes(entries[0].After, "value").Raw)
		require.Equal(t, "24h", gjson.GetBytes(entries[0].Policy, "max_wait").String())
	})
}

func TestOnlyAReviewerOfThatTenantDecidesAndAViewerSeesNoPayload(t *testing.T) {
	apptest.Each(t, shop(nil), func(t *testing.T, app *apptest.App) {
		app.Publish(payout)
		item := asked(t, app, app.BeginFor("acme", "payout", order), 1)[0]
		approve := command(item, kernel.Approve, "")
		for _, role := range []auth.Role{auth.Runner, auth.Viewer} {
			who := auth.Principal{ID: "k", Role: role}
			_, err := app.Runs.Reviews.Decide(t.Context(), who, item.ID, approve)
			requireProblem(t, err, problem.Forbidden, "forbidden")
			_, err = app.Runs.Reviews.Claim(t.Context(), who, item.ID)
			requireProblem(t, err, problem.Forbidden, "forbidden")
			_, err = app.Runs.Reviews.DecideAll(t.Context(), who, review.Bulk{Filter: review.Filter{Cause: item.Cause}, Action: kernel.Approve})
			requireProblem(t, err, problem.Forbidden, "forbidden")
		}
		outsider := auth.Principal{ID: "k", Role: auth.Admin, Tenant: "globex"}
		_, err := app.Runs.Reviews.Decide(t.Context(), outsider, item.ID, approve)
		requireProblem(t, err, problem.NotFound, "review_not_found")
		page, err := app.Runs.Reviews.List(t.Context(), outsider, review.Query{Filter: review.Filter{Run: item.Task}})
		require.NoError(t, err)
		require.Empty(t, page.Items)
		next, err := app.Runs.Reviews.Next(t.Context(), outsider, review.Next{})
		require.NoError(t, err)
		require.Nil(t, next)

		_, err = app.Runs.Reviews.DecideAll(t.Context(), first, review.Bulk{Filter: review.Filter{Cause: item.Cause}, Action: kernel.Approve})
		requireProblem(t, err, problem.Invalid, "high_risk")
		require.Empty(t, app.Tools.Calls("refund"))

		decide(t, app, item, kernel.Edit, `{"order":"A","amount":7}`)
		seen, err := app.Runs.Reviews.Get(t.Context(), auth.Principal{ID: "k", Role: auth.Viewer}, item.ID)
		require.NoError(t, err)
		require.Zero(t, seen.Content)
		require.Equal(t, review.Outcome{At: seen.Outcome.At, By: first.Name, Label: "Call refund with my arguments"}, *seen.Outcome)
	})
}

func TestAnUnknownEffectOutlastsTheQuotaTheClockAndItsRun(t *testing.T) {
	o := shop(nil)
	o.Config += "review: {high: {quota: 1}}"
	o.Tools["email"] = apptest.Drop
	apptest.Each(t, o, func(t *testing.T, app *apptest.App) {
		filler := app.Run(payout, order)
		require.Equal(t, kernel.ReasonQueueFull, app.Await(app.Begin("payout", order)).Reason)

		run := app.Run("name: notify\nsteps: [{id: send, tool: email, args: input}]", `{"to":"customer"}`)
		item := asked(t, app, run.ID, 1)[0]
		require.Equal(t, kernel.EffectItem, item.Kind)
		require.Equal(t, app.Tools.Calls("email")[0].Header.Get("Idempotency-Key"), item.Subject)

		require.NoError(t, app.Runs.Reviews.Expire(t.Context(), time.Now().AddDate(10, 0, 0)))
		reaches(t, app, filler.ID, kernel.Stopped, kernel.ReasonReviewExpired)
		require.Equal(t, kernel.ReasonApproval, app.Await(app.Begin("payout", order)).Reason, "the effect took up the quota")
		_, err := app.Runs.Commands.Cancel(t.Context(), admin, run.ID, "")
		require.NoError(t, err)
		require.Equal(t, item, asked(t, app, run.ID, 1)[0])

		require.Equal(t, "It went through", decide(t, app, item, kernel.Approve, "").Outcome.Label)
		require.Len(t, app.Tools.Calls("email"), 1)
	})
}

func TestABreakerItemStatesItsExtensionAndTakesNewLimits(t *testing.T) {
	echo := func(r sim.Request) sim.Reply { return sim.Say(r.Texts(chat.User)) }
	apptest.Each(t, shop(echo), func(t *testing.T, app *apptest.App) {
		run := app.Run(strings.Replace(twoSteps, "writer}]", "writer}, {id: sign, agent: writer}]", 1), `{}`)
		item := asked(t, app, run.ID, 1)[0]
		require.Equal(t, review.Option{Action: kernel.Approve, Label: "Go on with 2 steps"}, item.Options[0])
		require.Equal(t, `[2,"15m",["a"]]`, gjson.GetBytes(item.Value, "[limits.steps,limits.deadline,record.notes]").Raw)
		require.NotEmpty(t, item.Evidence)
		for _, bad := range []string{
			`{"limits":{"steps":-1}}`, `{"limits":{"step":9}}`, `{"limits":{"deadline":"soon"}}`, `{"limits":{"deadline":"-5m"}}`,
			`{"limits":{"cost_usd":1e30}}`, `{"record":{"other":1}}`, `{"steps":9}`, `[]`,
		} {
			_, err := app.Runs.Reviews.Decide(t.Context(), first, item.ID, command(item, kernel.Edit, bad))
			requireProblem(t, err, problem.Invalid, "invalid_value")
		}
		const edit = `{"limits":{"steps":9,"deadline":"20m"},"record":{"notes":["from a person"]}}`
		require.JSONEq(t, edit, string(decide(t, app, item, kernel.Edit, edit).Outcome.Value))
		run = reaches(t, app, run.ID, kernel.Succeeded, "")
		require.Equal(t, []any{9, 20 * time.Minute}, []any{run.Limits.Steps, run.Limits.Deadline})
		require.Contains(t, string(run.Output), "from a person")
		app.RequireReplay(run.ID)

		// The form, sent back with only its record changed, keeps the extension.
		again := app.Run(twoSteps, `{}`).ID
		item = asked(t, app, again, 1)[0]
		decide(t, app, item, kernel.Edit, strings.Replace(string(item.Value), `["a"]`, `["b"]`, 1))
		require.Equal(t, 2, reaches(t, app, again, kernel.Succeeded, "").Limits.Steps)
	})
}

func TestAnItemOfATenantThatKeepsOnlyDigestsCanBeReadAndDecided(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Config: "tenants: {default: {payloads: digests}}\ngateway: {on_trip: review, limits: {steps: 1}}"})
	call := func(text string) apptest.Response {
		return app.Do("POST", "/gateway/main/v1/chat/completions", `{"model": "m", "messages": [{"role": "user", "content": "`+text+`"}]}`, "X-Dizgin-Run", "job")
	}
	run := call("One.").OK().Header.Get("X-Dizgin-Run-Id")
	_, err := app.Runs.Adapters.Project(t.Context(), admin, run, []byte(`["private text"]`))
	require.NoError(t, err)
	require.Equal(t, "step_limit", call("Two.").Header.Get("X-Dizgin-Reason"))

	item := asked(t, app, run, 1)[0]
	require.Empty(t, item.Projection)
	decide(t, app, item, kernel.Edit, `{"limits": {"steps": 5}}`)
	call("Two.").OK()
}
