package gateway_test

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestOnlyTheCallsThatFitTheBudgetLeave(t *testing.T) {
	dbtest.Locations(t, func(t *testing.T, location string) {
		// Each call may take a little over $0.0075, so ten fit, and an eleventh gets what is left and is cut short.
		open := make(chan struct{})
		app := apptest.Start(t, apptest.Options{
			Database: location, Config: "tenants: {default: {budget_usd_per_day: 0.08}}",
			Model: costing(20, 500, func(sim.Request) sim.Reply { <-open; return sim.Say("Done.") }),
		})
		var answered atomic.Int64
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() {
				if response := app.Do(http.MethodPost, chatPath, chatAPI.ask("Hi.")); response.Status == http.StatusOK {
					answered.Add(1)
				} else {
					requireRefused(t, response, "tenant_budget")
				}
			})
		}
		apptest.Eventually(t, "every call has left or waits", func() bool { return commits(t, app) == 100 && app.Provider.Open() == 10 })
		require.Never(t, func() bool { return commits(t, app) > 100 }, 600*time.Millisecond, 100*time.Millisecond, "waiting stores nothing")
		require.EqualValues(t, 90, number(t, app, `SELECT COUNT(*) FROM runs WHERE status = 'waiting' AND waits_on = 'budget'`))
		close(open)
		callers.Wait()
		spent, reserved := balance(t, app)
		require.Equal(t, []any{11, int64(10), money.Micros(0)}, []any{app.Provider.Calls(), answered.Load(), reserved})
		require.InDelta(t, 79_950, float64(spent), 50)
	})
}

func TestRacingCallersUseATenantsBudgetAndNeverPassIt(t *testing.T) {
	const budget = money.Dollar
	model := func(r sim.Request) sim.Reply {
		return sim.Reply{Text: "Done.", Delay: time.Millisecond, Usage: &money.Tokens{Input: 15, Output: min(cmp.Or(r.MaxOutput, 200), 200)}}
	}
	for name, request := range map[string]object{"capped": chatAPI.ask("Hi."), "uncapped": with(chatAPI.ask("Hi."), "max_tokens", nil)} {
		t.Run(name, func(t *testing.T) {
			apptest.Each(t, apptest.Options{Model: model, Config: "tenants: {default: {budget_usd_per_day: 1}}"}, func(t *testing.T, app *apptest.App) {
				var callers sync.WaitGroup
				for range 200 {
					callers.Go(func() {
						response := app.Do(http.MethodPost, chatPath, request)
						for response.Status == http.StatusOK || response.Status == http.StatusTooManyRequests {
							response = app.Do(http.MethodPost, chatPath, request)
						}
						requireRefused(t, response, "tenant_budget")
					})
				}
				callers.Wait()
				spent, reserved := balance(t, app)
				used := app.Provider.Usage()
				require.Equal(t, money.Micros(used.Input*3+used.Output*15), spent)
				require.Zero(t, reserved)
				require.LessOrEqual(t, spent, budget)
				require.GreaterOrEqual(t, spent, budget*9/10)
			})
		})
	}
}

func TestContentionEndsInARetryable429(t *testing.T) {
	var c clock
	open := make(chan struct{})
	app := apptest.Start(t, apptest.Options{
		Now: c.now, Config: "gateway: {limits: {cost_usd: 0.01}}", Model: func(sim.Request) sim.Reply { <-open; return sim.Say("Done.") },
	})
	call := func() apptest.Response { return app.Do(http.MethodPost, chatPath, chatAPI.ask("Hi."), runHeader, "r") }
	first := later(call)
	apptest.Eventually(t, "the first call has left", func() bool { return app.Provider.Open() == 1 })
	go func() {
		for ; t.Context().Err() == nil; time.Sleep(time.Millisecond) {
			c.skipped.Add(int64(time.Second))
		}
	}()
	refused := call()
	require.Equal(t, http.StatusTooManyRequests, refused.Status)
	require.Equal(t, []string{"true", "1", "open_reservations"},
		[]string{refused.Header.Get("X-Should-Retry"), refused.Header.Get("Retry-After"), refused.Header.Get("X-Dizgin-Reason")})
	close(open)
	first().OK()
	require.Equal(t, runOf(refused), runOf(call().OK()))
	require.Empty(t, app.Events(runOf(refused), kernel.Tripped))
	app.RequireReplay(runOf(refused))
}

