package control_test

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/killswitch"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/store"
	"github.com/dizgin/dizgin/tests/apptest"
)

const ask = `
name: ask
agents:
  helper: {model: main/m, prompt: Answer.}
steps: [{id: answer, agent: helper}]
`

func paused(t *testing.T, app *apptest.App, ids ...string) {
	t.Helper()
	for _, id := range ids {
		reaches(t, app, id, kernel.Waiting, kernel.ReasonKillSwitch)
	}
}

func succeed(t *testing.T, app *apptest.App, ids ...string) {
	t.Helper()
	for _, id := range ids {
		reaches(t, app, id, kernel.Succeeded, "")
	}
}

func TestKillingATenantUnderLoadHoldsBackEvenItsQueuedCalls(t *testing.T) {
	const load = 100
	var acmeCalls atomic.Int64
	var slow atomic.Bool
	o := shop(func(r sim.Request) sim.Reply {
		if strings.Contains(r.Input(), "acme") {
			if acmeCalls.Add(1); slow.Load() {
				return sim.Reply{Text: "A long answer.", ChunkDelay: time.Hour}
			}
		}
		return sim.Say("Done.")
	})
	o.Config += `providers: {main: {api: openai, base_url: "$MODEL/v1", api_key_env: PROVIDER_KEY, concurrency: 8, wait: 5m}}
prices: {main/m: {input: 3, output: 15}}`
	apptest.Each(t, o, func(t *testing.T, app *apptest.App) {
		acmeCalls.Store(0)
		slow.Store(true)
		app.Publish(ask)
		var acme, globex []string
		for range load {
			acme = append(acme, app.BeginFor("acme", "ask", `"acme"`))
		}
		var places int
		apptest.Eventually(t, "each call of acme's is at the provider or in its queue", func() bool {
			places = int(acmeCalls.Load())
			return places > 0 && app.Engine.Pools.Stats()[0].Waiting == load-places
		})
		require.LessOrEqual(t, places, 8)
		for range 20 {
			globex = append(globex, app.BeginFor("globex", "ask", `"globex"`))
		}

		s := set(t, app, killswitch.Pause, killswitch.Scope{Tenant: "acme"})
		acme = append(acme, app.BeginFor("acme", "ask", `"acme"`))
		succeed(t, app, globex...)
		paused(t, app, acme...)
		apptest.Eventually(t, "the open streams are cut", func() bool { return app.Provider.Open() == 0 })
		require.EqualValues(t, places, acmeCalls.Load())

		slow.Store(false)
		lift(t, app, s)
		succeed(t, app, acme...)
		require.EqualValues(t, places+len(acme), acmeCalls.Load())
		app.RequireReplay(acme[0])
		app.RequireReplay(acme[load-1])
	})
}

func TestRunsAreListedByTheSwitchThatHoldsThem(t *testing.T) {
	apptest.Each(t, shop(func(sim.Request) sim.Reply { return sim.Say("Done.") }), func(t *testing.T, app *apptest.App) {
		app.Publish(ask)
		heldBy := func(s *killswitch.Switch) string {
			return app.Do("GET", "/api/v1/runs?switch="+s.ID, nil).OK().JSON("items.#.id").Raw
		}
		pause := set(t, app, killswitch.Pause, killswitch.Scope{Workflow: "ask"})
		acme, globex := app.BeginFor("acme", "ask", `"acme"`), app.BeginFor("globex", "ask", `"globex"`)
		paused(t, app, acme, globex)
		// Its reason puts the other switch's id into the run's message.
		stop, err := app.Runs.Switches.Set(t.Context(), admin, killswitch.Order{
			Scope: killswitch.Scope{Tenant: "globex"}, Action: killswitch.Stop, Reason: "stricter than " + pause.ID,
		})
		require.NoError(t, err)
		reaches(t, app, globex, kernel.Stopped, kernel.ReasonKillSwitch)
		require.Equal(t, `["`+acme+`"]`, heldBy(pause))
		require.Equal(t, `["`+globex+`"]`, heldBy(stop))

		lift(t, app, pause)
		succeed(t, app, acme)
		require.Equal(t, `[]`, heldBy(pause))
	})
}

func TestNoOtherNameOrFallbackSlipsPastAModelSwitch(t *testing.T) {
	var reached sync.Map
	o := shop(func(r sim.Request) sim.Reply {
		reached.Store(r.Model, true)
		return sim.Reply{Status: http.StatusServiceUnavailable, Header: http.Header{"Retry-After": {"3600"}}}
	})
	o.Config += `prices:
  main/m: {input: 3, output: 15}
  main/big: {input: 3, output: 15}
  main/big-2026-05-13: {input: 3, output: 15}
  claude/big-20260513: {input: 3, output: 15}
  claude/big-latest: {input: 3, output: 15}`
	apptest.Each(t, o, func(t *testing.T, app *apptest.App) {
		set(t, app, killswitch.Stop, killswitch.Scope{Model: "BIG"})
		for _, model := range []string{"main/big", "main/big-2026-05-13", "claude/big-20260513", "claude/big-latest", "main/m, fallback: main/big"} {
			run := app.Run(strings.Replace(ask, "main/m", model, 1), `{}`)
			require.Equal(t, []any{kernel.Stopped, kernel.ReasonKillSwitch}, []any{run.Status, run.Reason}, "%s: %s", model, run.Message)
		}
		reached.Range(func(model, _ any) bool {
			require.Equal(t, "m", model)
			return true
		})
		require.Positive(t, app.Provider.Calls())
	})
}

