package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/tests/apptest"
)

// startStrict has a model that thinks and then calls what a message names, with no text between. lastAsked gives its latest request.
func startStrict(t *testing.T, config string) (app *apptest.App, lastAsked func() string) {
	var asked atomic.Pointer[[]byte]
	model := func(r sim.Request) sim.Reply {
		asked.Store(&r.Body)
		if last := r.Messages[len(r.Messages)-1]; last.Role != chat.User || !strings.HasSuffix(last.Text, "}") || strings.HasPrefix(last.Text, "[Dizgin]") {
			return sim.Say("Done.")
		}
		return sim.Reply{Thinking: "They want their money back.", Calls: doesAsTold(r).Calls}
	}
	app = apptest.Start(t, apptest.Options{Config: "tools: {refund: {effect: irreversible}}\n" + config, Model: sim.Strict(model)})
	return app, func() string { return string(*asked.Load()) }
}

// eachRuling runs a test for each way in which a changed call can stand among others. decide rules on it.
func eachRuling(t *testing.T, app *apptest.App, test func(t *testing.T, prompt string, decide func(), edited bool)) {
	const search = `search {"q":"x"}`
	for _, action := range []string{"edit", "reject"} {
		for name, calls := range map[string]string{"alone": refundOf(7), "first": refundOf(7) + "\n" + search + "\n" + search, "last": search + "\n" + refundOf(7)} {
			t.Run(action+" "+name, func(t *testing.T) {
				value := map[string]any{"edit": object{"order": 555}}[action]
				test(t, t.Name()+"\n"+calls, func() { rule(app, awaitItems(t, app, 1)[0], action, value) }, action == "edit")
			})
		}
	}
}

func TestAWholeHistoryStaysValidAfterAnEditOrARejection(t *testing.T) {
	app, lastAsked := startStrict(t, "")
	for _, a := range apis {
		eachRuling(t, app, func(t *testing.T, prompt string, decide func(), edited bool) {
			p := payingProgram(a, app.Client, prompt)
			answer := p.stepLater()
			decide()
			answer().OK()
			p.say("Go on.")
			p.finish().OK()
			p.run(t)
			require.Equal(t, edited, strings.Contains(lastAsked(), `:555}`), lastAsked())
			require.Equal(t, !edited, strings.Contains(lastAsked(), "Not this one."))
			if a.path == messagesPath || a.path == responsesPath && edited {
				require.Contains(t, lastAsked(), "They want their money back.")
			}
		})
	}
}

// outputsFor answers each call of a response, and goes on.
func outputsFor(response apptest.Response) (items []any) {
	for _, id := range texts(response, "output.#.call_id") {
		items = append(items, responsesAPI.result(id, "ok"))
	}
	return append(items, user("Go on."))
}

func TestWhatOpenAIKeepsStaysValidAfterAnEditOrARejection(t *testing.T) {
	app, lastAsked := startStrict(t, "")
	ask := func(request object) apptest.Response { return app.Do(http.MethodPost, responsesPath, request) }
	for _, member := range []string{"previous_response_id", "conversation"} {
		eachRuling(t, app, func(t *testing.T, prompt string, decide func(), edited bool) {
			request := responsesAPI.ask(prompt)
			if member == "conversation" {
				request[member] = app.Do(http.MethodPost, "/gateway/main/v1/conversations", object{}).OK().JSON("id").Str
			}
			answer := later(func() apptest.Response { return ask(request) })
			decide()
			response := answer().OK()
			for turn := range 2 {
				if request["input"] = outputsFor(response); member != "conversation" {
					request[member] = response.JSON("id").Str
				}
				response = ask(request).OK()
				require.Equal(t, turn == 0, strings.Contains(lastAsked(), map[bool]string{true: `:555}`, false: "Not this one."}[edited]), "the model is told once: %s", lastAsked())
			}
		})
	}
}

