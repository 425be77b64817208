package web_test

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestACommandForAllThatMatchHitsWhatItListedAndNothingElse(t *testing.T) {
	app := apptest.Start(t, traceWorld(nil))
	app.Publish(traceApproval)
	var waiting []string
	for range listing.DefaultLimit + 2 {
		waiting = append(waiting, app.Begin("approval", "{}"))
	}
	otherTenant, looped := app.BeginFor("other", "approval", "{}"), app.Run(traceLoop, "{}").ID
	v := visitorAs(t, app, auth.Operator, "")
	preview := v.get(v.get("/runs?tenant=default").link("/runs/cancel"))
	require.Contains(t, preview.HTML, "Cancel 52 runs")
	require.ElementsMatch(t, waiting, preview.fields("run"))

	later := app.Begin("approval", "{}")
	_, err := app.Runs.Reviews.Decide(t.Context(), apptest.Admin, review.ID(waiting[0], 1), review.Command{Action: kernel.Approve, Version: 1})
	require.NoError(t, err)
	done := v.post("/runs/cancel", url.Values{"run": preview.fields("run"), "next": preview.fields("next")})
	require.Equal(t, "/runs?tenant=default", done.URL)
	require.Contains(t, done.HTML, "Cancelled 51 runs. 1 could not be cancelled.")
	for id, status := range map[string]kernel.Status{waiting[0]: kernel.Succeeded, waiting[51]: kernel.Cancelled, later: kernel.Waiting, otherTenant: kernel.Waiting} {
		require.Equal(t, status, app.Await(id).Status)
	}

	chosen := v.get("/runs/resume?run=" + looped + "&run=" + later)
	require.Equal(t, []string{looped}, chosen.fields("run"))
	require.Contains(t, chosen.HTML, "This leaves out 1 of the chosen runs")
	require.Contains(t, v.get("/runs/cancel?status=failed").HTML, "No run to cancel")
}
