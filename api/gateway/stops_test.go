package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

// loopsUnlessToldToStop searches for ever, unless the latest message asks for something else.
func loopsUnlessToldToStop(r sim.Request) sim.Reply {
	if last := r.Messages[len(r.Messages)-1]; last.Role == chat.User && strings.HasPrefix(last.Text, "Leave it") {
		return sim.Say(sentence(len(r.Messages), 12))
	}
	return searchesForever(r)
}

func TestAPersonsNewMessageLiftsALoopStopThreeTimes(t *testing.T) {
	apptest.Each(t, apptest.Options{Model: loopsUnlessToldToStop}, func(t *testing.T, app *apptest.App) {
		eachWay(t, func(t *testing.T, a api, headers []string, n int) {
			task := "Find the refund policy. " + sentence(n, 4)
			p := newProgram(a, app.Client, task, headers...)
			refusal := p.finish()
			require.Contains(t, refusal.JSON("error.message").Str, "A new message from a person lets it go on")
			for _, harness := range []string{task, "The call failed, so try again: " + refusal.JSON("error.message").Str} {
				stopped, calls := p.items, app.Provider.Calls()
				p.items = append(p.items[:len(stopped):len(stopped)], user(harness))
				requireRefused(t, p.finish(), "repeated_action")
				require.Equal(t, calls, app.Provider.Calls())
				p.items = stopped
			}

			for i := range 5 { // an answer is progress, so these do not add up
				p.items = append(p.items, user("Leave it, and tell me about "+sentence(i, 4)))
				p.finish().OK()
				require.Equal(t, kernel.Running, app.Get(p.run(t)).Status)
				p.items = append(p.items, user("Search once more: "+sentence(10+i, 4)))
				require.Equal(t, http.StatusForbidden, p.finish().Status)
			}
			for i := range 4 {
				calls := app.Provider.Calls()
				p.items = append(p.items, user("Try harder: "+sentence(20+i, 4)))
				refusal = p.finish()
				require.Equal(t, i < 3, app.Provider.Calls() > calls, "message %d", i)
			}
			require.Contains(t, refusal.JSON("error.message").Str, "only an operator can resume run "+p.run(t))
			app.Do(http.MethodPost, "/api/v1/runs/"+p.run(t)+"/resume", nil).OK()
			p.items = append(p.items, user("Leave it, then."))
			p.finish().OK()
			app.RequireReplay(p.run(t))
		})
	})
}

func TestUnderANameARerunStaysStoppedAndANewTaskDoesNot(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: loopsUnlessToldToStop})
	run := func(task string) apptest.Response {
		return newProgram(chatAPI, app.Client, task, runHeader, "r").finish()
	}
	for attempt := range 3 {
		requireRefused(t, run(fmt.Sprintf("Find the refund policy. It is 10:0%d:00.", attempt)), "repeated_action")
	}
	require.Equal(t, 3, app.Provider.Calls())
	app.Do(http.MethodPost, "/gateway/main/v1/embeddings", object{"model": "m", "input": "Leave it, and say hello."}, runHeader, "r").OK()
	run("Leave it, and say hello.").OK()
	requireRefused(t, run("Find the refund policy. It is 10:00:00."), "repeated_action")
}

func TestAPersonsMessageLiftsNoKillSwitchCancelOrReview(t *testing.T) {
	for reason, stop := range map[string]func(app *apptest.App, p *program){
		"kill_switch": func(app *apptest.App, p *program) {
			lift := setSwitch(app, "stop", "workflow", "gateway")
			p.step()
			lift()
		},
		"cancelled": func(app *apptest.App, p *program) {
			app.Do(http.MethodPost, "/api/v1/runs/"+p.run(t)+"/cancel", nil).OK()
		},
		"repeated_action": func(app *apptest.App, p *program) {
			p.finish()
			decide(t, app, p.run(t), "breaker", "reject", nil)
		},
	} {
		app := apptest.Start(t, apptest.Options{Model: loopsUnlessToldToStop, Config: "gateway: {on_trip: review}"})
		p := newProgram(chatAPI, app.Client, "Find the refund policy.")
		p.step()
		stop(app, p)
		p.items = append(p.items, user("Leave it, and say hello."))
		requireRefused(t, p.finish(), reason)
	}
}

