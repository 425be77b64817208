package tests

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/tests/apptest"
)

// The first runner key sends firstSecret, and the second secondSecret.
const firstSecret, secondSecret = "iban-tr330006", "iban-de893704"

// twoRunners is the built binary, with two runner keys of one tenant. Its model and its tools quote what they are sent.
type twoRunners struct {
	*apptest.World
	t                    *testing.T
	admin, first, second apptest.Client
}

func withTwoRunners(t *testing.T, test func(*testing.T, twoRunners)) {
	dbtest.Locations(t, func(t *testing.T, location string) {
		t.Parallel()
		w := twoRunners{t: t, World: apptest.NewWorld(t, apptest.Options{
			Database: location,
			Config:   "tools: {pay: {url: $TOOLS/pay, effect: write, key: args.iban}}",
			Tools:    map[string]http.HandlerFunc{"pay": func(w http.ResponseWriter, _ *http.Request) { http.Error(w, firstSecret, http.StatusBadRequest) }},
			Model: func(r sim.Request) sim.Reply {
				if text := gjson.Get(r.Input(), "records.0.text"); text.Exists() {
					return sim.Say(`{"records": [{"id": "1", "label": ` + text.Raw + `}]}`)
				}
				return sim.Say("You said " + r.Input())
			},
		})}
		w.admin = w.Serve().Client
		for _, runner := range []*apptest.Client{&w.first, &w.second} {
			*runner = w.admin.With(post(w.admin, "/keys", `{"name": "agent", "role": "runner"}`).JSON("key").Str)
		}
		test(t, w)
	})
}

func post(c apptest.Client, path, body string, headers ...string) apptest.Response {
	return c.Do("POST", "/api/v1"+path, body, headers...).OK()
}

func get(c apptest.Client, path string) apptest.Response {
	return c.Do("GET", "/api/v1"+path, nil).OK()
}

// streamed is a run's events up to its end, as the websocket gives them.
func (w twoRunners) streamed(c apptest.Client, run string) func() (text string) {
	conn, _, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(c.Base, "http")+"/api/v1/stream?run="+run, http.Header{"Authorization": {"Bearer " + c.Key}})
	require.NoError(w.t, err)
	return func() (text string) {
		defer conn.Close()
		require.NoError(w.t, conn.SetReadDeadline(time.Now().Add(apptest.Patience)))
		for !strings.Contains(text, "run_ended") {
			_, message, err := conn.ReadMessage()
			require.NoError(w.t, err)
			text += string(message)
		}
		return text
	}
}

// everythingOf is all that a key is shown of a guarded run, by the API and by the pages.
func (w twoRunners) everythingOf(c apptest.Client, run string) (text string) {
	paths := []string{
		"/api/v1/runs", "/api/v1/runs/" + run, "/api/v1/runs/" + run + "/events", "/api/v1/effects", "/api/v1/reviews?status=all",
		"/runs/" + run, "/runs/" + run + "?tab=effects",
	}
	for _, e := range get(w.admin, "/runs/"+run+"/events").JSON("items").Array() {
		paths = append(paths, "/runs/"+run+"/spans/"+e.Get("seq").Raw)
		for _, ref := range append(e.Get("messages.#.ref").Array(), e.Get("input"), e.Get("output")) {
			paths = append(paths, "/api/v1/runs/"+run+"/payloads/"+ref.Str)
		}
	}
	for _, path := range paths {
		text += string(c.Do("GET", path, nil).Body)
	}
	return text
}

