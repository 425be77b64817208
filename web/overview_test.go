package web_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/query"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestTheOverviewFindsTheCostlyRunBehindManyQuietOnes(t *testing.T) {
	apptest.Each(t, apptest.Options{Config: "tenants: {acme: {}, globex: {}}", Model: sim.Turns(sim.Say("Done."))}, func(t *testing.T, app *apptest.App) {
		ask := func(key apptest.Client, text string) {
			key.Do(http.MethodPost, "/gateway/main/v1/chat/completions", map[string]any{
				"model": "m", "max_tokens": 10, "messages": []map[string]string{{"role": "user", "content": text}},
			}).OK()
		}
		ask(app.As(auth.Runner, "acme"), strings.Repeat("A long prompt. ", 4000))
		globex := app.As(auth.Runner, "globex")
		for range 40 {
			ask(globex, "Hello.")
		}
		app.Publish("name: ask\nsteps: [{id: ask, review: input}]")
		app.Await(app.BeginFor("acme", "ask", `{}`))

		all, err := app.Runs.Reader.Overview(t.Context(), apptest.Admin)
		require.NoError(t, err)
		require.Equal(t, query.Tally{Count: 41}, all.Running)
		require.Equal(t, "acme", all.Burning[0].Tenant)
		require.Greater(t, all.Burning[0].Burn, all.Burning[1].Burn)
		require.Equal(t, []query.Wait{{On: kernel.OnPerson, Reason: kernel.ReasonReview, Count: 1, Since: all.Waiting[0].Since}}, all.Waiting)

		own, err := app.Runs.Reader.Overview(t.Context(), auth.Principal{Role: auth.Viewer, Tenant: "globex"})
		require.NoError(t, err)
		require.Equal(t, query.Tally{Count: 40}, own.Running)
		require.Empty(t, own.Waiting)
		require.NotEmpty(t, own.Burning)
		for _, run := range own.Burning {
			require.Equal(t, "globex", run.Tenant)
		}
	})
}