func chats(r sim.Request) sim.Reply { return sim.Say(sentence(len(r.Body), 10)) }

func TestDefaultLimitsCountFromAPersonsLastMessage(t *testing.T) {
	for config, refusal := range map[string]string{"": "", "gateway: {limits: {cost_usd: 25}}": "cost_budget", "gateway: {limits: {steps: 5}}": "step_limit"} {
		app := apptest.Start(t, apptest.Options{Model: costing(1_000_000, 10, chats), Config: config + "\ntenants: {default: {budget_usd_per_day: 1000}}"})
		p := newProgram(messagesAPI, app.Client, "Hello.")
		response := p.finish()
		for i := 0; i < 20 && response.Status == http.StatusOK; i++ {
			p.items = append(p.items, user(sentence(i, 5)))
			response = p.finish()
		}
		if refusal == "" {
			response.OK()
		} else {
			requireRefused(t, response, refusal)
		}
		app.RequireReplay(p.run(t))
	}
}

func TestOnlyAPersonAfterAFinishedTurnStartsTheDefaultLimitsAgain(t *testing.T) {
	model := costing(1_000_000, 10, func(r sim.Request) sim.Reply {
		if r.System() == "Work." {
			return pages(100)(r)
		}
		return chats(r)
	})
	for name, next := range map[string]func(p *program, i int){
		"a template": func(p *program, i int) {
			p.items = append(p.items, user(fmt.Sprintf("Go on with the work. This is round %d of many.", i)))
		},
		"a new thread":      func(p *program, i int) { p.items = []any{user(sentence(i, 8))} },
		"notes at its work": func(p *program, i int) { p.system, p.items = "Work.", append(p.items, user(sentence(i, 8))) },
	} {
		app := apptest.Start(t, apptest.Options{Model: model, Config: "tenants: {default: {budget_usd_per_day: 1000}}"})
		p := newProgram(chatAPI, app.Client, "Begin.", runHeader, "r")
		p.tool = page
		response, _ := p.step()
		for i := 0; i < 20 && response.Status == http.StatusOK; i++ {
			next(p, i)
			response, _ = p.step()
		}
		requireRefused(t, response, "cost_budget")
		p.items = append(p.items, user("Thank you. What is the weather like?"))
		response, _ = p.step()
		require.Equal(t, name == "a template", response.Status == http.StatusOK, name)
		app.RequireReplay(p.run(t))
	}
}

func TestTheDefaultStepLimitIsAThreadsAndLeavesEmbeddingsOut(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: costing(10, 1, func(r sim.Request) sim.Reply { return sim.Call("read_page", object{"page": r.Results()}) })})
	var response apptest.Response
	for i := range 501 {
		response = app.Do(http.MethodPost, "/gateway/main/v1/embeddings", object{"model": "m", "input": page(i)}, runHeader, "r").OK()
	}
	require.Zero(t, app.Get(runOf(response)).Usage.Steps)
	p := newProgram(chatAPI, app.Client, "Read every page.", runHeader, "r")
	p.tool = page
	for response, _ = p.step(); response.Status == http.StatusOK && p.calls <= 500; response, _ = p.step() {
		p.items = append(p.items[:1:1], p.items[len(p.items)-2:]...)
	}
	requireRefused(t, response, "step_limit")
	require.Equal(t, 500, p.calls)
}

