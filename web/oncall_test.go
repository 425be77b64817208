package web_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/testkit/browsertest"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestOnCallReadsFailuresFromTheirTracesStopsTheDamageAndUndoesThat(t *testing.T) {
	app := demoServer(t)
	b := browserAs(t, app, apptest.Admin, "/")
	b.WaitText("Nothing has run yet")
	b.Inspect("overview-empty")

	rollout := demoStory("bad-rollout")
	good := app.Publish(string(rollout.Replaces))
	var bad view.Run
	for n := range 5 {
		bad = app.Await(tell(t, app, rollout.Name, n).ID)
	}
	readEachFailure(t, app, b)

	b.Go(app.URL)
	b.WaitText("the guard caught 5 runs of market-watch " + bad.Version)
	b.WaitText("3 recent runs failed")
	b.WaitText("5 of 5 runs")
	b.Inspect("overview")
	b.Go(browsertest.Eval[string](b, `document.querySelector("#alerts a").href`))
	require.Contains(t, b.Text("#alerts"), "5 of 5 runs")
	b.Press("jj" + browsertest.Enter)
	b.WaitURL("/runs/" + bad.ID)
	require.Contains(t, b.Text("#reason"), "search was called with the same arguments and gave the same result at steps 1, 2 and 3")
	require.Regexp(t, `(?s)archive:2019.*results: \[\]`, b.Text("#timeline"))

	b.Click("#kill-switch")
	b.WaitText("The switch covers")
	b.Inspect("killswitch-new")
	b.Click("#set-switch")
	b.WaitText("still start on the killed version")
	begin := func() string { return app.BeginFor(rollout.Tenant, rollout.Workflow, string(rollout.Input(0))) }
	held := begin()
	apptest.Eventually(t, "the killed version's run is paused", func() bool { return app.Get(held).WaitsOn == kernel.OnSwitch })
	b.Inspect("killswitch-on")

	b.Click("#rollback-0 button")
	b.WaitText("New runs of market-watch use " + good.Version)
	require.NotContains(t, b.Text("main"), "still start on")
	require.Equal(t, kernel.Succeeded, app.Await(begin()).Status)
	require.Equal(t, kernel.OnSwitch, app.Get(held).WaitsOn)

	b.Click("[commandfor^=lift-]")
	b.Click(`dialog[open] a[href^="/runs/cancel"]`)
	b.WaitText("Cancel 1 run")
	b.PressCtrl(browsertest.Enter)
	b.WaitText("Cancelled 1 run.")
	require.Equal(t, kernel.Cancelled, app.Get(held).Status)

	b.Press("gk")
	b.WaitFor("[commandfor^=lift-]")
	// As in a browser that does not know commandfor.
	browsertest.Eval[bool](b, `addEventListener("command", (event) => event.preventDefault(), true), true`)
	b.Click("[commandfor^=lift-]")
	b.WaitFor("dialog:modal")
	b.Press("Fixed" + browsertest.Enter)
	b.WaitText("lifted · tester · Fixed")
	require.Empty(t, app.Runs.Switches.Active(apptest.Admin))
}

// readEachFailure checks what a trace says with no click: at its top, in its graph and on its timeline.
func readEachFailure(t *testing.T, app *apptest.App, b *browsertest.Browser) {
	for story, want := range map[string]struct{ reason, graph, timeline string }{
		"ping-pong":     {`repeated handoff.*researcher → writer → researcher.*step 2.*step 5`, "handoff ×2", "wasted"},
		"budget":        {`token budget.*limits.tokens is 180,000.*The prompt grew from \d+ tokens at step 1 to \d\d,\d+ at step \d\d`, "search", "page: 10"},
		"broken-schema": {`contract violation.*writer.*lacks "title".*step 3.*step 4`, "2 rejected", "Sure! Here is the briefing"},
		"refused":       {`model failed.*main/gpt-5-mini.*400.*content filter.*step 1`, "1 error", "content filter"},
		"lost-record":   {`merge mismatch.*no answer for id "13".*records 1-13`, "2 rejected", "Answer rejected"},
		"lost-reply":    {`effect unknown.*store_credit.*not known whether it happened.*Review 1 item`, "1 error", "write unknown"},
	} {
		b.Go(app.URL + "/runs/" + app.Await(tell(t, app, story, 0).ID).ID)
		require.Regexp(t, "(?s)"+want.reason, b.Text("#reason"), story)
		b.WaitFor("#agent-graph svg")
		require.Contains(t, browsertest.Eval[string](b, `document.querySelector("#agent-graph").textContent`), want.graph, story)
		require.Contains(t, b.Text("#timeline"), want.timeline, story)
		b.Screenshot("trace-" + story)
	}
}
