package mcp_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestAKeysCallsShareARun(t *testing.T) {
	o := shop("")
	o.Tools["lamp"] = apptest.Answer("ok")
	apptest.Each(t, o, func(t *testing.T, app *apptest.App) {
		c := connect(t, app.Client)
		var requests []*request
		for i := range 200 {
			requests = append(requests, c.begin("look", fmt.Sprintf(`{"id":%d}`, i)))
		}
		runs := map[string]bool{}
		for i, q := range requests {
			runs[q.result().says(fmt.Sprintf(`{"id":%d}`, i)).run] = true
		}
		for _, on := range []string{"true", "false", "true"} {
			require.Equal(t, "ok\n", c.call("lamp", `{"on":`+on+`}`).text)
		}
		run := c.call("lamp", `{"on":true}`).says("already made").run
		require.Len(t, app.Tools.Calls("lamp"), 3)
		require.Equal(t, map[string]bool{run: true}, runs)
		require.Len(t, app.Tools.Calls("look"), 200)
		require.Equal(t, 204, app.Get(run).Usage.ToolCalls)
		require.NotEqual(t, run, connect(t, app.As(auth.Runner, "")).call("look", "{}").run)
		app.RequireReplay(run)
	})
}

func TestALoopStopsItsCallsForAWhileAndNoOthers(t *testing.T) {
	var clock clock
	o := shop("")
	o.Now = clock.now
	app := apptest.Start(t, o)
	c := connect(t, app.Client)
	held := c.hold("refund", order)
	for range 3 {
		c.call("look", order).says("done")
	}
	c.call("look", `{"order":8}`).says("done")
	decide(t, app, "approve")
	held.result().says("done")
	for range 2 {
		stopped := c.call("look", order).fails("repeated_action")
		require.Contains(t, stopped.text, "refused until 5m0s after")
		require.Equal(t, kernel.Stopped, app.Get(stopped.run).Status)
	}
	clock.skip(t, app, 6*time.Minute)
	c.call("look", order).says("done")

	named := connect(t, app.Client, "X-Dizgin-Run", "job")
	for range 3 {
		named.call("look", order).says("done")
	}
	run := named.call("lamp", order).fails("repeated_action").run
	app.Do("POST", "/api/v1/runs/"+run+"/resume", nil).OK()
	named.call("lamp", order).says("done")
}

func TestLimitsAndBudgetsHold(t *testing.T) {
	var clock clock
	o := shop(`
  pay: {url: $TOOLS/pay, effect: read, cost_usd: 1}
gateway: {limits: {tool_calls: 2}}
tenants: {default: {}, poor: {budget_usd_per_day: 1.5}}`)
	o.Now = clock.now
	app := apptest.Start(t, o)
	c := connect(t, app.Client)
	c.call("look", `{"id":1}`).says("done")
	c.call("look", `{"id":2}`).says("done")
	c.call("look", `{"id":3}`).fails("tool_call_limit")
	c.call("lamp", `{"id":4}`).fails("tool_call_limit")
	clock.skip(t, app, 6*time.Minute)
	c.call("look", `{"id":3}`).says("done")

	poor := connect(t, app.As(auth.Runner, "poor"))
	require.Equal(t, 1.0, app.Get(poor.call("pay", `{"id":1}`).run).Usage.Cost.USD())
	poor.call("pay", `{"id":2}`).fails("tenant_budget")
	poor.call("pay", `{"id":3}`).fails("tenant_budget")
	require.Len(t, app.Tools.Calls("pay"), 1)
	clock.skip(t, app, 24*time.Hour)
	poor.call("pay", `{"id":3}`).says("done")
}

func TestAKillSwitchRefusesCallsUntilItIsLifted(t *testing.T) {
	app := apptest.Start(t, shop(""))
	c := connect(t, app.Client)
	set := func(tool, action string) (lift func()) {
		id := app.Do("POST", "/api/v1/killswitches", map[string]string{"tool": tool, "action": action, "reason": "an incident"}).OK().JSON("id").Str
		return func() { app.Do("DELETE", "/api/v1/killswitches/"+id, nil).OK() }
	}
	for i, action := range []string{"pause", "stop"} {
		args, lift := fmt.Sprintf(`{"id":%d}`, i), set("lamp", action)
		require.Contains(t, c.call("lamp", args).fails("kill_switch").text, "an incident")
		c.call("look", args).says("done")
		lift()
		require.Len(t, app.Tools.Calls("lamp"), i)
		c.call("lamp", args).says("done")
	}

	lift := set("lamp", "pause")
	patient := connect(t, app.Client, "X-Dizgin-Wait", "1m").hold("lamp", order)
	lift()
	patient.result().says("done")

	held := c.hold("refund", order)
	set("refund", "stop")
	held.result().fails("kill_switch")
	require.Empty(t, items(app, ""))
	require.Empty(t, app.Tools.Calls("refund"))
}

