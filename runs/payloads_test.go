package runs_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/runs/guarded"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/store"
	"github.com/dizgin/dizgin/runs/view"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestPayloadsReadAlikeFromPacksAndRows(t *testing.T) {
	for _, c := range []struct{ steps, resultBytes int }{{steps: 80, resultBytes: 10}, {steps: 6, resultBytes: 40 << 10}, {steps: 2, resultBytes: 2500 << 10}} {
		var calls atomic.Int64
		result := func(n int) string { return fmt.Sprintf(`"page %d %s"`, n, strings.Repeat("x", c.resultBytes)) }
		options := apptest.Options{
			Config: `tools: {page: {url: $TOOLS/page, effect: read, max_result_bytes: 4000000}}`,
			Tools:  map[string]http.HandlerFunc{"page": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, result(int(calls.Add(1)))) }},
		}
		apptest.Each(t, options, func(t *testing.T, app *apptest.App) {
			calls.Store(0)
			source := "name: w\nlimits: {steps: 100}\nsteps:"
			for n := range c.steps {
				source += fmt.Sprintf("\n  - {id: s%d, tool: page}", n)
			}
			id := app.Run(source, `{}`).ID
			counts := rowsIn(t, app.DB, "payloads", "transitions WHERE pack IS NOT NULL")
			require.NotContains(t, []int{counts["payloads"], counts["transitions WHERE pack IS NOT NULL"]}, 0, "the run outgrew its packs")

			answers := app.Events(id, kernel.ToolAnswered)
			require.Len(t, answers, c.steps)
			refs := []kernel.Ref{"absent"}
			for _, e := range answers {
				refs = append(refs, e.Output)
			}
			heads, err := app.Runs.Reader.Heads(t.Context(), apptest.Admin, id, refs)
			require.NoError(t, err)
			require.Len(t, heads, c.steps)
			for i, e := range answers {
				want := result(i + 1)
				body, err := app.Runs.Reader.Payload(t.Context(), apptest.Admin, id, e.Output)
				require.NoError(t, err)
				require.Equal(t, want, string(body))
				require.Equal(t, view.Head{Text: want[:min(len(want), view.HeadBytes)], Size: len(want)}, heads[e.Output])
			}
			require.Equal(t, http.StatusNotFound, app.Do("GET", "/api/v1/runs/"+id+"/payloads/absent", nil).Status)
			app.RequireReplay(id)
		})
	}
}

func TestARefusedProjectionOfADigestsTenantIsNotStored(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Config: "tenants: {default: {payloads: digests}}"})
	ctx, secret := t.Context(), []byte(`"a patient's name"`)
	run, err := app.Runs.Adapters.Open(ctx, guarded.Caller{Who: apptest.Admin, Name: "n"})
	require.NoError(t, err)
	_, err = app.Runs.Adapters.AdmitTool(ctx, apptest.Admin, run.ID, guarded.ToolCall{ID: "1", Claim: "1", Tool: "pay"}, 0)
	require.NoError(t, err)
	_, err = app.Runs.Adapters.Finish(ctx, apptest.Admin, run.ID, guarded.RunOutcome{Status: kernel.Cancelled})
	require.NoError(t, err)

	// The write times out in the same decision, which is therefore stored.
	commit, err := app.Runs.Store.Apply(ctx, store.Change{Task: run.ID, Input: func(_ *kernel.Task, p kernel.Payloads) kernel.Input {
		return kernel.Input{At: time.Now().Add(time.Hour).UnixMilli(), Traffic: &kernel.Traffic{Projection: p.Put(secret)}}
	}})
	require.NoError(t, err)
	require.False(t, commit.Idle)
	_, err = app.Runs.Reader.Payload(ctx, apptest.Admin, run.ID, kernel.Digest(secret))
	require.ErrorContains(t, err, "no such payload")
	_, err = app.Runs.Reader.Payload(ctx, apptest.Admin, run.ID, kernel.Digest([]byte("{}")))
	require.NoError(t, err, "a person must see the arguments of the unknown write")
}
