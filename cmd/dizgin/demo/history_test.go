package demo_test

import (
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/cmd/dizgin/demo"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/runs/cost"
	"github.com/dizgin/dizgin/runs/query"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestHistoryTellsOfAVersionThatMadeCostRise(t *testing.T) {
	// The hardest dates: a last month that is three days shorter than the one before, and a rollout that is furthest back.
	for _, date := range []string{"2027-03-01", "2027-08-31"} {
		t.Run(date, func(t *testing.T) {
			now, err := time.Parse(time.DateOnly, date)
			require.NoError(t, err)
			checkHistory(t, func() time.Time { return now.Add(12 * time.Hour) })
		})
	}
}

func checkHistory(t *testing.T, now func() time.Time) {
	world := httptest.NewServer(demo.World(0))
	t.Cleanup(world.Close)
	app := apptest.Start(t, apptest.Options{Config: string(demo.Config(world.URL)), Now: now})
	require.NoError(t, demo.History(t.Context(), app.Parts))
	read := func(days cost.Days, by ...cost.Dimension) cost.Breakdown {
		b, err := app.Runs.Costs.Breakdown(t.Context(), apptest.Admin, cost.Query{Days: days}.By(by...))
		require.NoError(t, err)
		return b
	}
	active, err := app.Runs.Workflows.Definition(t.Context(), apptest.Admin, "research", "")
	require.NoError(t, err)
	monthBefore := func(day cost.Day) cost.Days { return cost.Days{From: (day.Month() - 1).Month(), To: day.Month() - 1} }
	today := cost.DayOf(now())
	recent, lastMonth := cost.Days{From: today - 29, To: today}, monthBefore(today)
	for days, before := range map[cost.Days]cost.Days{recent: recent.Before(), lastMonth: monthBefore(lastMonth.From)} {
		require.Len(t, read(before, cost.Date).Items, before.Length())
		total := read(days).Total
		require.Zero(t, total.Open)
		require.Positive(t, total.Wasted)
		require.Greater(t, total.Cost, read(before).Total.Cost)
		first := cost.Explain(read(before, cost.Workflow, cost.Version).Items, read(days, cost.Workflow, cost.Version).Items)[0]
		require.Equal(t, active.Version, first.Version, first.Sentence)
		require.Positive(t, first.Change)
	}

	compared, err := app.Runs.Analyst.Comparisons(t.Context(), apptest.Admin, listing.Paging{Limit: 10})
	require.NoError(t, err)
	require.Len(t, compared.Items, 1)
	require.Equal(t, active.Version, compared.Items[0].B.Version)
	require.Regexp(t, `costs \d+% more`, compared.Items[0].Verdict)

	latest, err := app.Runs.Reader.List(t.Context(), apptest.Admin, query.Filter{Paging: listing.Paging{Limit: 10}})
	require.NoError(t, err)
	for _, run := range latest.Items {
		require.Greater(t, run.ElapsedMs, int64(1000))
		app.RequireReplay(run.ID)
	}
}
