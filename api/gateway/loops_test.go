package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestHealthyRunHasTheTraceOfAHostedOne(t *testing.T) {
	apptest.Each(t, apptest.Options{Model: costing(1000, 100, pages(2))}, func(t *testing.T, app *apptest.App) {
		for _, a := range apis {
			p := newProgram(a, app.As(auth.Runner, ""), "Read the pages.")
			p.tool = page
			p.finish().OK()

			id := p.run(t)
			var types []string
			for _, e := range app.Events(id) {
				types = append(types, string(e.Type))
			}
			const turn = "model_called model_answered tool_called tool_answered "
			require.Equal(t, "run_started "+turn+turn+"model_called model_answered", strings.Join(types, " "), a.name)
			call, result := app.Events(id, kernel.ToolCalled)[1], app.Events(id, kernel.ToolAnswered)[1]
			require.Equal(t, []any{"read_page", 2}, []any{call.Tool, call.Number})
			require.Equal(t, `{"page":2}`, payload(t, app, id, call.Input))
			require.Equal(t, page(2), payload(t, app, id, result.Output))
			require.Equal(t, kernel.Usage{Steps: 3, ToolCalls: 2, InputTokens: 3000, OutputTokens: 300, Cost: 13_500}, app.Get(id).Usage)
			app.RequireReplay(id)
		}
	})
}

func payload(t *testing.T, app *apptest.App, run string, ref kernel.Ref) string {
	t.Helper()
	body, err := app.Runs.Reader.Payload(context.Background(), apptest.Admin, run, ref)
	require.NoError(t, err)
	return string(body)
}

func TestLoopIsStoppedWithOnlyTheBaseURLChanged(t *testing.T) {
	apptest.Each(t, apptest.Options{Model: costing(1000, 100, searchesForever)}, func(t *testing.T, app *apptest.App) {
		for i, a := range apis {
			p := newProgram(a, app.Client, "Find the refund policy.")
			requireRefused(t, p.finish(), "repeated_action")
			require.Equal(t, 3*(i+1), app.Provider.Calls(), a.name)

			stored := commits(t, app)
			for range 5 {
				requireRefused(t, p.finish(), "repeated_action")
			}
			require.Equal(t, stored, commits(t, app), "a repeated refusal is not stored")
			run := app.Get(p.run(t))
			require.Equal(t, kernel.Stopped, run.Status)
			require.Contains(t, run.Message, "search was called with the same arguments and gave the same result at steps 1, 2 and 3")
			require.EqualValues(t, 2200, run.Usage.WastedTokens)
			app.RequireReplay(run.ID)
		}
	})
}

func TestLoopIsStoppedWhereTheProviderKeepsTheHistory(t *testing.T) {
	options := apptest.Options{Model: costing(9000, 100, searchesForever), Config: "tenants: {private: {payloads: digests}}"}
	apptest.Each(t, options, func(t *testing.T, app *apptest.App) {
		for _, tenant := range []string{"default", "private"} {
			client := app.As(auth.Runner, tenant)
			response := client.Do(http.MethodPost, responsesPath, responsesAPI.ask("Find the refund policy.")).OK()
			id, calls := runOf(response), 0
			for ; response.Status == http.StatusOK; calls++ {
				_, asked := responsesAPI.turn(response)
				response = client.Do(http.MethodPost, responsesPath, object{
					"model": "m", "previous_response_id": response.JSON("id").Str, "input": []any{responsesAPI.result(asked[0], "No results.")},
				})
				require.Equal(t, id, runOf(response))
			}
			requireRefused(t, response, "repeated_action")
			require.Equal(t, 3, calls)
			require.Greater(t, app.Events(id, kernel.ModelCalled)[1].ContextTokens, int64(9100), "the kept history is reserved for")
		}
	})
}

