package web_test

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/cmd/dizgin/demo"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/internal/testkit/browsertest"
	"github.com/dizgin/dizgin/runs/analyze"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/query"
	"github.com/dizgin/dizgin/runs/view"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestManagerExplainsLastMonthAndExportsIt(t *testing.T) {
	// A fixed date makes the history the same each time. It lies far ahead because a browser drops a session from the past.
	shift := time.Until(time.Date(2083, time.March, 2, 12, 0, 0, 0, time.UTC))
	app := demoServerAt(t, func() time.Time { return time.Now().Add(shift) })
	viewer := visitorAs(t, app, auth.Viewer, "")
	for path, empty := range map[string]string{"/costs": "Nothing was spent", "/costs/versions": "No second version", "/compare": "Make one", "/limits": "No run to try"} {
		require.Contains(t, viewer.get(path).HTML, empty)
	}
	require.NoError(t, demo.History(t.Context(), app.Parts))

	b := browserAs(t, app, auth.Principal{ID: "manager", Name: "manager", Role: auth.Viewer}, "/costs")
	b.Click(`[aria-label=Range] a:last-child`)
	b.WaitText("in February 2083")
	b.Click(`#breakdown a[href*="by=tenant"]`)
	b.WaitFor(`[aria-label="Costs by tenant"]`)
	require.Regexp(t, `Spend was \$[\d.]+ higher than in January, with research adding the most`, b.Text(".answer"))
	require.Regexp(t, `(?s)A new version of research costs more.*roll back to.*shard_by: customer`, b.Text("#findings"))
	requireChartsDraw(t, b)
	b.Inspect("costs")

	export := viewer.get(browsertest.Eval[string](b, `document.querySelector("#breakdown a[href^='/costs/export']").href`))
	require.Contains(t, export.Header.Get("Content-Disposition"), "costs-2083-02-01-2083-02-28.csv")
	rows, err := csv.NewReader(strings.NewReader(export.HTML)).ReadAll()
	require.NoError(t, err)
	require.Len(t, rows, 4)
	for _, row := range rows[1:] {
		link := `#breakdown a[href^="/runs"][href*="tenant=` + row[0] + `"]`
		tasks, spent := runsBehind(t, app, viewer, browsertest.Eval[string](b, "document.querySelector(`"+link+"`).href"))
		require.Equal(t, []string{fmt.Sprint(tasks), fmt.Sprint(int64(spent))}, []string{row[1], row[slices.Index(rows[0], "cost_micros")]}, row[0])
		require.Regexp(t, fmt.Sprintf(`%s\s+%s\s+(up|down) [<\d.]+%%\s+%d\s`, row[0], regexp.QuoteMeta(spent.String()), tasks), b.Text("#breakdown tbody"))
	}
	require.NotContains(t, viewer.get("/costs?model=main/gpt-5").HTML, `href="/runs?`, "no list has just the calls to one model")

	b.Click(`a[href^="/costs/versions?a="]`)
	require.Regexp(t, `main/gpt-5\s+\$0.00\s+\$0.00\d+\s+new`, b.Text(`[aria-label="Cost per task by model"]`))
	require.NotContains(t, b.Text("main"), "What changed", "a viewer sees no prompts")
	require.Regexp(t, `data-tone="good">\+ +model: main/gpt-5\n`, visitorAs(t, app, auth.Operator, "").get(browsertest.Eval[string](b, "location.href")).HTML)
	b.Inspect("cost-versions")

	tryLimits(t, app, b, viewer)
	compareTwoWorkflows(t, app, b)
}

// requireChartsDraw looks for each series' colour on its canvas.
func requireChartsDraw(t *testing.T, b *browsertest.Browser) {
	b.Wait(`document.querySelectorAll(".plot canvas").length === 2`)
	require.Equal(t, 4, browsertest.Eval[int](b, `document.querySelectorAll(".legend .swatch").length`))
	b.Wait(`[...document.querySelectorAll(".legend .swatch")].every(swatch => {
		const canvas = swatch.closest(".chart").querySelector("canvas");
		const colour = getComputedStyle(swatch, "::before").backgroundColor.match(/\d+/g).map(Number);
		const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
		return data.some((_, at) => at % 4 === 0 && colour.every((part, i) => data[at + i] === part));
	})`)
}

// runsBehind pages through a list of runs, and adds up what they cost.
func runsBehind(t *testing.T, app *apptest.App, v visitor, address string) (tasks int, spent money.Micros) {
	for after := ""; ; {
		rows := regexp.MustCompile(`<tr data-row id="run-(\w+)"`).FindAllStringSubmatch(v.get(address+"&after="+after).HTML, -1)
		if len(rows) == 0 {
			return tasks, spent
		}
		for _, row := range rows {
			run, err := app.Runs.Reader.Summary(t.Context(), apptest.Admin, row[1])
			require.NoError(t, err)
			tasks, spent, after = tasks+1, spent+run.Usage.Cost, run.ID
		}
	}
}

func tryLimits(t *testing.T, app *apptest.App, b *browsertest.Browser, viewer visitor) {
	b.Click(`a[href="/limits?from=2083-02-01&to=2083-02-28&workflow=research"]`)
	b.WaitText("Suggested limits")
	b.Type("#field-steps", "2")
	b.Click(`#main form .button.primary`)
	b.WaitText("These limits would have stopped")
	b.WaitFor(`a[href$="?step=2"]`)
	refused := viewer.get("/limits?deadline=soon")
	require.Equal(t, http.StatusUnprocessableEntity, refused.Status)
	require.Contains(t, refused.HTML, `value="soon"`)
	b.Go(app.URL + "/limits?workflow=research&repeated_action=2&days=14")
	b.Inspect("limits")
}

func compareTwoWorkflows(t *testing.T, app *apptest.App, b *browsertest.Browser) {
	succeeded := func(workflow string) []view.Run {
		active, err := app.Runs.Workflows.Definition(t.Context(), apptest.Admin, workflow, "")
		require.NoError(t, err)
		page, err := app.Runs.Reader.List(t.Context(), apptest.Admin, query.Filter{Workflow: workflow, Version: active.Version, Status: kernel.Succeeded, Paging: listing.Paging{Limit: 6}})
		require.NoError(t, err)
		return page.Items
	}
	var tasks []analyze.ComparedTask
	for i, a := range succeeded("research") {
		tasks = append(tasks, analyze.ComparedTask{A: []string{a.ID}, B: []string{succeeded("planned-review")[i].ID}})
	}
	report, err := app.Runs.Analyst.Compare(t.Context(), apptest.Admin, tasks)
	require.NoError(t, err)
	b.Go(app.URL + "/compare")
	b.Click(`a[href="/compare/` + report.ID + `"]`)
	b.WaitText("Within noise")
	b.Inspect("comparison")
	require.Equal(t, http.StatusNotFound, visitorAs(t, app, auth.Viewer, "support").get("/compare/"+report.ID).Status)
}