func TestAStopAtTheTenantsBudgetEndsWithItsDay(t *testing.T) {
	var c clock
	options := apptest.Options{Model: costing(100_000, 0, pages(1000)), Now: c.now, Config: "tenants: {default: {budget_usd_per_day: 1}}"}
	apptest.Each(t, options, func(t *testing.T, app *apptest.App) {
		for _, headers := range namings("r") {
			p := newProgram(chatAPI, app.Client, "Read the pages.", headers...)
			p.tool = page
			for day := 1; day <= 2; day++ {
				refusal := p.finish()
				requireRefused(t, refusal, "tenant_budget")
				require.Equal(t, 3*day, p.calls)
				stored := commits(t, app)
				require.Contains(t, p.finish().JSON("error.message").Str, c.now().UTC().Format(time.DateOnly))
				require.Equal(t, stored, commits(t, app))
				c.skip(t, app, 24*time.Hour)
			}
			if headers != nil {
				require.Equal(t, kernel.Running, app.Get(openAdapter(t, app, "r").id).Status)
			}
			app.RequireReplay(p.run(t))
		}
	})
}

func TestAGuardrailsCallDoesNotUseUpAPersonsMessage(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: loopsUnlessToldToStop})
	const message = "Leave it, and say hello."
	p := newProgram(chatAPI, app.Client, "Find the refund policy.", runHeader, "r")
	requireRefused(t, p.finish(), "repeated_action")
	guardrail := newProgram(chatAPI, app.Client, message, runHeader, "r")
	guardrail.system = "Is this safe?"
	guardrail.finish().OK()
	p.items = append(p.items, user(message))
	p.finish().OK()
}

func TestAHarnessesWordsLiftNoStop(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: searchesForever})
	for text, lifts := range map[string]bool{
		"Observation: No results.": false, "<system-reminder>Your list of things to do is empty.</system-reminder>": false,
		"FIND THE REFUND POLICY!": false, "Error: that is the wrong place. Look in the wiki.": true,
	} {
		p := newProgram(chatAPI, app.Client, "Find the refund policy.")
		requireRefused(t, p.finish(), "repeated_action")
		p.items = append(p.items, user(text))
		response, _ := p.step()
		require.Equal(t, lifts, response.Status == http.StatusOK, text)
	}
}

func TestNewOutputInTheUsersRoleStartsNoLimitAgain(t *testing.T) {
	for answer, report := range map[string]string{
		"read_page(%d)": "Tool output: %s", "Eylem: oku[sayfa %d]": "Gözlem: %s", "行动：读取[第%d页]": "工具返回：%s",
		"```bash\ncat page%d.txt\n```": "%s", `{"tool":"read","page":%d}`: "%s",
		"Here is version %d.": "The tests failed with this output:\n%s\nPlease fix the code.",
	} {
		app := apptest.Start(t, apptest.Options{Model: costing(1_000_000, 10, func(r sim.Request) sim.Reply { return sim.Say(fmt.Sprintf(answer, r.Turn())) })})
		h := harness{note: func(n int) string { return fmt.Sprintf(report, sentence(n, 20)) }}
		response, _ := h.drive(newProgram(chatAPI, app.Client, "Begin."), 15)
		requireRefused(t, response, "cost_budget")
	}
}

func TestAChatOutlastsItsSideCalls(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: costing(100_000, 0, chats)})
	p := newProgram(chatAPI, app.Client, "Hello.", runHeader, "r")
	for turn := range 10 {
		p.finish().OK()
		for i := range 14 {
			app.Do(http.MethodPost, chatPath, chatAPI.ask("Is this relevant? "+sentence(100*turn+i, 9)), runHeader, "r").OK()
		}
		p.items = append(p.items, user(sentence(-turn, 5)))
	}
}

func TestAnAnswerThatIsCutEachTimeIsNotAskedForAgainAndAgain(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: sim.Turns(sim.Say(strings.Repeat("I will now check the file once more. ", 2000)))})
	request := with(chatAPI.ask("Check the file."), "max_tokens", 60_000)
	for range 3 {
		openStream(t, app.Client, chatPath, request, runHeader, "r").read(-1)
	}
	requireRefused(t, app.Do(http.MethodPost, chatPath, request, runHeader, "r"), "repeated_action")
}