func TestARunnerKeyReadsTheContentOfItsOwnRunsOnly(t *testing.T) {
	withTwoRunners(t, func(t *testing.T, w twoRunners) {
		const labels = `
agents:
  labeller: {model: main/m, prompt: Label., output: {type: object, required: [label], properties: {label: {type: string}}}}
steps:
  - {id: label, fan_out: {over: input.records, id: id, agent: labeller}, review_when: "%t"}`
		post(w.admin, "/workflows", "name: doubted"+fmt.Sprintf(labels, true))
		post(w.admin, "/workflows", "name: labels"+fmt.Sprintf(labels, false))
		post(w.admin, "/workflows", "name: payout\nsteps: [{id: pay, tool: pay, args: input}]")
		request := func(workflow string) string {
			return fmt.Sprintf(`{"workflow": %q, "input": {"iban": %q, "records": [{"id": "1", "text": %[2]q}]}}`, workflow, firstSecret)
		}
		start := func(workflow string) gjson.Result {
			id := post(w.first, "/runs", request(workflow), "Idempotency-Key", workflow).JSON("id").Str
			return get(w.first, "/runs/"+id+"?wait=1m").JSON("@this")
		}
		done, waiting, failed := start("labels"), start("doubted").Get("id").Str, start("payout").Get("id").Str
		require.Contains(t, done.Get("output").Raw, firstSecret)
		run := done.Get("id").Str
		shard := get(w.first, "/runs/"+run+"/children").JSON("items.0.id").Str
		item := get(w.first, "/reviews").JSON("items.0.id").Str
		call := get(w.first, "/runs/"+failed+"/events").JSON(`items.#(type=="tool_called").seq`).Raw
		input := "/payloads/" + done.Get("input_ref").Str

		shown := []string{
			"/api/v1/runs", "/api/v1/runs/" + run, "/api/v1/runs/" + run + "?wait=1s", "/api/v1/runs/" + shard, "/api/v1/runs/" + waiting,
			"/api/v1/runs/" + failed, "/api/v1/runs/" + failed + "/events", "/api/v1/effects", "/api/v1/reviews", "/api/v1/reviews/" + item,
			"/runs/" + run, "/runs/" + shard, "/runs/" + run + "?tab=input", "/runs/" + run + "?tab=output", "/runs/" + failed,
			"/runs/" + failed + "?tab=effects", "/runs/" + failed + "/spans/" + call, "/reviews/" + item,
		}
		refused := []string{
			"/api/v1/runs/" + run + input, "/api/v1/runs/" + shard + input, "/api/v1/runs/" + run + "/records.csv",
			"/runs/" + run + "/output.json", "/runs/" + run + "/output.csv",
		}
		browserOf := func(c apptest.Client) apptest.Client {
			browser := c.Browser()
			browser.Submit("/signin", "key="+c.Key).OK()
			return browser
		}
		// The owner comes first and last, since the pages keep the traces that they have read.
		for _, owner := range []apptest.Client{w.first, browserOf(w.first)} {
			for _, other := range []apptest.Client{w.second, browserOf(w.second)} {
				for _, path := range shown {
					assert.Contains(t, string(owner.Do("GET", path, nil).OK().Body), firstSecret, path)
					assert.NotContains(t, string(other.Do("GET", path, nil).OK().Body), firstSecret, path)
					assert.Contains(t, string(owner.Do("GET", path, nil).OK().Body), firstSecret, path)
				}
				for _, path := range refused {
					assert.Contains(t, string(owner.Do("GET", path, nil).OK().Body), firstSecret, path)
					assert.Equal(t, http.StatusForbidden, other.Do("GET", path, nil).Status, path)
				}
			}
		}
		assert.Contains(t, w.streamed(w.first, failed)(), firstSecret)
		assert.NotContains(t, w.streamed(w.second, failed)(), firstSecret)

		figures := get(w.second, "/runs/"+run)
		assert.JSONEq(t, done.Get("usage").Raw, figures.JSON("usage").Raw)
		assert.True(t, figures.JSON("content_hidden").Bool())
		repeated := post(w.second, "/runs", request("labels"), "Idempotency-Key", "labels")
		assert.Equal(t, run, repeated.JSON("id").Str, "a repeat still starts no second run")
		for _, answer := range []apptest.Response{repeated, post(w.second, "/runs/"+waiting+"/cancel", ""), post(w.second, "/runs/"+failed+"/resume", "")} {
			assert.NotContains(t, string(answer.Body), firstSecret)
		}

		graded := fmt.Sprintf(`{"tasks": [{"a": [%q], "b": [%[1]q], "expected": {"records": [{"id": "1", "label": "a guess"}]}}]}`, run)
		post(w.first, "/comparisons", graded)
		assert.Equal(t, http.StatusForbidden, w.second.Do("POST", "/api/v1/comparisons", graded).Status, "a score would tell a right guess")

		wait := w.Command("runs", "wait", run)
		var said strings.Builder
		wait.Env, wait.Stderr = append(wait.Env, "DIZGIN_URL="+w.second.Base, "DIZGIN_KEY="+w.second.Key), &said
		printed, err := wait.Output()
		require.NoError(t, err)
		assert.Empty(t, string(printed), "null would pass for the output")
		assert.Contains(t, said.String(), "may not read")
	})
}

