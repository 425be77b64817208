package runs_test

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/store"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestAStartFollowsTheActiveVersionAtOnce(t *testing.T) {
	apptest.Each(t, apptest.Options{}, func(t *testing.T, app *apptest.App) {
		const steps = "\nagents: {a: {model: main/m, prompt: Go.}}\nsteps: [{id: s, agent: a}]"
		publisher := app
		if app.DB.Shared() {
			publisher = app.World.Start()
		}
		for _, version := range []struct{ head, input string }{
			{"name: w", `{}`},
			{"name: w\ninput: {type: object}", `{}`},
			{"name: w\ninput: {type: array}", `[]`}, // which the version before would refuse
			{"name: w", `[]`},
		} {
			active := publisher.Publish(version.head + steps).Version
			for range 2 {
				require.Equal(t, active, app.Await(app.Begin("w", version.input)).Version, version.head)
			}
		}
		require.Equal(t, 8, rowsIn(t, app.DB, "tasks")["tasks"])
	})
}

func TestAStartThatFailsAfterItsCommitIsNotMadeAgain(t *testing.T) {
	app := apptest.Start(t, apptest.Options{})
	var broken atomic.Bool
	app.Runs.Store.OnCommit(func(c *store.Commit) {
		if c.Started() && broken.Swap(false) {
			panic("a broken observer")
		}
	})
	app.Run("name: w\nagents: {a: {model: main/m, prompt: Go.}}\nsteps: [{id: s, agent: a}]", `{}`)
	broken.Store(true)
	_, err := app.Runs.Commands.Start(t.Context(), apptest.Admin, runs.StartRequest{Workflow: "w"})
	require.Equal(t, 2, rowsIn(t, app.DB, "tasks")["tasks"])
	require.ErrorIs(t, err, store.ErrUndecidable)
}
