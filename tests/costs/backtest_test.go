package costs_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/runs/analyze/backtest"
	"github.com/dizgin/dizgin/runs/cost"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

func try(t *testing.T, app *apptest.App, version string, tried limits.Limits) backtest.History {
	t.Helper()
	history, err := app.Runs.Analyst.Backtest(t.Context(), apptest.Admin, cost.Query{Source: cost.Source{Version: version}}, tried, 0)
	require.NoError(t, err)
	return history
}

func TestBacktestStopsWhereALiveRunUnderThoseLimitsDoes(t *testing.T) {
	apptest.Each(t, loopWorld(), func(t *testing.T, app *apptest.App) {
		const input = `{"repeats":9}`
		observed := app.Run(researcher+"mode: observe\n", input)
		for _, tried := range []limits.Limits{
			{}, {Steps: 2}, {RepeatedAction: 6, NoProgress: 9}, {RepeatedAction: 50, NoProgress: 7}, {ToolCalls: 1},
			{RepeatedAction: 50, NoProgress: 50, CostUSD: 0.3}, {RepeatedAction: 50, NoProgress: 50, Tokens: 70_000}, {CostUSD: 0.001},
		} {
			live := app.Run(researcher+"on_trip: stop\nlimits: "+backtest.FormatLimits(tried), input)
			calls := app.Provider.Calls()
			history := try(t, app, observed.Version, tried)
			require.Equal(t, calls, app.Provider.Calls())
			require.Equal(t, backtest.Share{Stopped: 1, Of: 1}, history.Successes, tried)
			got := history.Outcomes[0]
			require.Equal(t, []any{live.Reason, live.Usage.Steps + 1, observed.Usage.Cost - live.Usage.Cost}, []any{string(*got.Reason), *got.StoppedAt, got.SavedCost}, tried)
			require.EqualValues(t, live.Usage.Cost, history.Costs[0].After.Value)
		}
		require.Zero(t, try(t, app, observed.Version, limits.Limits{RepeatedAction: 50, NoProgress: 50}).Runs.Stopped)

		stopped := app.Run(researcher+"on_trip: stop\n", input)
		same, looser := try(t, app, stopped.Version, limits.Limits{}), try(t, app, stopped.Version, limits.Limits{RepeatedAction: 50, NoProgress: 50})
		require.Equal(t, []any{backtest.Share{Stopped: 1, Of: 1}, money.Micros(0), 0}, []any{same.Loops, same.SavedCost, same.Freed})
		require.Equal(t, []any{backtest.Share{Of: 1}, 1}, []any{looser.Loops, looser.Freed})
	})
}

func TestSuggestedLimitsPassTheSuccessesAndStopTheRunaway(t *testing.T) {
	app := apptest.Start(t, loopWorld())
	app.Publish(researcher + "on_trip: stop\nlimits: {repeated_action: 99, no_progress: 99}")
	runaway := app.Await(app.Begin("research", `{"repeats":30}`))
	require.Equal(t, "token_budget", runaway.Reason)
	for n := range backtest.FewestSuccesses {
		require.Empty(t, try(t, app, "", limits.Limits{}).Suggestions)
		app.Await(app.Begin("research", fmt.Sprintf(`{"repeats":%d}`, n%2)))
	}
	suggested := try(t, app, "", limits.Limits{}).Suggestions[0].Limits
	require.Equal(t, []int{5, 3}, []int{suggested.Steps, suggested.ToolCalls})
	history := try(t, app, "", suggested)
	require.Equal(t, []backtest.Share{{Of: 20}, {Stopped: 1, Of: 1}}, []backtest.Share{history.Successes, history.Loops})
	p50, p99 := history.Costs[0], history.Costs[2]
	require.Zero(t, p50.Change.Value)
	require.EqualValues(t, -history.SavedCost, p99.Change.Value)
	require.Negative(t, p99.Change.Low)
	require.Zero(t, p99.Change.High, "many resamples leave the one runaway out")
}

func TestBacktestReadsGuardedRunsAndChildren(t *testing.T) {
	o, c := loopWorld(), &clock{}
	o.Now, o.Config = c.now, o.Config+"gateway: {mode: observe}"
	o.Model = func(r sim.Request) sim.Reply {
		if r.System() != "" {
			return obliging(r)
		}
		return looping(r)
	}
	app := apptest.Start(t, o)
	messages, id := []any{map[string]any{"role": "user", "content": `{"repeats":99}`}}, ""
	for range 8 {
		response := app.Do(http.MethodPost, "/gateway/main/v1/chat/completions", map[string]any{"model": "m", "messages": messages}, "X-Dizgin-Version", "v1").OK()
		answer := response.JSON("choices.0.message")
		messages = append(messages, answer.Value(), map[string]any{"role": "tool", "tool_call_id": answer.Get("tool_calls.0.id").Str, "content": "[]"})
		id = response.Header.Get("X-Dizgin-Run-Id")
	}
	c.ahead.Add(int64(time.Hour))
	awaitEnd(t, app, id)
	guarded := try(t, app, "v1", limits.Limits{}).Outcomes[0]
	require.Equal(t, []any{kernel.Ended, true, 4, money.Micros(5 * 60_000)}, []any{guarded.Status, guarded.Loop, *guarded.StoppedAt, guarded.SavedCost})

	fanned := app.Run(labeller, records("", "", "lose"))
	shard := try(t, app, fanned.Version, limits.Limits{Steps: 1}).Outcomes[0]
	require.Equal(t, []any{fanned.ID + "-2", 2, money.Micros(4500)}, []any{shard.StoppedIn, *shard.StoppedAt, shard.SavedCost})
}
