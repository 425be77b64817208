package engine_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

// clock is the real time plus what a test has skipped.
type clock struct{ skipped atomic.Int64 }

func (c *clock) now() time.Time       { return time.Now().Add(time.Duration(c.skipped.Load())) }
func (c *clock) skip(d time.Duration) { c.skipped.Add(int64(d)) }

// hurry skips a run's backoffs until it is settled.
func (c *clock) hurry(t *testing.T, app *apptest.App, id string) {
	apptest.Eventually(t, "the run is settled", func() bool {
		run := app.Get(id)
		if run.WaitsOn == kernel.OnRetry {
			c.skip(2 * time.Second)
			require.NoError(t, app.Engine.Sweep(context.Background()))
		}
		return run.Settled()
	})
}

// inOrder gives these replies to the calls as they arrive, whatever their conversation.
func inOrder(replies ...sim.Reply) sim.Script {
	var n atomic.Int64
	return func(sim.Request) sim.Reply { return replies[min(int(n.Add(1))-1, len(replies)-1)] }
}

func busy(seconds string) sim.Reply {
	return sim.Reply{Status: http.StatusTooManyRequests, Text: "slow down", Header: http.Header{"Retry-After": {seconds}}}
}

func requireIdlePools(t *testing.T, app *apptest.App) {
	for _, stat := range app.Engine.Pools.Stats() {
		require.Zero(t, stat.InUse+stat.Waiting, stat.Name)
	}
}

func TestALongRetryAfterHoldsNoWorkerSurvivesARestartAndIsNoStall(t *testing.T) {
	var c clock
	app := apptest.Start(t, apptest.Options{Now: c.now, Model: inOrder(busy("120"), busy("0"), busy("0"), busy("0"), busy("0"), sim.Say("Done."))})
	app.Publish(solo("", ""))
	id := app.Begin("solo", `{}`)
	apptest.Eventually(t, "the run waits", func() bool { return app.Get(id).WaitsOn == kernel.OnRetry })
	requireIdlePools(t, app)
	require.Zero(t, app.Get(id).Usage.Reserved)

	app.Restart()
	c.skip(100 * time.Second)
	require.NoError(t, app.Engine.Sweep(context.Background()))
	require.Equal(t, kernel.Waiting, app.Get(id).Status, "Retry-After is a floor")
	require.Equal(t, 1, app.Provider.Calls())

	c.hurry(t, app, id)
	run := app.Get(id)
	require.Equal(t, kernel.Succeeded, run.Status, run.Message)
	require.Equal(t, 1, run.Usage.Steps)
	require.Equal(t, 5, run.Usage.Retries)
	require.Empty(t, app.Events(id, kernel.Stalled))
	require.Equal(t, app.Provider.Usage().Total(), run.Usage.Tokens(), "a refused call costs nothing")
	app.RequireReplay(id)
}

func TestAProviderThatFailsEndsTheRunWithAReason(t *testing.T) {
	for name, c := range map[string]struct {
		reply     sim.Reply
		calls     int
		estimated bool
	}{
		"down":                       {sim.Reply{Status: http.StatusServiceUnavailable}, 4, false},
		"refusing":                   {sim.Reply{Status: http.StatusUnauthorized}, 1, false},
		"cutting its streams":        {sim.Reply{Text: strings.Repeat("word ", 40), DropAfter: 3}, 4, true},
		"asking for too long a wait": {busy("3600"), 1, false},
	} {
		t.Run(name, func(t *testing.T) {
			var clock clock
			app := apptest.Start(t, apptest.Options{Now: clock.now, Model: sim.Turns(c.reply)})
			app.Publish(solo("", "max_output_tokens: 100"))
			id := app.Begin("solo", `{}`)
			clock.hurry(t, app, id)
			run := app.Get(id)
			require.Equal(t, kernel.ReasonModelFailed, run.Reason)
			require.Equal(t, c.calls, app.Provider.Calls())
			require.Equal(t, c.estimated, run.Usage.Cost > 0)
			require.Equal(t, run.Usage.Cost, run.Usage.EstimatedCost)
			require.Zero(t, run.Usage.Reserved)
		})
	}
}

func TestAFallbackTakesOverFromAFailingModel(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: func(r sim.Request) sim.Reply {
		if r.Model == "m" {
			return busy("600")
		}
		return sim.Say("from " + r.Model)
	}})
	run := app.Run(solo("", "fallback: claude/m2"), `{}`)
	require.JSONEq(t, `"from m2"`, string(run.Output), run.Message)
}

func TestAHungPoolAndAFloodingTenantSlowNobodyElse(t *testing.T) {
	app := apptest.Start(t, apptest.Options{
		Config: "tenants: {flood: {}, calm: {}}\npools: {search: {concurrency: 9, queue: 50, wait: 5m}}\ntools:\n" +
			tool("search", "effect: read, pool: search, timeout: 5m") + tool("pay", "effect: write"),
		Tools: map[string]http.HandlerFunc{"pay": apptest.Answer(`"paid"`), "search": func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("X-Dizgin-Tenant") == "flood" {
				apptest.Hang(w, r)
			}
		}},
	})
	app.Publish("name: searching\nsteps: [{id: s, tool: search}]")
	app.Publish("name: paying\nsteps: [{id: p, tool: pay}]")
	for range 100 {
		app.BeginFor("flood", "searching", `{}`)
	}
	apptest.Eventually(t, "the flood holds all that it may", func() bool { return len(app.Tools.Calls("search")) >= 8 })
	for _, job := range [][2]string{{"calm", "searching"}, {"calm", "paying"}, {"flood", "paying"}} {
		run := app.Await(app.BeginFor(job[0], job[1], `{}`))
		require.Equal(t, kernel.Succeeded, run.Status, "%v: %s", job, run.Message)
		require.Zero(t, run.Usage.Retries)
	}
}

func TestShardsThatOnlyQueueBehindEachOtherNeverFail(t *testing.T) {
	var clock clock
	release := make(chan struct{})
	app := apptest.Start(t, apptest.Options{
		Now:    clock.now,
		Config: `providers: {main: {base_url: "$MODEL/v1", concurrency: 1, wait: 1ms}}` + "\nprices: {main/m: {input: 1, output: 1}}",
		Model: func(r sim.Request) sim.Reply {
			<-release
			return sayLabels(labels(r))
		},
	})
	app.Publish(labelling("", ""))
	id := app.Begin("labelling", records(8))
	apptest.Eventually(t, "a shard has been turned away more often than any failure is retried", func() bool {
		clock.skip(time.Second)
		require.NoError(t, app.Engine.Sweep(context.Background()))
		return app.Get(id).Usage.Retries > 12
	})
	close(release)
	clock.hurry(t, app, id)
	require.Equal(t, kernel.Succeeded, app.Get(id).Status)
}
