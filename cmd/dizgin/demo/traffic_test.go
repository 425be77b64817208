package demo_test

import (
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/cmd/dizgin/demo"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/runs/query"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestTrafficDoesNotPileUpBehindRunsThatNeverEnd(t *testing.T) {
	t.Parallel()
	world := httptest.NewServer(demo.World(0))
	t.Cleanup(world.Close)
	service := apptest.Start(t, apptest.Options{Config: string(demo.Config(world.URL))}).Runs
	service.Store.Drain()
	traffic, err := demo.Publish(t.Context(), service)
	require.NoError(t, err)
	for range 300 {
		require.NoError(t, traffic.Step(t.Context()))
	}
	started, err := service.Reader.List(t.Context(), apptest.Admin, query.Filter{Paging: listing.Paging{Limit: listing.MaxLimit}})
	require.NoError(t, err)
	require.Greater(t, len(started.Items), 10)
	require.LessOrEqual(t, len(started.Items), 3*len(demo.Stories()))
}