func TestUncappedAnswerIsCappedToFitAndACutOneTrips(t *testing.T) {
	var limit atomic.Int64
	model := func(r sim.Request) sim.Reply {
		limit.Store(r.MaxOutput)
		if r.Input() == "Be brief." {
			return sim.Say("Yes.")
		}
		return sim.Say(strings.Repeat("word ", 2000))
	}
	apptest.Each(t, apptest.Options{Model: model, Config: "gateway: {limits: {cost_usd: 0.01}}"}, func(t *testing.T, app *apptest.App) {
		for _, a := range []api{chatAPI, responsesAPI} {
			app.Do(http.MethodPost, a.path, with(a.ask("Be brief."), a.limit, nil)).OK()
			require.InDelta(t, 660, limit.Load(), 7, "what $0.01 pays for")

			response := app.Do(http.MethodPost, a.path, with(a.ask("Go on."), a.limit, nil))
			requireRefused(t, response, "cost_budget")
			require.LessOrEqual(t, app.Get(runOf(response)).Usage.Cost, money.Micros(10_000))
			app.RequireReplay(runOf(response))

			events := openStream(t, app.Client, a.path, with(a.ask("Go on."), a.limit, nil)).read(-1)
			require.Equal(t, "cost_budget", gjson.Get(events[len(events)-1], "error.code").Str)
		}
		app.Do(http.MethodPost, chatPath, with(with(chatAPI.ask("Be brief."), "max_tokens", nil), "n", 3)).OK()
		require.InDelta(t, 220, limit.Load(), 3, "three answers share it")
	})
}

func TestAModelOfUnknownSizeIsCappedOnlyWhereItCouldPassTheBudget(t *testing.T) {
	var caps []int64
	model := func(r sim.Request) sim.Reply {
		switch caps = append(caps, r.MaxOutput); {
		case r.Input() == "Go on.":
			return sim.Say(strings.Repeat("word", 30_000))
		case r.MaxOutput > 5000:
			return sim.Reply{Status: http.StatusBadRequest, Text: "max_tokens is too large"}
		}
		return sim.Say("Yes.")
	}
	roomy := apptest.Start(t, apptest.Options{Model: model})
	tight := apptest.Start(t, apptest.Options{Model: model, Config: "gateway: {limits: {cost_usd: 0.3}}"})
	for _, a := range []api{chatAPI, responsesAPI} {
		caps = nil
		roomy.Do(http.MethodPost, a.path, with(a.ask("Go on."), a.limit, nil)).OK()
		require.Equal(t, []int64{0}, caps)

		long := tight.Do(http.MethodPost, a.path, with(a.ask("Go on."), a.limit, nil))
		requireRefused(t, long, "cost_budget")
		require.LessOrEqual(t, tight.Get(runOf(long)).Usage.Cost, money.Micros(300_000))

		caps = nil
		tight.Do(http.MethodPost, a.path, with(a.ask("Be brief."), a.limit, nil)).OK()
		require.Equal(t, http.StatusBadRequest, tight.Do(http.MethodPost, a.path, with(a.ask("Be brief."), a.limit, 6000)).Status)
		require.InDeltaSlice(t, []int64{20_000, 10_000, 5000, 6000}, caps, 10, "only a cap of Dizgin's own is lowered")
	}
}

func TestEveryReservationIsSettledAfterFailuresAndACrash(t *testing.T) {
	model := costing(100, 10, func(r sim.Request) sim.Reply {
		return map[string]sim.Reply{
			"succeed": sim.Say("Done."), "refuse": {Status: http.StatusInternalServerError}, "drop": {Drop: true}, "hang": {Delay: time.Hour},
		}[r.Input()]
	})
	dbtest.Locations(t, func(t *testing.T, location string) {
		const config = `
providers:
  main: {base_url: "$MODEL/v1"}
  hasty: {base_url: "$MODEL/v1", timeout: 50ms}
prices: {main/m: {input: 3, output: 15}, hasty/m: {input: 3, output: 15}}`
		world := apptest.NewWorld(t, apptest.Options{Database: location, Model: model, Config: config})
		node := world.Serve()
		for prompt, status := range map[string]int{"succeed": 200, "refuse": 500, "drop": 502} {
			require.Equal(t, status, node.Do(http.MethodPost, chatPath, chatAPI.ask(prompt), runHeader, "r").Status)
		}
		timedOut := node.Do(http.MethodPost, "/gateway/hasty/v1/chat/completions", chatAPI.ask("hang"), runHeader, "r")
		require.Equal(t, http.StatusGatewayTimeout, timedOut.Status)
		before := world.Provider.Calls()
		go node.Try(http.MethodPost, chatPath, chatAPI.ask("hang"), runHeader, "r") //nolint:errcheck // its node is killed
		apptest.Eventually(t, "the last call has left", func() bool { return world.Provider.Calls() > before })
		node.Kill()

		app := world.Start()
		run := awaitRun(t, app, runOf(timedOut), "nothing is reserved", func(r view.Run) bool { return r.Usage.Reserved == 0 })
		var estimates money.Micros
		failures := map[string]bool{}
		for _, e := range app.Events(run.ID, kernel.CallFailed) {
			failures[e.Reason], estimates = e.Estimated, estimates+e.Cost
		}
		require.Equal(t, map[string]bool{"unavailable": false, "dropped": true, "timeout": true, "lost": true}, failures)
		require.Greater(t, estimates, money.Micros(3*(100*3+10*15)), "each is taken for the one call that succeeded, or more")
		spent, reserved := balance(t, app)
		require.Equal(t, []money.Micros{estimates, estimates + 450, estimates + 450, 0}, []money.Micros{run.Usage.EstimatedCost, run.Usage.Cost, spent, reserved})
		require.EqualValues(t, spent, app.Do(http.MethodGet, "/api/v1/costs", nil).OK().JSON("total.cost_micros").Int())
		app.RequireReplay(run.ID)
	})
}

