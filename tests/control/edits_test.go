package control_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestAnEditThatChangesNothingIsRefused(t *testing.T) {
	app := apptest.Start(t, shop(doubtful))
	for _, c := range []struct {
		workflow, input string
		unchanged       []string
		changed         string
	}{
		{payout, order, []string{order, `{"amount": 10.0, "order": "\u0041"}`, `{"order":"A","amount":1e1}`}, `{"order":"A","amount":10.01}`},
		{"name: gate\nsteps: [{id: ask, review: input}]", `{"id":12345678901234567890}`, nil, `{"id":12345678901234567891}`},
		{labels, records(2), []string{`{"confidence":"low","label":"other"}`}, `{"label":"kyc","confidence":"low"}`},
		{twoSteps, `{}`, []string{
			`{}`, `{"limits":{"steps":1}}`, `{"limits":{"steps":2,"deadline":"900s"}}`, `{"record":{"notes":["a"]}}`,
		}, `{"limits":{"steps":3}}`},
	} {
		inRun := review.Query{Filter: review.Filter{Run: app.Run(c.workflow, c.input).ID}}
		item := items(t, app, inRun)[0]
		for _, value := range append(c.unchanged, string(item.Value)) {
			_, err := app.Runs.Reviews.Decide(t.Context(), first, item.ID, command(item, kernel.Edit, value))
			requireProblem(t, err, problem.Invalid, "unchanged_value")
		}
		require.Equal(t, item, items(t, app, inRun)[0])

		edited := decide(t, app, item, kernel.Edit, c.changed)
		require.Equal(t, edited, decide(t, app, item, kernel.Edit, c.changed))
		_, err := app.Runs.Reviews.Decide(t.Context(), first, item.ID, command(item, kernel.Edit, string(item.Value)))
		require.Equal(t, edited, current(t, err), "one that comes too late learns who decided")
		app.Await(item.Task)
	}
	require.Equal(t, []string{`{"amount":10.01,"order":"A"}`}, argsOf(app.Tools.Calls("refund")))
}

func TestTheResultOfAnUnknownEffectMayEchoItsArguments(t *testing.T) {
	o := shop(nil)
	o.Tools["email"] = apptest.Drop
	app := apptest.Start(t, o)
	run := app.Run("name: notify\nsteps: [{id: send, tool: email, args: input}]", order)
	decide(t, app, asked(t, app, run.ID, 1)[0], kernel.Edit, order)
	require.JSONEq(t, order, string(reaches(t, app, run.ID, kernel.Succeeded, "").Output))
}

func TestATerminalShowsAllOfACallAndRefusesAnEditOfNothing(t *testing.T) {
	app := apptest.Start(t, shop(nil))
	dizgin := terminal{t: t, app: app}
	long := strings.Repeat("word ", 2000)
	args := `{"id":12345678901234567890123,"memo":"` + long + "\u2067a\u200bb\U000e0041" + `","to":"p` + "\u0430" + `ypal","total":9.10}`
	item := asked(t, app, app.Run("name: transfer\nsteps: [{id: pay, tool: wire, args: input}]", args).ID, 1)[0]

	shown := dizgin.ok("reviews", "show", item.ID)
	for _, part := range []string{"12345678901234567890123", long + `\u2067a\u200bb\udb40\udc41"`, `"total": 9.10`, "Cyrillic \u0430 U+0430"} {
		require.Contains(t, shown, part)
	}
	require.Contains(t, dizgin.refused("reviews", "edit", item.ID, "--value", strings.Replace(args, "9.10", "9.1", 1)), "changes nothing")
	dizgin.ok("reviews", "approve", item.ID)
	succeed(t, app, item.Task)
	require.Equal(t, []string{args}, argsOf(app.Tools.Calls("wire")))
}
