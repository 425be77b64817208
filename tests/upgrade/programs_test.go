package upgrade

import (
	"encoding/json"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/tests/apptest"
)

// program is a simulated program that was in the middle of its run when format 1 stored it, with the request that it sends next.
type program struct {
	Story, Path, Name, Run, Member string
	History                        []any
}

func (p *program) send(app *apptest.App) apptest.Response {
	return app.Do("POST", p.Path, map[string]any{"model": "m", "max_tokens": 500, p.Member: p.History}, "X-Dizgin-Run", p.Name)
}

// answer adds the call in a response to the history, with the result of a search that finds nothing.
func (p *program) answer(r apptest.Response) {
	const result = "No results."
	raw := func(path string) json.RawMessage { return json.RawMessage(r.JSON(path).Raw) }
	switch {
	case r.JSON("choices").Exists():
		p.History = append(p.History, raw("choices.0.message"), map[string]any{"role": "tool", "tool_call_id": r.JSON("choices.0.message.tool_calls.0.id").Str, "content": result})
	case r.JSON("output").Exists():
		p.History = append(p.History, raw("output.0"), map[string]any{"type": "function_call_output", "call_id": r.JSON("output.0.call_id").Str, "output": result})
	default:
		p.History = append(p.History, map[string]any{"role": "assistant", "content": raw("content")},
			map[string]any{"role": "user", "content": []any{map[string]any{"type": "tool_result", "tool_use_id": r.JSON("content.0.id").Str, "content": result}}})
	}
}

func TestGuardedRunsThatWereOpenUnderTheReleasedRulesGoOn(t *testing.T) {
	var programs []*program
	stored, err := os.ReadFile("programs/format-1.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(stored, &programs))
	for name, open := range map[string]func(*testing.T, string) string{"sqlite": asFile, "moved": asMoved} {
		t.Run(name, func(t *testing.T) {
			app := apptest.Start(t, apptest.Options{
				Database: open(t, "programs"), Now: func() time.Time { return storedAt.Add(11 * time.Minute) },
				Model: func(r sim.Request) sim.Reply {
					if r.Input() == "read" || r.Messages[len(r.Messages)-1].Role == chat.User {
						return sim.Say("The fee is 3 euros.")
					}
					return sim.Call("search", `{"q":"refund policy"}`)
				},
			})
			for _, stored := range programs {
				p, calls := *stored, 0
				response := p.send(app)
				for ; p.Story == "loop" && response.Status == http.StatusOK && calls < 10; calls++ {
					p.answer(response)
					response = p.send(app)
				}
				if p.Story == "loop" || p.Story == "stopped" {
					require.Equal(t, "repeated_action", response.Header.Get("X-Dizgin-Reason"), "%s: %s", p, response.Body)
					require.LessOrEqual(t, calls, 3, p)
					p.History = append(p.History, map[string]any{"role": "user", "content": "Leave it. What is the fee?"})
					response = p.send(app)
				}
				require.Equal(t, p.Run, response.OK().Header.Get("X-Dizgin-Run-Id"), p)
			}
		})
	}
}
