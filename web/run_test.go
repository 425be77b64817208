package web_test

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

// openedPage is a page with the body of every row that can be opened.
func openedPage(v visitor, path string) string {
	page := v.get(path)
	require.Equal(v.t, http.StatusOK, page.Status, path)
	html := page.HTML
	for _, match := range regexp.MustCompile(`data-load="([^"]+)"`).FindAllStringSubmatch(page.HTML, -1) {
		html += openedPage(v, strings.ReplaceAll(match[1], "&amp;", "&"))
	}
	return html
}

func TestATraceShowsPayloadsOnlyToThoseWhoMayReadThem(t *testing.T) {
	apptest.Each(t, traceWorld(nil), func(t *testing.T, app *apptest.App) {
		id := app.Run(traceApproval, `{"hidden":"needle"}`).ID
		_, err := app.Runs.Commands.Cancel(t.Context(), apptest.Admin, id, "needle")
		require.NoError(t, err)
		loop := "/runs/" + app.Run(traceLoop, "{}").ID
		operator, viewer, outsider := visitorAs(t, app, auth.Operator, ""), visitorAs(t, app, auth.Viewer, ""), visitorAs(t, app, auth.Admin, "other")

		require.Contains(t, operator.get(loop).HTML, "query: needle")
		for _, path := range []string{loop, loop + "?graph=calls", "/runs/" + id, "/runs/" + id + "?tab=input"} {
			require.Contains(t, openedPage(operator, path), "needle", path)
			require.NotContains(t, openedPage(viewer, path), "needle", path)
			require.Equal(t, http.StatusNotFound, outsider.get(path).Status, path)
		}
		require.Contains(t, openedPage(viewer, loop), "The viewer role sees figures")
		require.NotContains(t, viewer.get("/workflows/loop?tab=source").HTML, "Search for")
		require.Equal(t, http.StatusForbidden, viewer.get(loop+"/output.json").Status)
		require.Equal(t, http.StatusNotFound, outsider.get(loop+"/spans/3").Status)
		require.NotContains(t, outsider.get("/runs").HTML, id)
	})
}

func TestAGuardedRunHasTheSameTraceAndSaysWhatIsNotStored(t *testing.T) {
	app := apptest.Start(t, traceWorld(nil))
	v := visitorAs(t, app, auth.Operator, "")
	require.Contains(t, openedPage(v, "/runs/"+guardedRun(t, app.Client)), "haystack")
	private := openedPage(v, "/runs/"+guardedRun(t, app.As(auth.Runner, "private")))
	require.Contains(t, private, "Its text is not stored")
	require.NotContains(t, private, "haystack")
}

func TestALongLoopIsFoldedAndAnyStepCanBeLinkedTo(t *testing.T) {
	app := apptest.Start(t, traceWorld(nil))
	path := "/runs/" + app.Run(traceLoop+"limits: {steps: 70, repeated_action: 99, no_progress: 99}", "{}").ID
	v := visitorAs(t, app, auth.Operator, "")
	page := v.get(path).HTML
	require.Contains(t, page, "steps 3 to 69: the same calls with the same results")
	require.NotContains(t, page, `id="step-40"`)
	require.Equal(t, 70, strings.Count(openedPage(v, path), `id="step-`))
	require.Regexp(t, `(?s)data-focus.{0,400}id="step-40"`, v.get(path+"?step=40").HTML)
}

