package web_test

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/browsertest"
	"github.com/dizgin/dizgin/internal/sim"
	"github.com/dizgin/dizgin/killswitch"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestABadRolloutIsKilledInTwoClicksAndRolledBack(t *testing.T) {
	app := demoServer(t)
	b := browserAs(t, app, apptest.Admin, "/")
	b.WaitText("Nothing has run yet")
	b.Inspect("overview-empty")

	good := tell(t, app, "briefing", 0)
	app.Await(tell(t, app, "lost-reply", 0).ID)
	var bad runs.Run
	for n := range 5 {
		bad = app.Await(tell(t, app, "bad-rollout", n).ID)
	}
	b.WaitText("the guard caught 5 runs of research " + bad.Version)
	b.WaitFor("#alerts")
	b.Inspect("overview")
	b.Click("[id^=trips-] [data-row-link]")
	b.WaitURL("/runs/" + bad.ID)

	b.Click("#kill-version")
	b.WaitText("The switch covers")
	b.Inspect("killswitch-new")
	b.Click("#set-switch")
	b.WaitText("still start on the killed version")

	story := demoStory("briefing")
	held := app.BeginFor(story.Tenant, story.Workflow, string(story.Input(1)))
	apptest.Eventually(t, "the killed version's run is paused", func() bool { return app.Get(held).WaitsOn == kernel.OnSwitch })
	other, err := app.Runs.Start(t.Context(), apptest.Admin, runs.StartRequest{Workflow: story.Workflow, Version: good.Version, Input: story.Input(2)})
	require.NoError(t, err)
	b.Inspect("killswitch-on")

	b.Click("#rollback-0 button")
	b.WaitText("New runs of research use " + good.Version)
	require.NotContains(t, b.Text("main"), "still start on")
	for _, id := range []string{good.ID, other.ID, app.BeginFor(story.Tenant, story.Workflow, string(story.Input(3)))} {
		require.Equal(t, kernel.Succeeded, app.Await(id).Status)
		for _, e := range app.Events(id) {
			require.NotEqual(t, kernel.ReasonKillSwitch, e.Reason)
		}
	}
	require.Equal(t, kernel.OnSwitch, app.Get(held).WaitsOn)

	b.Click("[commandfor^=lift-]")
	b.Press("Fixed" + browsertest.Enter)
	b.WaitText("lifted · tester · Fixed")
	require.Equal(t, bad.Reason, app.Await(held).Reason)
}

func TestARefusedSwitchKeepsItsFormAndABlankOneStopsNothing(t *testing.T) {
	app := apptest.Start(t, apptest.Options{})
	v := visitorAs(t, app, auth.Operator, "")
	refused := v.post("/killswitches", url.Values{"action": {"stop"}, "reason": {"typed with care"}})
	require.Contains(t, refused.HTML, "Name a model, a tool, a workflow or a tenant")
	require.Contains(t, refused.HTML, `value="typed with care"`)
	require.Contains(t, v.get("/killswitches/preview?tool=refnud").HTML, "The config has no tool refnud")
	require.Contains(t, v.get("/killswitches?tenant=misspelt").HTML, `<option value="misspelt" selected>`)
	switches, err := app.Runs.Switches.List(t.Context(), apptest.Admin, killswitch.Filter{Status: "all"})
	require.NoError(t, err)
	require.Empty(t, switches.Items)
}

func TestAKeyIsShownOnceAndRevoked(t *testing.T) {
	app := demoServer(t)
	b := browserAs(t, app, apptest.Admin, "/settings")
	b.WaitText("No keys yet")
	b.Press("n")
	b.Press(markup[:28] + browsertest.Enter)
	key := app.Client
	key.Key = regexp.MustCompile(`\S+`).FindString(b.Text("#new-secret pre"))
	key.Do(http.MethodGet, "/api/v1/runs", nil).OK()
	b.Inspect("settings")

	b.Go(app.URL + "/settings")
	b.WaitText(markup[:28])
	require.NotContains(t, browsertest.Eval[string](b, `document.documentElement.outerHTML`), key.Key)
	b.Click("[commandfor^=revoke-]")
	b.Click("dialog[open] .danger")
	b.WaitText("Revoked")
	require.Equal(t, http.StatusUnauthorized, key.Do(http.MethodGet, "/api/v1/runs", nil).Status)
}

func TestTheOverviewFindsTheCostlyRunBehindManyQuietOnes(t *testing.T) {
	apptest.Each(t, apptest.Options{Config: "tenants: {acme: {}, globex: {}}", Model: sim.Turns(sim.Say("Done."))}, func(t *testing.T, app *apptest.App) {
		ask := func(key apptest.Client, text string) {
			key.Do(http.MethodPost, "/gateway/main/v1/chat/completions", map[string]any{
				"model": "m", "max_tokens": 10, "messages": []map[string]string{{"role": "user", "content": text}},
			}).OK()
		}
		ask(app.As(auth.Runner, "acme"), strings.Repeat("A long prompt. ", 4000))
		globex := app.As(auth.Runner, "globex")
		for range 40 {
			ask(globex, "Hello.")
		}
		app.Publish("name: ask\nsteps: [{id: ask, review: input}]")
		app.Await(app.BeginFor("acme", "ask", `{}`))

		all, err := app.Runs.Overview(t.Context(), apptest.Admin)
		require.NoError(t, err)
		require.Equal(t, runs.Tally{Count: 41}, all.Running)
		require.Equal(t, "acme", all.Burning[0].Tenant)
		require.Greater(t, all.Burning[0].Burn, all.Burning[1].Burn)
		require.Equal(t, []runs.Wait{{On: kernel.OnPerson, Reason: kernel.ReasonReview, Count: 1, Since: all.Waiting[0].Since}}, all.Waiting)

		own, err := app.Runs.Overview(t.Context(), auth.Principal{Role: auth.Viewer, Tenant: "globex"})
		require.NoError(t, err)
		require.Equal(t, runs.Tally{Count: 40}, own.Running)
		require.Empty(t, own.Waiting)
		require.NotEmpty(t, own.Burning)
		for _, run := range own.Burning {
			require.Equal(t, "globex", run.Tenant)
		}
	})
}