func TestAReferenceToAChangedItemIsReplaced(t *testing.T) {
	app, lastAsked := startStrict(t, "")
	eachRuling(t, app, func(t *testing.T, prompt string, decide func(), edited bool) {
		answer := later(func() apptest.Response { return app.Do(http.MethodPost, responsesPath, responsesAPI.ask(prompt)) })
		decide()
		response, input := answer().OK(), []any{user(prompt)}
		// Some frameworks put each result right after its call.
		for _, item := range response.JSON("output").Array() {
			if input = append(input, object{"type": "item_reference", "id": item.Get("id").Str}); item.Get("call_id").Exists() {
				input = append(input, responsesAPI.result(item.Get("call_id").Str, "ok"))
			}
		}
		next := app.Do(http.MethodPost, responsesPath, with(responsesAPI.ask(""), "input", append(input, user("Go on.")))).OK()
		require.Equal(t, runOf(response), runOf(next))
		require.Equal(t, edited, strings.Contains(lastAsked(), `:555}`), lastAsked())
		require.Equal(t, !edited, strings.Contains(lastAsked(), "Not this one."))
	})
}

func TestAProgramCanGoOnFromAnAnswerThatItNeverGot(t *testing.T) {
	app, lastAsked := startStrict(t, "gateway: {hold: 1ms}")
	conversation := app.Do(http.MethodPost, "/gateway/main/v1/conversations", object{}).OK().JSON("id").Str
	requireRefused(t, app.Do(http.MethodPost, responsesPath, with(responsesAPI.ask(refundOf(1)), "conversation", conversation)), "approval")
	app.Do(http.MethodPost, responsesPath, with(responsesAPI.ask("Never mind."), "conversation", conversation)).OK()
	require.Contains(t, lastAsked(), "was not run")

	events := openStream(t, app.Client, responsesPath, responsesAPI.ask(refundOf(2))).read(-1)
	app.Do(http.MethodPost, responsesPath, with(responsesAPI.ask("Never mind."), "previous_response_id", gjson.Get(events[0], "response.id").Str)).OK()
	require.Contains(t, lastAsked(), "was not run")
}

func TestANoteThatHadToFollowACallGoesBackBeforeIt(t *testing.T) {
	app, lastAsked := startStrict(t, "")
	prompt := `search {"q":"x"}` + "\n" + refundOf(7)
	s := openStream(t, app.Client, messagesPath, messagesAPI.ask(prompt))
	rule(app, awaitItems(t, app, 1)[0], "reject", nil)
	var blocks []object
	events := s.read(-1)
	for _, data := range events {
		event := gjson.Parse(data)
		if block, ok := event.Get("content_block").Value().(object); ok {
			blocks = append(blocks, block)
		}
		for _, name := range []string{"thinking", "signature", "text"} {
			if piece := event.Get("delta." + name); piece.Exists() {
				blocks[len(blocks)-1][name] = fmt.Sprint(blocks[len(blocks)-1][name], piece.Str)
			}
		}
	}
	require.Equal(t, "text", blocks[2]["type"])
	blocks[1]["input"] = object{"q": "x"}
	history := []any{user(prompt), object{"role": "assistant", "content": blocks}, messagesAPI.result(blocks[1]["id"].(string), "ok")}
	require.Equal(t, s.run(), runOf(app.Do(http.MethodPost, messagesPath, with(messagesAPI.ask(""), "messages", history)).OK()))
	require.Equal(t, `["thinking","text","tool_use"]`, gjson.Get(lastAsked(), "messages.1.content.#.type").Raw)
}

func TestAChangedItemThatIsAddedToAConversationLosesItsID(t *testing.T) {
	app, _ := startStrict(t, "")
	answer := later(func() apptest.Response { return app.Do(http.MethodPost, responsesPath, responsesAPI.ask(refundOf(7))) })
	rule(app, awaitItems(t, app, 1)[0], "reject", nil)
	items, _ := responsesAPI.turn(answer().OK())
	conversation := app.Do(http.MethodPost, "/gateway/main/v1/conversations", object{"items": items}).OK().JSON("id").Str
	app.Do(http.MethodPost, responsesPath, with(responsesAPI.ask("Go on."), "conversation", conversation)).OK()
	require.Contains(t, string(app.Do(http.MethodGet, "/gateway/main/v1/conversations/"+conversation+"/items", nil).OK().Body), "Not this one.")
}