func TestAnApprovalDoesNotSlipPastASwitchAndBothSurviveARestart(t *testing.T) {
	apptest.Each(t, shop(nil), func(t *testing.T, app *apptest.App) {
		approved, undecided := app.Run(payout, order).ID, app.Run(payout, order).ID
		s := set(t, app, killswitch.Pause, killswitch.Scope{Tool: "refund"})
		decide(t, app, asked(t, app, approved, 1)[0], kernel.Approve, "")
		paused(t, app, approved)

		app.Restart()
		decide(t, app, asked(t, app, undecided, 1)[0], kernel.Approve, "")
		paused(t, app, approved, undecided)
		require.Empty(t, app.Tools.Calls("refund"))

		lift(t, app, s)
		succeed(t, app, approved, undecided)
		require.Len(t, app.Tools.Calls("refund"), 2)
	})
}

func TestAnApprovedCallThatWaitsInAPoolIsNotSentAndAWriteInFlightFinishes(t *testing.T) {
	release := make(chan struct{})
	o := shop(nil)
	o.Config += "    pool: bank\npools: {bank: {concurrency: 1, wait: 5m}}"
	o.Tools["refund"] = func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-release:
			apptest.Answer(`{"ok":true}`)(w, r)
		case <-r.Context().Done():
		}
	}
	apptest.Each(t, o, func(t *testing.T, app *apptest.App) {
		sent, queued := app.Run(payout, order).ID, app.Run(payout, order).ID
		decide(t, app, asked(t, app, sent, 1)[0], kernel.Approve, "")
		apptest.Eventually(t, "the first refund is sent", func() bool { return len(app.Tools.Calls("refund")) == 1 })
		decide(t, app, asked(t, app, queued, 1)[0], kernel.Approve, "")

		set(t, app, killswitch.Stop, killswitch.Scope{Workflow: "payout"})
		release <- struct{}{}
		for id, status := range map[string]kernel.EffectStatus{sent: kernel.EffectSucceeded, queued: kernel.EffectFailed} {
			reaches(t, app, id, kernel.Stopped, kernel.ReasonKillSwitch)
			apptest.Eventually(t, "the effect is settled", func() bool { return len(app.Events(id, kernel.EffectSettled)) > 0 })
			require.EqualValues(t, status, app.Events(id, kernel.EffectSettled)[0].Status)
		}
		require.Len(t, app.Tools.Calls("refund"), 1)
	})
}

func TestAStopEndsTheWaitingRunsThatItsPreviewListedAndNoOthers(t *testing.T) {
	apptest.Each(t, shop(doubtful), func(t *testing.T, app *apptest.App) {
		good := app.Run(payout, order)
		bad := app.Run(payout+"description: A bad rollout.", order)
		labelling := app.Run(labels, records(2))
		preview := func(scope killswitch.Scope) (p runs.SwitchPreview, ids []string) {
			p, err := app.Runs.Switches.Preview(t.Context(), admin, scope)
			require.NoError(t, err)
			for _, run := range p.Runs {
				ids = append(ids, run.ID)
			}
			require.Len(t, ids, p.Count)
			return p, ids
		}
		version := killswitch.Scope{Workflow: "payout", Version: bad.Version}
		for scope, want := range map[killswitch.Scope][]string{
			version:                           {bad.ID},
			{Everything: true}:                {labelling.ID, bad.ID, good.ID},
			{Tool: "refund"}:                  {bad.ID, good.ID},
			{Model: "m"}:                      {labelling.ID},
			{Model: "m2"}:                     nil,
			{Tool: "refund", Tenant: "acme"}:  nil,
			{Tool: "refund", Model: "main/m"}: {labelling.ID, bad.ID, good.ID},
		} {
			p, ids := preview(scope)
			require.Equal(t, want, ids, p.Covers)
			require.Empty(t, p.Warnings)
		}
		p, _ := preview(killswitch.Scope{Workflow: "payuot", Tool: "refnud"})
		require.Len(t, p.Warnings, 2)
		_, err := app.Runs.Switches.Set(t.Context(), admin, killswitch.Order{Scope: killswitch.Scope{Tenant: "acne"}, Action: killswitch.Stop, Reason: "typo"})
		requireProblem(t, err, problem.Invalid, "unknown_tenant")

		s := set(t, app, killswitch.Stop, version)
		require.Contains(t, reaches(t, app, bad.ID, kernel.Stopped, kernel.ReasonKillSwitch).Message, s.ID)
		require.Len(t, items(t, app, review.Query{Filter: review.Filter{Run: bad.ID}, Status: "withdrawn"}), 1)
		require.Equal(t, good.StateVersion, app.Get(good.ID).StateVersion)

		set(t, app, killswitch.Stop, killswitch.Scope{Tool: "refund"})
		reaches(t, app, good.ID, kernel.Stopped, kernel.ReasonKillSwitch)
		asked(t, app, labelling.ID, 2)
	})
}

