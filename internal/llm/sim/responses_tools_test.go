package sim_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/sim"
)

func TestACallHasTheFormThatItsToolWasDeclaredWith(t *testing.T) {
	provider := sim.New(sim.Turns(sim.Call("patch", "a diff").And("spawn", "{}").And("plain", "{}")))
	answer := httptest.NewRecorder()
	provider.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/v1/responses", strings.NewReader(`{
		"model": "m", "tools": [{"type": "custom", "name": "patch"}],
		"input": [
			{"type": "additional_tools", "role": "developer", "tools": [{"type": "namespace", "name": "team", "tools": [{"type": "function", "name": "spawn"}]}]},
			{"role": "user", "content": "Go."}
		]}`)))
	require.JSONEq(t, `[
		{"type": "custom_tool_call", "name": "patch", "input": "a diff"},
		{"type": "function_call", "name": "spawn", "namespace": "team", "arguments": "{}"},
		{"type": "function_call", "name": "plain", "arguments": "{}"}
	]`, gjson.Get(answer.Body.String(), "output.#.{type,name,namespace,input,arguments}").Raw)
}
