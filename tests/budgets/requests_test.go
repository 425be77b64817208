package budgets

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestWorkByOtherModelsIsRefusedWhereverItIsAskedFor(t *testing.T) {
	t.Parallel()
	n := serve(t, apptest.Options{})
	added := func(definition object) []object {
		return []object{{"type": "tool_addition", "tool": object{"type": "tool_definition", "definition": definition}}}
	}
	for name, response := range map[string]apptest.Response{
		"advisor":             n.Do("POST", messagesAPI.path, messagesAPI.ask(added(object{"type": "advisor_20260301", "name": "advisor", "model": "m2"}))),
		"multi_agent":         n.Do("POST", responsesAPI.path, responsesAPI.ask("Hi.", object{"multi_agent": object{"enabled": true}})),
		"openrouter:subagent": n.Do("POST", chatAPI.path, chatAPI.ask("Hi.", object{"tools": []object{{"type": "openrouter:subagent"}}})),
	} {
		require.Equal(t, "unsupported_endpoint", response.Header.Get("X-Dizgin-Reason"), name)
		require.Contains(t, response.JSON("error.message").Str, name)
	}
	require.Zero(t, n.Provider.Calls())
	n.Do("POST", responsesAPI.path, responsesAPI.ask("Hi.", object{"multi_agent": object{"enabled": false}})).OK()
	n.Do("POST", messagesAPI.path, messagesAPI.ask(added(object{"name": "advisor", "input_schema": object{"type": "object"}}))).OK()
	n.Do("POST", messagesAPI.path, messagesAPI.ask([]object{{"type": "tool_use", "input": object{"tools": []object{{"type": "advisor_1"}}}}})).OK()
}

func TestWhatOneTenantKeepsAtTheProviderIsClosedToAnother(t *testing.T) {
	t.Parallel()
	n := serve(t, apptest.Options{Config: "tenants: {acme: {}, globex: {}}"})
	server := func(host string) object {
		return object{"mcp_servers": []object{{"type": "url", "name": "private", "url": "https://" + host + "/mcp"}}}
	}
	tunnel := object{"tools": []object{{"type": "mcp", "server_label": "private", "tunnel_id": "tunnel_1"}}}
	added := object{"input": []object{{"type": "additional_tools", "tools": []object{{"type": "mcp", "tunnel_id": "tunnel_1"}}}}}
	novel := object{"tools": []object{{"type": "memory", "memory_store_id": "store_1"}}}
	for _, c := range []struct {
		api           api
		first, second object
	}{
		{responsesAPI, tunnel, tunnel},
		{responsesAPI, tunnel, added},
		{responsesAPI, novel, novel},
		{messagesAPI, server("docs.a1b2.tunnel.anthropic.com"), server("Wiki.A1B2.tunnel.anthropic.com:443")},
	} {
		n.Do("POST", c.api.path, c.api.ask("Hi.", c.first), "X-Dizgin-Tenant", "acme").OK()
		require.Equal(t, "foreign_reference", n.Do("POST", c.api.path, c.api.ask("Hi.", c.second), "X-Dizgin-Tenant", "globex").Header.Get("X-Dizgin-Reason"), c.second)
	}
	for _, tenant := range []string{"acme", "globex"} {
		n.Do("POST", messagesAPI.path, messagesAPI.ask("Hi.", server("public.example")), "X-Dizgin-Tenant", tenant).OK()
		n.Do("POST", responsesAPI.path, responsesAPI.ask("Hi.", object{"tools": []object{{"type": "mcp", "connector_id": "connector_gmail"}}}), "X-Dizgin-Tenant", tenant).OK()
	}
}

func TestOnlyASecretKeyIsTakenOutOfAnAnswer(t *testing.T) {
	t.Parallel()
	for key, secret := range map[string]bool{
		"placeholder": false, "not-needed": false, "sk-no-key-required": false, "token-abc123": false, "12345678": false, "YOUR_API_KEY": false,
		"sk-proj-Zx81hQ0aTn4LmB7c": true, "qwhtkzpvnrmxbdjsglcf": true, "9f86d081884c7d659a2f": true,
	} {
		n := serve(t, apptest.Options{Env: map[string]string{"PROVIDER_KEY": key}, Model: sim.Turns(sim.Reply{Text: key + "=", Header: http.Header{"X-Echo": {key}}})})
		want := map[bool]string{false: key, true: "[key]"}[secret]
		response := n.Do("POST", chatAPI.path, chatAPI.ask("Hi.")).OK()
		require.Equal(t, []string{want + "=", want}, []string{response.JSON("choices.0.message.content").Str, response.Header.Get("X-Echo")})
	}
}

func TestTheCallsOfAnAnswerThatItsProviderDisownsAreNotMade(t *testing.T) {
	t.Parallel()
	message := func(ending string) string {
		return `{"content":[{"type":"tool_use","id":"c","name":"pay","input":{"eur":5}}],"stop_reason":"` + ending + `","usage":{"input_tokens":100,"output_tokens":10}}`
	}
	for model, answer := range map[string]string{
		"claude/m":  message("schema_enforcement_failed"),
		"claude/m2": message("a_reason_of_tomorrow"),
		"main/m": `{"choices":[{"message":{"tool_calls":[{"id":"c","function":{"name":"pay","arguments":"{}"}}]},"finish_reason":"MALFORMED_FUNCTION_CALL"}],
			"usage":{"prompt_tokens":100,"completion_tokens":10}}`,
	} {
		var calls atomic.Int64
		o := apptest.Options{Config: `tools: {pay: {url: "$TOOLS/pay"}}`, Tools: map[string]http.HandlerFunc{"pay": apptest.Answer(`"paid"`)}}
		n := behind(t, o, func(w http.ResponseWriter, _ *http.Request) {
			if calls.Add(1) == 1 {
				fmt.Fprint(w, answer)
				return
			}
			fmt.Fprint(w, `{"content":[{"type":"text","text":"No."}],"choices":[{"message":{"content":"No."}}],"usage":{"input_tokens":100,"output_tokens":10}}`)
		})
		run := n.run("name: clerk\nagents: {a: {model: "+model+", prompt: Pay., tools: [pay]}}\nsteps: [{id: s, agent: a}]", nil)
		require.JSONEq(t, `["succeeded",900]`, run.JSON("[status,usage.cost_micros]").Raw, "it is paid for, and asked again")
		require.Empty(t, n.Tools.Calls("pay"), model)
	}

	n := behind(t, apptest.Options{}, echoing)
	withheld := n.answered(messagesAPI, "m", message("schema_enforcement_failed"))
	require.Equal(t, http.StatusBadGateway, withheld.Status)
	require.NotContains(t, string(withheld.Body), "eur")
	streamed := n.answered(messagesAPI, "m", `[{"type":"content_block_start","content_block":{"type":"tool_use","id":"c","name":"pay"}},
		{"type":"content_block_stop"},{"type":"ping"},{"type":"message_delta","delta":{"stop_reason":"schema_enforcement_failed"}},{"type":"message_stop"}]`)
	require.Contains(t, string(streamed.Body), "event: error")
	require.Contains(t, string(streamed.Body), "ping")
	require.NotContains(t, string(streamed.Body), "_stop")
	n.answered(messagesAPI, "m", `{"content":[{"type":"text","text":"{"}],"stop_reason":"schema_enforcement_failed"}`).OK()
}
