package web_test

import (
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/cmd/dizgin/demo"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/view"
	"github.com/dizgin/dizgin/tests/apptest"
)

// demoServer has the demo's models and tools, and no runs.
func demoServer(t *testing.T) *apptest.App { return demoServerAt(t, nil) }

func demoServerAt(t *testing.T, now func() time.Time) *apptest.App {
	t.Helper()
	world := httptest.NewServer(demo.World(0))
	t.Cleanup(world.Close)
	return apptest.Start(t, apptest.Options{Config: string(demo.Config(world.URL)), Now: now})
}

func demoStory(name string) demo.Story {
	stories := demo.Stories()
	return stories[slices.IndexFunc(stories, func(s demo.Story) bool { return s.Name == name })]
}

// tell activates a story's workflow and starts its nth run.
func tell(t *testing.T, app *apptest.App, name string, n int) view.Run {
	t.Helper()
	story := demoStory(name)
	app.Publish(string(story.Source))
	run, err := app.Runs.Commands.Start(t.Context(), apptest.Admin, runs.StartRequest{Workflow: story.Workflow, Tenant: story.Tenant, Input: story.Input(n)})
	require.NoError(t, err)
	return run
}