func TestUnpricedModelIsRefusedWithTheLineToAdd(t *testing.T) {
	apptest.Each(t, apptest.Options{}, func(t *testing.T, app *apptest.App) {
		response := app.Do(http.MethodPost, chatPath, with(chatAPI.ask("Hi."), "model", "mystery"), runHeader, "r")
		requireRefused(t, response, "unpriced_model")
		require.Contains(t, response.JSON("error.message").Str, "main/mystery: {input: 3, output: 15}")
		require.Zero(t, app.Provider.Calls())
		require.Equal(t, "unpriced_model", app.Get(runOf(response)).Reason)
		require.Equal(t, runOf(response), runOf(app.Do(http.MethodPost, chatPath, chatAPI.ask("Hi."), runHeader, "r").OK()))
		app.RequireReplay(runOf(response))
	})
}

func TestCallerThatLeavesAStreamIsChargedAnEstimateOnce(t *testing.T) {
	reply := sim.Reply{Text: strings.Repeat("sixteen bytes.. ", 100), ChunkDelay: 10 * time.Millisecond}
	apptest.Each(t, apptest.Options{Model: sim.Turns(reply)}, func(t *testing.T, app *apptest.App) {
		for i, a := range apis {
			s := openStream(t, app.Client, a.path, a.ask("Talk."))
			require.Len(t, s.read(10), 10)
			s.Body.Close()
			usage := awaitRun(t, app, s.run(), "the call is settled", func(r view.Run) bool { return r.Usage.Reserved == 0 }).Usage
			require.Positive(t, usage.Cost)
			require.Equal(t, usage.Cost, usage.EstimatedCost)
			require.EqualValues(t, i+1, app.Do(http.MethodGet, "/api/v1/costs", nil).OK().JSON("total.model_calls").Int())
			apptest.Eventually(t, "the provider is let go", func() bool { return app.Provider.Open() == 0 })
		}
	})
}

func TestCachedTokensAreBilledOnce(t *testing.T) {
	reply := sim.Reply{Text: "Done.", Usage: &money.Tokens{Input: 10_000, CacheRead: 9000, Output: 10}}
	apptest.Each(t, apptest.Options{Model: sim.Turns(reply)}, func(t *testing.T, app *apptest.App) {
		for _, a := range apis {
			s := openStream(t, app.Client, a.path, a.ask("Hi."))
			s.read(-1)
			for _, id := range []string{s.run(), runOf(app.Do(http.MethodPost, a.path, a.ask("Hi.")).OK())} {
				require.Equal(t, kernel.Usage{Steps: 1, InputTokens: 10_000, OutputTokens: 10, Cost: 1000*3 + 2700 + 10*15}, app.Get(id).Usage, a.name)
			}
		}
	})
}

func TestStepLimitHoldsAndAResumeLiftsIt(t *testing.T) {
	apptest.Each(t, apptest.Options{Model: pages(7), Config: "gateway: {limits: {steps: 5}}"}, func(t *testing.T, app *apptest.App) {
		p := newProgram(chatAPI, app.Client, "Read the pages.")
		p.tool = page
		requireRefused(t, p.finish(), "step_limit")
		require.Equal(t, 5, app.Provider.Calls())
		app.Do(http.MethodPost, fmt.Sprintf("/api/v1/runs/%s/resume", p.run(t)), object{"limits": object{"steps": 10}}).OK()
		p.finish().OK()
		require.Len(t, app.Events(p.run(t), kernel.ToolCalled), 7)
		require.Len(t, app.Events(p.run(t), kernel.ModelCalled)[5].Messages, 2)
		app.RequireReplay(p.run(t))
	})
}