func TestTextTurnsAreJudged(t *testing.T) {
	apptest.Each(t, apptest.Options{Model: sim.Turns(sim.Say("Thanks! Let me know if there is anything else."))}, func(t *testing.T, app *apptest.App) {
		polite := newProgram(chatAPI, app.Client, "Review the draft.")
		response, _ := polite.step()
		for ; response.Status == http.StatusOK; response, _ = polite.step() {
			polite.items = append(polite.items, with(user("You are welcome!"), "name", "critic"))
		}
		requireRefused(t, response, "repeated_action")
		require.LessOrEqual(t, app.Provider.Calls(), 5)
		app.RequireReplay(polite.run(t))

		chat := newProgram(chatAPI, app.Client, "Hello.")
		for i := range 20 {
			chat.finish().OK()
			chat.items = append(chat.items, user(page(i)))
		}
		require.Empty(t, app.Events(chat.run(t), kernel.Stalled), "the same answer to a new message is no stall")

		for i := range 20 {
			response = app.Do(http.MethodPost, chatPath, chatAPI.ask("Label this: "+page(i)), runHeader, "classifier").OK()
		}
		require.Empty(t, app.Events(runOf(response), kernel.Stalled))
	})
}

func TestRetriesAreNotLoops(t *testing.T) {
	var failing atomic.Bool
	model := func(r sim.Request) sim.Reply {
		if failing.Load() {
			return sim.Reply{Status: http.StatusServiceUnavailable, Text: "Busy."}
		}
		return pages(1)(r)
	}
	apptest.Each(t, apptest.Options{Model: model, Config: "gateway: {limits: {steps: 2}}"}, func(t *testing.T, app *apptest.App) {
		p := newProgram(chatAPI, app.Client, "Read the page.")
		p.step()
		failing.Store(true)
		for range 6 { // a framework's retries do not say that they are
			response, _ := p.step()
			require.Equal(t, http.StatusServiceUnavailable, response.Status)
			require.Contains(t, string(response.Body), "Busy.")
		}
		failing.Store(false)
		sent := p.items
		p.finish().OK()
		for retry := range 6 { // the answer was lost on its way
			p.items, p.headers = sent, []string{"X-Stainless-Retry-Count", fmt.Sprint(retry + 1)}
			p.finish().OK()
		}
		usage := app.Get(p.run(t)).Usage
		require.Equal(t, []int{2, 1, 12}, []int{usage.Steps, usage.ToolCalls, usage.Retries})
		require.Empty(t, app.Events(p.run(t), kernel.Stalled, kernel.Tripped))
		app.RequireReplay(p.run(t))
	})
}

func TestObserveModeCountsEveryCallOfALoopAsWaste(t *testing.T) {
	options := apptest.Options{Model: costing(17_500, 500, searchesForever), Config: "gateway: {mode: observe, limits: {steps: 5}}"}
	apptest.Each(t, options, func(t *testing.T, app *apptest.App) {
		p := newProgram(chatAPI, app.Client, "Find the refund policy.")
		for range 1 + 22 {
			response, _ := p.step()
			response.OK()
		}
		run := app.Get(p.run(t))
		require.Equal(t, kernel.Running, run.Status)
		require.Equal(t, money.Micros(22*60_000), run.Usage.WastedCost)
		require.EqualValues(t, 22*18_000, run.Usage.WastedTokens)
		var observed []string
		for _, e := range app.Events(run.ID, kernel.Tripped) {
			require.True(t, e.Observed)
			observed = append(observed, e.Reason)
		}
		require.Equal(t, []string{"repeated_action", "step_limit"}, observed)
		app.RequireReplay(run.ID)
	})
}

func TestObservedLoopsLastCallIsWasteEvenIfItIsReworded(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Config: "gateway: {mode: observe}", Model: costing(1000, 0, func(r sim.Request) sim.Reply {
		return sim.Call("search", object{"q": "refund policy for damaged goods" + strings.Repeat(" please", r.Turn())})
	})})
	a, p := openAdapter(t, app, "r"), newProgram(chatAPI, app.Client, "Find the refund policy.", runHeader, "r")
	for range 1 + 8 {
		p.step()
	}
	a.post("/finish", object{"status": "succeeded"})
	wasted, called := app.Events(a.id, kernel.Wasted), app.Events(a.id, kernel.ModelCalled)
	require.Equal(t, []int{called[8].Call}, wasted[len(wasted)-1].Calls)
}