// ask is an adapter asking to run a refund.
func ask(c apptest.Client, run, id, more string) apptest.Response {
	return post(c, "/runs/"+run+"/tool-calls", fmt.Sprintf(`{"id": %q, "claim": "c", "tool": "refund", "args": {"order": %[1]q}%s}`, id, more))
}

func settle(c apptest.Client, run, id, result string) {
	post(c, "/runs/"+run+"/tool-calls/settle", fmt.Sprintf(`{"id": %q, "claim": "c", "status": "succeeded", "result": %q}`, id, result))
}

func (w twoRunners) decide(action, fields string) {
	post(w.admin, "/reviews/"+get(w.admin, "/reviews").JSON("items.0.id").Str+"/"+action, `{"version": 1`+fields+`}`)
}

const irreversible = `, "effect": "irreversible"`

func TestAnAdapterIsNotHandedWhatAnotherKeysCallsHold(t *testing.T) {
	withTwoRunners(t, func(t *testing.T, w twoRunners) {
		run := post(w.first, "/guarded-runs", `{"name": "job"}`).JSON("id").Str
		require.Equal(t, run, post(w.second, "/guarded-runs", `{"name": "job"}`).JSON("id").Str)
		// The second key asks first, so that it could take the call from the first.
		bothAsk := func(id, more, second, first string) {
			t.Helper()
			answer := ask(w.second, run, id, more)
			assert.Equal(t, second, answer.JSON("decision").Str, id)
			assert.NotContains(t, string(answer.Body), firstSecret, id)
			answer = ask(w.first, run, id, irreversible)
			assert.Equal(t, first, answer.JSON("decision").Str, id)
			assert.Contains(t, string(answer.Body), firstSecret, id)
		}
		ask(w.first, run, "made", "")
		settle(w.first, run, "made", firstSecret)
		bothAsk("made", "", "result", "result")

		ask(w.first, run, "rejected", irreversible)
		w.decide("reject", `, "reason": "`+firstSecret+`"`)
		bothAsk("rejected", irreversible, "refused", "refused")

		ask(w.first, run, "edited", irreversible)
		w.decide("edit", `, "value": {"iban": "`+firstSecret+`"}`)
		bothAsk("edited", irreversible, "refused", "go")
		assert.Equal(t, "wait", ask(w.second, run, "edited", irreversible).JSON("decision").Str, "though it has the same claim")

		ask(w.first, run, "keyed", irreversible+`, "key": "`+firstSecret+`"`)
		w.decide("approve", "")
		bothAsk("keyed", irreversible, "refused", "go")

		post(w.first, "/runs/"+run+"/finish", `{"status": "succeeded", "output": "`+firstSecret+`"}`)
		assert.Equal(t, firstSecret, get(w.first, "/runs/"+run).JSON("output").Str, "asking in vain does not make the run a shared one")
		assert.NotContains(t, w.everythingOf(w.second, run), firstSecret)
		assert.True(t, post(w.admin, "/runs/"+run+"/replay", "").JSON("identical").Bool())
	})
}

