package demo_test

import (
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/demo"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/cost"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestHistoryTellsOfAVersionThatMadeCostRise(t *testing.T) {
	world := httptest.NewServer(demo.World(0))
	t.Cleanup(world.Close)
	app := apptest.Start(t, apptest.Options{Config: string(demo.Config(world.URL))})
	require.NoError(t, demo.History(t.Context(), app.Runs))
	read := func(q cost.Query) cost.Breakdown {
		b, err := app.Runs.Costs(t.Context(), apptest.Admin, q)
		require.NoError(t, err)
		return b
	}
	today := cost.DayOf(app.Runs.Now())
	month := cost.Query{Days: cost.Days{From: today - 30, To: today - 1}}
	days := read(month.By(cost.Date))
	require.Len(t, days.Items, 30)
	require.Zero(t, days.Total.Open)
	require.Positive(t, days.Total.Wasted)

	before := cost.Query{Days: month.Before()}
	first := cost.Explain(read(before.By(cost.Workflow, cost.Version)).Items, read(month.By(cost.Workflow, cost.Version)).Items)[0]
	active, err := app.Runs.Definition(t.Context(), apptest.Admin, "research", "")
	require.NoError(t, err)
	require.Equal(t, active.Version, first.Version, first.Sentence)
	require.Positive(t, first.Change)

	latest, err := app.Runs.List(t.Context(), apptest.Admin, runs.Filter{Paging: listing.Paging{Limit: 20}})
	require.NoError(t, err)
	for _, run := range latest.Items {
		require.Greater(t, run.ElapsedMs, int64(1000))
		app.RequireReplay(run.ID)
	}
}