func TestAgentsThatAreShownOneHistoryHearItOnce(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: pages(1)})
	p := newProgram(chatAPI, app.Client, "Read the page.", runHeader, "r")
	p.step()
	shared := p.items
	for critic := range 6 {
		p.system, p.items = fmt.Sprint("You are critic ", critic), shared
		p.finish().OK()
	}
	require.Equal(t, 1, app.Get(p.run(t)).Usage.ToolCalls)
	require.Empty(t, app.Events(p.run(t), kernel.Stalled))
}

func TestPollingToolIsNoLoop(t *testing.T) {
	app := apptest.Start(t, apptest.Options{
		Model:  sim.Turns(sim.Call("job_status", `{"job":1}`)),
		Config: `tools: {job_status: {url: "$TOOLS/status", effect: read, poll: true}}` + "\ngateway: {limits: {tool_calls: 10}}",
	})
	p := newProgram(chatAPI, app.Client, "Wait for the job.")
	requireRefused(t, p.finish(), "tool_call_limit")
	require.Equal(t, 10, p.calls)
}

func TestHandoffsOfTheAgentsSDKAreEdges(t *testing.T) {
	model := func(r sim.Request) sim.Reply {
		if r.System() == "Triage." {
			return sim.Call("transfer_to_billing", "{}")
		}
		return sim.Call("transfer_to_triage", "{}")
	}
	apptest.Each(t, apptest.Options{Model: model}, func(t *testing.T, app *apptest.App) {
		p := newProgram(responsesAPI, app.Client, "Where is my refund?")
		p.tool = func(int) string { return `{"assistant": "Other"}` }
		response, calls := apptest.Response{}, 1
		for turn := 0; calls > 0; turn++ {
			p.system = []string{"Triage.", "Billing."}[turn%2]
			response, calls = p.step()
		}
		requireRefused(t, response, "repeated_handoff")
		require.Contains(t, response.JSON("error.message").Str, "triage → billing → triage")
		id := p.run(t)
		require.Equal(t, []string{"", "billing", "triage"}, agents(app, id))
		require.Equal(t, []string{"agent transfer billing", "billing transfer triage", "triage transfer billing"}, edges(app, id))
		require.Empty(t, app.Events(id, kernel.ToolCalled))
		app.RequireReplay(id)
	})
}

func TestSupervisorsTransferBackIsAnEdge(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: sim.Turns(
		sim.Call("transfer_to_researcher", "{}"), sim.Call("read_page", `{"page":1}`), sim.Say("The fee is 3 euros."), sim.Say("It costs 3 euros."),
	)})
	p := newProgram(chatAPI, app.Client, "What is the fee?")
	p.system = "You manage a researcher."
	p.step()
	p.items[1] = object{"role": "assistant", "name": "supervisor", "tool_calls": []any{call(p.items[2].(object)["tool_call_id"], "transfer_to_researcher")}}
	p.system = "You research."
	p.finish().OK()
	// The supervisor sees only the worker's last message, and a transfer that the framework wrote.
	p.system, p.items = "You manage a researcher.", append(p.items[:3:3], p.items[5],
		object{"role": "assistant", "name": "researcher", "tool_calls": []any{call("1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed", "transfer_back_to_supervisor")}},
		chatAPI.result("1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed", "Successfully transferred back to supervisor"))
	p.finish().OK()
	require.Equal(t, []string{"supervisor transfer researcher", "researcher transfer supervisor"}, edges(app, p.run(t)))
	app.RequireReplay(p.run(t))
}

func call(id any, name string) object {
	return object{"id": id, "type": "function", "function": object{"name": name, "arguments": "{}"}}
}

func crewPrompt(role string) string {
	return "You are " + role + ". You know the bank.\nYour personal goal is: Help.\nUse this format:\nAction: a tool\nAction Input: JSON\nObservation: its result"
}