func TestResumeWithAHigherLimitThenReplay(t *testing.T) {
	app := apptest.Start(t, traceWorld(nil))
	id := app.Run(traceLoop+"limits: {steps: 1}", "{}").ID
	v, path := visitorAs(t, app, auth.Operator, ""), "/runs/"+id
	require.Contains(t, v.get(path).HTML, "New limits.steps")
	for _, value := range []string{"-2", "0", "many", "1,000", "2\ntokens: 5", `!!int "-3"`} {
		refused := v.post(path+"/resume", url.Values{"limit": {"step_limit"}, "value": {value}})
		require.Equal(t, http.StatusUnprocessableEntity, refused.Status, value)
		require.Contains(t, refused.HTML, "is no value for limits.steps")
	}
	require.Contains(t, v.post(path+"/resume", url.Values{"limit": {"step_limit"}, "value": {"2"}}).HTML, `data-flash="Resumed."`)
	require.Equal(t, 2, app.Await(id).Usage.Steps)
	require.Contains(t, v.get(path).HTML, "Resumed by operator-key")
	require.Contains(t, v.post(path+"/replay", nil).HTML, "The replay is identical")
	require.Equal(t, http.StatusConflict, v.post(path+"/cancel", nil).Status)
}

func TestDefaultLimitsAreShownAgainstTheLargestShard(t *testing.T) {
	apptest.Each(t, traceWorld(nil), func(t *testing.T, app *apptest.App) {
		id := app.Run(traceLabels, traceRecords(3)).ID
		v := visitorAs(t, app, auth.Viewer, "")
		require.Regexp(t, `Steps, largest shard.{0,100}>1</strong>\s*of 40`, v.get("/runs/"+id).HTML)
		require.Contains(t, v.get("/runs/"+id+"-2").HTML, "of the whole task")
	})
}

func TestRunFilters(t *testing.T) {
	app := apptest.Start(t, traceWorld(nil))
	stopped, waiting := app.Run(traceLoop, "{}"), app.Run(traceApproval, "{}")
	require.Equal(t, kernel.Waiting, waiting.Status)
	v := visitorAs(t, app, auth.Viewer, "")
	for query, want := range map[string][]bool{
		"": {true, true}, "since=15m": {true, true}, "to=2001-01-01": {false, false}, "tenant=other": {false, false}, "kind=guarded": {false, false},
		"status=stopped": {true, false}, "reason=repeated_action": {true, false}, "version=" + stopped.Version: {true, false},
		"waits_on=person": {false, true}, "workflow=approval": {false, true},
	} {
		html := v.get("/runs?" + query).HTML
		require.Equal(t, want, []bool{strings.Contains(html, stopped.ID), strings.Contains(html, waiting.ID)}, query)
	}
	require.Equal(t, "/runs/"+stopped.ID, v.get("/runs?name="+stopped.ID).URL)
	require.Contains(t, v.get("/runs?from=yesterday").HTML, "Write a day like")
}

func TestVersionsAreComparedAndRolledBack(t *testing.T) {
	app := apptest.Start(t, traceWorld(nil))
	first := app.Publish(traceLabels)
	app.Publish(strings.Replace(traceLabels, "Label each record.", "Guess.", 1))
	v := visitorAs(t, app, auth.Operator, "")
	changes := v.get("/workflows/labels?tab=changes").HTML
	require.Regexp(t, `data-tone="bad">- +prompt: Label each record`, changes)
	require.Regexp(t, `data-tone="good">\+ +prompt: Guess`, changes)

	form := url.Values{"version": {first.Version}}
	require.Equal(t, http.StatusForbidden, visitorAs(t, app, auth.Operator, "other").post("/workflows/labels/activate", form).Status)
	require.Contains(t, v.post("/workflows/labels/activate", form).HTML, "New runs of labels use "+first.Version)
	require.Equal(t, first.Version, app.Get(app.Begin("labels", traceRecords(1))).Version)
}

func TestARunnerIsToldWhyAnotherKeysRunShowsNoContent(t *testing.T) {
	app := apptest.Start(t, traceWorld(nil))
	run := app.Run(traceLoop, "{}").ID
	b := browserAs(t, app, auth.Principal{ID: "agent", Name: "agent", Role: auth.Runner}, "/runs/"+run+"?tab=output")
	b.WaitText("of its own runs only")
	b.Inspect("run-of-another-key")
}