func TestTwoKeysWorkInOneRunWithoutReadingEachOther(t *testing.T) {
	withTwoRunners(t, func(t *testing.T, w twoRunners) {
		run := post(w.first, "/guarded-runs", `{"name": "job"}`).JSON("id").Str
		ask(w.first, run, "earlier", "")
		settle(w.first, run, "earlier", firstSecret)
		ask(w.first, run, "approved", irreversible)
		w.decide("approve", "")
		following := w.streamed(w.first, run)

		require.Equal(t, "go", ask(w.second, run, "approved", irreversible).JSON("decision").Str, "a key that replaces another takes its approval")
		require.Equal(t, "wait", ask(w.second, run, "edited", irreversible).JSON("decision").Str)
		w.decide("edit", `, "value": {"iban": "`+secondSecret+`"}`)
		assert.NotContains(t, string(ask(w.first, run, "edited", irreversible).Body), secondSecret)
		require.Equal(t, secondSecret, ask(w.second, run, "edited", irreversible).JSON("args.iban").Str)
		settle(w.second, run, "edited", secondSecret)
		settle(w.first, run, "approved", "paid")
		require.JSONEq(t, `["succeeded", "succeeded", "succeeded"]`, get(w.second, "/effects").JSON("items.#.status").Raw)
		require.Equal(t, "result", ask(w.second, run, "edited", irreversible).JSON("decision").Str)
		mistaken := post(w.second, "/runs/"+run+"/tool-calls", `{"id": "mistaken", "claim": "c", "tool": "pay"}`)
		assert.Contains(t, mistaken.JSON("message").Str, "business key", "a key is told what is wrong with its own call")
		post(w.second, "/runs/"+run+"/finish", fmt.Sprintf(`{"status": "failed", "output": %q, "error": %[1]q}`, secondSecret))

		assert.NotContains(t, following(), secondSecret)
		w.requireApart(run)
	})
}

func TestAskingUnderAnotherRunsBusinessKeyDoesNotOpenItsResult(t *testing.T) {
	withTwoRunners(t, func(t *testing.T, w twoRunners) {
		const keyed = `, "key": "order-7"`
		paid, other := post(w.first, "/guarded-runs", `{"name": "a"}`).JSON("id").Str, post(w.second, "/guarded-runs", `{"name": "b"}`).JSON("id").Str
		ask(w.first, paid, "real", keyed)
		settle(w.first, paid, "real", firstSecret)
		result := "/payloads/" + get(w.second, "/effects").JSON("items.0.result").Str
		require.Contains(t, string(get(w.first, "/runs/"+paid+result).Body), firstSecret)
		require.Equal(t, "business_key_conflict", ask(w.second, other, "guessed", keyed).JSON("reason").Str)
		require.Equal(t, http.StatusForbidden, w.second.Do("GET", "/api/v1/runs/"+other+result, nil).Status)
	})
}

func (w twoRunners) requireApart(run string) {
	first, second, admin := w.everythingOf(w.first, run), w.everythingOf(w.second, run), w.everythingOf(w.admin, run)
	require.True(w.t, strings.Contains(first, firstSecret), "the first key reads what it sent before the second came")
	require.False(w.t, strings.Contains(first, secondSecret), "the first key reads the second's")
	require.False(w.t, strings.Contains(second, firstSecret), "the second key reads the first's")
	require.True(w.t, strings.Contains(admin, firstSecret) && strings.Contains(admin, secondSecret))
}

func TestTwoKeysNameOneRunAtTheGatewayWithoutReadingEachOther(t *testing.T) {
	withTwoRunners(t, func(t *testing.T, w twoRunners) {
		say := func(c apptest.Client, text string) string {
			request := `{"model": "m", "messages": [{"role": "user", "content": "` + text + `"}]}`
			return c.Do("POST", "/gateway/main/runs/job/v1/chat/completions", request).OK().Header.Get("X-Dizgin-Run-Id")
		}
		run := say(w.first, firstSecret)
		require.Equal(t, run, say(w.second, secondSecret))
		w.requireApart(run)
	})
}