func TestPausedRunsGoOnWhenTheSwitchExpiresEvenWhileTheServerIsDown(t *testing.T) {
	apptest.Each(t, shop(nil), func(t *testing.T, app *apptest.App) {
		app.Publish(ask)
		for _, down := range []bool{false, true} {
			// The second switch parks the run however slow the machine is; the first is then all that holds it.
			holder := set(t, app, killswitch.Pause, killswitch.Scope{Workflow: "ask"})
			id := app.Begin("ask", `{}`)
			paused(t, app, id)
			s, err := app.Runs.Switches.Set(t.Context(), admin, killswitch.Order{
				Scope: killswitch.Scope{Everything: true}, Action: killswitch.Pause, Reason: "maintenance", ExpiresIn: "500ms",
			})
			require.NoError(t, err)
			lift(t, app, holder)
			if down {
				app.Stop()
				time.Sleep(time.Until(s.ExpiresAt))
				app.Restart()
			}
			succeed(t, app, id)
			require.False(t, app.Events(id, kernel.ModelCalled)[0].At.Before(s.ExpiresAt))
		}
	})
}

func TestARunThatParksJustAsItsSwitchIsLiftedGoesOn(t *testing.T) {
	apptest.Each(t, shop(nil), func(t *testing.T, app *apptest.App) {
		header := kernel.Header{ID: app.Runs.Store.NewID(), Tenant: "acme", Workflow: "ask", Version: app.Publish(ask).Version}
		s := set(t, app, killswitch.Pause, killswitch.Scope{Model: "m"})
		parked, err := app.Runs.Store.Apply(t.Context(), store.Change{
			Task: header.ID, Origin: &store.Origin{},
			Input: func(_ *kernel.Task, p kernel.Payloads) kernel.Input {
				return kernel.Input{Start: &kernel.Start{Rules: kernel.Rules, Header: header, Input: p.Put([]byte(`{}`))}}
			},
			// This runs after the decision to park, and before its commit.
			Check: func(*kernel.Task, *kernel.Decision) error {
				_, err := app.Runs.Switches.Lift(t.Context(), admin, s.ID, "")
				return err
			},
		})
		require.NoError(t, err)
		require.Equal(t, kernel.OnSwitch, parked.Root.WaitsOn)
		succeed(t, app, header.ID)
	})
}

func TestASwitchSetOnOneNodeCutsAndFreesTheCallsOfAnother(t *testing.T) {
	var slow atomic.Bool
	slow.Store(true)
	o := shop(func(sim.Request) sim.Reply {
		if slow.Load() {
			return sim.Reply{Text: "A long answer.", ChunkDelay: time.Hour}
		}
		return sim.Say("Done.")
	})
	o.Database = dbtest.Postgres(t)
	on := nodes(apptest.Start(t, o))
	on[0].Publish(ask)
	id := on[1].Begin("ask", `{}`)
	apptest.Eventually(t, "the call is open", func() bool { return on[1].Provider.Open() == 1 })

	s := set(t, on[0], killswitch.Pause, killswitch.Scope{Model: "main/m"})
	paused(t, on[0], id)
	slow.Store(false)
	lift(t, on[0], s)
	succeed(t, on[1], id)
	require.Equal(t, 2, on[1].Provider.Calls())
}

func TestAPreviewTellsGuardedRunsThatUsedTheModelFromThoseThatMay(t *testing.T) {
	apptest.Each(t, shop(nil), func(t *testing.T, app *apptest.App) {
		call := func(model string) apptest.Response {
			return app.Do("POST", "/gateway/main/v1/chat/completions",
				`{"model": "`+model+`", "messages": [{"role": "user", "content": "Hello."}]}`, "X-Dizgin-Run", model)
		}
		user := call("m").OK().Header.Get("X-Dizgin-Run-Id")
		call("m2").OK()
		apptest.Eventually(t, "the call is charged", func() bool { return app.Get(user).Usage.Cost > 0 })
		p, err := app.Runs.Switches.Preview(t.Context(), admin, killswitch.Scope{Model: "main/m"})
		require.NoError(t, err)
		require.Equal(t, []any{1, 1, user}, []any{p.Count, p.Maybe, p.Runs[0].ID})

		set(t, app, killswitch.Stop, killswitch.Scope{Model: "m"})
		require.Equal(t, kernel.ReasonKillSwitch, call("m").Header.Get("X-Dizgin-Reason"))
		require.Equal(t, 2, app.Provider.Calls())
	})
}
