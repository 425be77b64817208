package web_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/demo"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestManagerFollowsARiseInCostToItsVersionAndTriesLimits(t *testing.T) {
	world := httptest.NewServer(demo.World(0))
	t.Cleanup(world.Close)
	app := apptest.Start(t, apptest.Options{Config: string(demo.Config(world.URL))})
	viewer := visitorAs(t, app, auth.Viewer, "")
	for path, empty := range map[string]string{"/costs": "Nothing was spent", "/costs/versions": "No second version", "/compare": "Make one", "/limits": "No run to try"} {
		require.Contains(t, viewer.get(path).HTML, empty)
	}
	require.NoError(t, demo.History(t.Context(), app.Runs))

	b := browserAs(t, app, auth.Principal{ID: "manager", Name: "manager", Role: auth.Viewer}, "/costs")
	b.WaitText("shard_by: customer")
	b.Inspect("costs")
	b.Click(`a[href^="/costs/versions?a="]`)
	b.WaitText("Cost per success")
	b.Inspect("cost-versions")

	b.Click(`a[href="/limits?workflow=research"]`)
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

	succeeded := func(workflow string) []runs.Run {
		page, err := app.Runs.List(t.Context(), apptest.Admin, runs.Filter{Workflow: workflow, Status: kernel.Succeeded, Paging: listing.Paging{Limit: 6}})
		require.NoError(t, err)
		return page.Items
	}
	var tasks []runs.ComparedTask
	for i, a := range succeeded("research") {
		tasks = append(tasks, runs.ComparedTask{A: []string{a.ID}, B: []string{succeeded("planned-review")[i].ID}})
	}
	report, err := app.Runs.Compare(t.Context(), apptest.Admin, tasks)
	require.NoError(t, err)
	b.Go(app.URL + "/compare")
	b.Click(`a[href="/compare/` + report.ID + `"]`)
	b.WaitText("Within noise")
	b.Inspect("comparison")
	require.Equal(t, http.StatusNotFound, visitorAs(t, app, auth.Viewer, "support").get("/compare/"+report.ID).Status)
}
