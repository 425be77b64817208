package apptest

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/dizgin/dizgin/internal/llm/sim"
)

// CallsWhatIsNamed is a model that calls each tool that the first message names, one to a line, and then is done.
func CallsWhatIsNamed(r sim.Request) (reply sim.Reply) {
	if r.Turn() > 0 {
		return sim.Say("Done.")
	}
	for _, name := range strings.Split(r.Input(), "\n") {
		reply = reply.And(name, map[string]any{"amount": 1, "order": rand.Text()})
	}
	return reply
}

// RunOwnTools is a program that runs those tools itself, in a new guarded run. The model must be CallsWhatIsNamed.
func (c Client) RunOwnTools(names ...string) {
	c.t.Helper()
	path, messages := "/gateway/main/runs/"+rand.Text()+"/v1/chat/completions", []any{map[string]string{"role": "user", "content": strings.Join(names, "\n")}}
	ask := func() Response {
		return c.Do(http.MethodPost, path, map[string]any{"model": "m", "max_tokens": 50_000, "messages": messages}).OK()
	}
	answer := ask().JSON("choices.0.message")
	messages = append(messages, json.RawMessage(answer.Raw))
	for _, id := range answer.Get("tool_calls.#.id").Array() {
		messages = append(messages, map[string]string{"role": "tool", "tool_call_id": id.Str, "content": rand.Text()})
	}
	ask()
}