// agent asks its model through the gateway, and takes the model's calls to /mcp until it has an answer.
func agent(c client, task string) (runs map[string]bool) {
	runs = map[string]bool{}
	messages := []any{map[string]any{"role": "user", "content": task}}
	for {
		answer := c.Do("POST", "/gateway/main/v1/chat/completions", map[string]any{"model": "m", "messages": messages}).OK()
		runs[answer.Header.Get("X-Dizgin-Run-Id")] = true
		messages = append(messages, answer.JSON("choices.0.message").Value())
		calls := answer.JSON("choices.0.message.tool_calls").Array()
		if len(calls) == 0 {
			return runs
		}
		for _, call := range calls {
			args, _ := json.Marshal(gjson.Parse(call.Get("function.arguments").Str).Value())
			result := c.call(strings.TrimPrefix(call.Get("function.name").Str, "mcp__dizgin__"), string(args)).says("done")
			runs[result.run] = true
			messages = append(messages, map[string]any{"role": "tool", "tool_call_id": call.Get("id").Str, "content": result.text})
		}
	}
}

func onlyRun(t *testing.T, runs map[string]bool) string {
	t.Helper()
	assert.Len(t, runs, 1)
	return slices.Collect(maps.Keys(runs))[0]
}

func TestACallJoinsTheRunOfTheModelThatAskedForIt(t *testing.T) {
	o := shop("")
	o.Model = sim.Turns(sim.Call("mcp__dizgin__look", `{"order": 7}`).And("lamp", `{"level": 0.50}`), sim.Say("Done."))
	apptest.Each(t, o, func(t *testing.T, app *apptest.App) {
		c := connect(t, app.As(auth.Runner, ""), "X-Dizgin-Run", "of-the-connection")
		for i := range 3 {
			run := onlyRun(t, agent(c, fmt.Sprint("Task ", i)))
			require.Equal(t, []int{2, 1}, []int{app.Get(run).Usage.ToolCalls, app.Get(run).Usage.Effects})
			app.RequireReplay(run)
		}
		require.Len(t, app.Tools.Calls("lamp"), 3)
		require.Equal(t, "of-the-connection", app.Get(c.call("look", order).run).Name, "no model waits for this one")
	})
}

func TestACallThatPassesTheGateTooHasOneItemAndOneEffect(t *testing.T) {
	for _, tenant := range []string{"default", "quiet"} {
		o := shop("tenants: {default: {}, quiet: {payloads: digests}}")
		o.Model = sim.Turns(sim.Call("mcp__dizgin__refund", `{"amount": 49.90}`), sim.Say("Done."))
		apptest.Each(t, o, func(t *testing.T, app *apptest.App) {
			c := connect(t, app.As(auth.Runner, tenant))
			for i, verdict := range []func(){
				func() { decide(t, app, "approve") },
				func() { decide(t, app, "edit", map[string]int{"amount": 20}) },
			} {
				var run string
				var working sync.WaitGroup
				working.Go(func() { run = onlyRun(t, agent(c, fmt.Sprint("Refund ", i))) })
				verdict()
				working.Wait()
				require.Len(t, items(app, "?status=all&run="+run), 1)
				require.Equal(t, `["succeeded"]`, app.Do("GET", "/api/v1/effects?run="+run, nil).JSON("items.#.status").Raw)
				require.Equal(t, 1, app.Get(run).Usage.ToolCalls)
			}
			made := app.Tools.Calls("refund")
			require.Len(t, made, 2)
			require.JSONEq(t, `{"amount":49.90}`, made[0].Args)
			require.JSONEq(t, `{"amount":20}`, made[1].Args)
		})
	}
}