func TestCrewAIDelegationIsAnEdgeEachWay(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: func(r sim.Request) sim.Reply {
		if strings.Contains(r.System(), "Crew Manager") && r.Turn() == 0 {
			return sim.Call("delegate_work_to_coworker", object{"task": "Find the fee.", "context": "", "coworker": "fee analyst"})
		}
		return sim.Say("Final Answer: 3 euros, says " + r.System()[8:20])
	}})
	manager := newProgram(chatAPI, app.Client, "What is the fee?", runHeader, "crew")
	manager.system = crewPrompt("Crew Manager")
	manager.tool = func(int) string {
		analyst := newProgram(chatAPI, app.Client, "Find the fee.", runHeader, "crew")
		analyst.system = crewPrompt("Fee Analyst")
		return analyst.finish().OK().JSON("choices.0.message.content").Str
	}
	manager.finish().OK()
	id := manager.run(t)
	require.Equal(t, []string{"Crew Manager", "Fee Analyst", "Crew Manager"}, agents(app, id))
	require.Equal(t, []string{"Crew Manager delegate Fee Analyst", "Fee Analyst return Crew Manager"}, edges(app, id))
	require.Equal(t, "Find the fee.", app.Events(id, kernel.Handoff)[0].Detail)
}

func TestCrewAILoopInTextIsStoppedEveryTimeItRuns(t *testing.T) {
	const turn = "Thought: I should search.\nAction: search\nAction Input: {\"q\": \"fees\"}"
	remarks := []string{"", "\n\nYou have called 'search' with the same arguments 2 times in a row", "\n\n\nYou ONLY have access to the following tools"}
	apptest.Each(t, apptest.Options{Model: sim.Turns(sim.Say(turn))}, func(t *testing.T, app *apptest.App) {
		// The second time, the history is the stopped run's too, so it cannot tell them apart to the end.
		for range 2 {
			p, before := newProgram(chatAPI, app.Client, "What is the fee?"), app.Provider.Calls()
			p.system = crewPrompt("Fee Analyst")
			response, _ := p.step()
			for i := 0; response.Status == http.StatusOK; i++ {
				p.items[len(p.items)-1] = object{"role": "assistant", "content": turn + "\nObservation: No results." + remarks[i%3]}
				p.items = append(p.items, user("Analyze the tool result. If requirements are met, provide the Final Answer."))
				response, _ = p.step()
			}
			requireRefused(t, response, "repeated_action")
			require.Equal(t, 3, app.Provider.Calls()-before)
			called := app.Events(p.runs[0], kernel.ToolCalled)[0]
			require.Equal(t, []string{"Fee Analyst", "search", `{"q":"fees"}`}, []string{called.Agent, called.Tool, payload(t, app, p.runs[0], called.Input)})
			app.RequireReplay(runOf(response))
		}
	})
}

func TestNamedAgentsInTurnAreEdges(t *testing.T) {
	app := apptest.Start(t, apptest.Options{})
	var response apptest.Response
	for i, agent := range []string{"yazar", "ele%C5%9Ftirmen", "yazar"} {
		response = app.Do(http.MethodPost, chatPath, chatAPI.ask(page(i)), runHeader, "graph", "X-Dizgin-Agent", agent, "X-Dizgin-Workflow", "essay").OK()
	}
	require.Equal(t, []string{"yazar next eleştirmen", "eleştirmen next yazar"}, edges(app, runOf(response)))
	require.Equal(t, 2, app.Events(runOf(response), kernel.Handoff)[1].Edge.Round)
	require.Equal(t, "essay", app.Get(runOf(response)).Workflow)
}

func TestTheEffectLimitHoldsWithoutAnAdapter(t *testing.T) {
	app := apptest.Start(t, apptest.Options{
		Config: "gateway: {limits: {effects: 3}}\ntools: {refund: {url: '$TOOLS/refund', effect: write}}",
		Model: func(r sim.Request) sim.Reply {
			if r.Turn() == 6 {
				return sim.Say("Done.")
			}
			return sim.Call("refund", object{"order": r.Turn()})
		},
	})
	p := newProgram(chatAPI, app.Client, "Refund them.")
	requireRefused(t, p.finish(), "effect_limit")
	require.Equal(t, 3, p.calls)
	app.RequireReplay(p.run(t))
}
