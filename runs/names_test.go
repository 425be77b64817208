package runs_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestAStormOfRepeatedStartsMakesOneRunForEachKey(t *testing.T) {
	apptest.Each(t, apptest.Options{}, func(t *testing.T, app *apptest.App) {
		const keys = 20
		name := app.Publish("name: w\nagents: {a: {model: main/m, prompt: Go.}}\nsteps: [{id: s, agent: a}]").Name
		ids := make([]string, 5*keys)
		var starts errgroup.Group
		for i := range ids {
			starts.Go(func() error {
				run, err := app.Runs.Commands.Start(t.Context(), apptest.Admin, runs.StartRequest{Workflow: name, IdempotencyKey: fmt.Sprint(i % keys)})
				ids[i] = run.ID
				return err
			})
		}
		require.NoError(t, starts.Wait())
		for i, id := range ids {
			require.Equal(t, ids[i%keys], id)
		}
		require.Equal(t, keys, rowsIn(t, app.DB, "tasks")["tasks"])
	})
}
