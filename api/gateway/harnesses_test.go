package gateway_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

// harness is a model with the program around it.
type harness struct {
	model sim.Script
	tool  func(n int) string
	// note is what the program adds in the user's role after the nth answer, if anything.
	note func(n int) string
}

// drive makes calls until the model has finished, the gateway refuses, or there have been that many.
func (h harness) drive(p *program, most int) (response apptest.Response, calls int) {
	p.tool = h.tool
	for asked := 1; calls < most && (asked > 0 || h.note != nil); {
		if response, asked = p.step(); response.Status != http.StatusOK {
			break
		}
		if calls++; h.note != nil {
			p.items = append(p.items, user(h.note(calls)))
		}
	}
	return response, calls
}

func always(text string) func(int) string { return func(int) string { return text } }

func TestLoopsOfRealHarnessesStopWithinTenCalls(t *testing.T) {
	send, read := sim.Turns(sim.Call("post_to_channel", `{"channel":"ops","text":"The backup has finished."}`)), sim.Turns(sim.Call("open_file", `{"name":"notes.md"}`))
	for name, h := range map[string]harness{
		"a receipt with a new id":  {model: send, tool: func(int) string { return `{"delivered":true,"ref":"` + rand.Text() + `"}` }},
		"a receipt with a counter": {model: send, tool: func(n int) string { return fmt.Sprintf("Mesaj %d iletildi", 880+n) }},
		"a header with a short id": {model: sim.Turns(sim.Call("shell", `{"cmd":"make check"}`)), tool: func(n int) string {
			return fmt.Sprintf("Part: %06x\nTook: %.4f s\nExit: 2\nmake: no rule for check", n*2654435761%(1<<24), float64(n*7%10)/300)
		}},
		"a complaint with a footer": {model: sim.Turns(sim.Say("I will start with the tests.")), note: func(n int) string {
			return fmt.Sprintf("You used no tool. Use one.\n\n<status>\nClock: 14:02:%02d\nWindow: %d tokens used (%d%%)\n</status>", 3*n, 12000+417*n, 6+n/2)
		}},
		"a countdown after each result": {model: read, tool: always("Buy milk."), note: func(n int) string { return fmt.Sprintf("还剩 %d 步", 200-n) }},
		"a command that grows": {
			model: func(r sim.Request) sim.Reply {
				return sim.Call("shell", object{"cmd": strings.Repeat("ls -l /srv/data && ", r.Turn()+1) + "true"})
			},
			tool: func(n int) string { return strings.Repeat("total 4\n-rw-r--r-- 1 app app 12 report.csv\n", n) },
		},
		"calls written as code": {
			model: func(r sim.Request) sim.Reply {
				return sim.Say("Thought: " + sentence(r.Turn(), 4) + "\n<code>\nprint(lookup(\"opening hours\"))\n</code>")
			},
			note: always("Observation:\nExecution logs:\nNothing was found."),
		},
	} {
		app := apptest.Start(t, apptest.Options{Model: h.model})
		eachWay(t, func(t *testing.T, a api, headers []string, n int) {
			p := newProgram(a, app.Client, sentence(n, 5), headers...)
			response, calls := h.drive(p, 11)
			require.Equal(t, http.StatusForbidden, response.Status, name)
			require.Less(t, calls, 10, name)
			run := app.Get(p.run(t))
			require.Equal(t, kernel.Stopped, run.Status, name)
			require.Positive(t, run.Usage.WastedCost, name)
			app.RequireReplay(run.ID)
		})
	}
}

func TestASearchThatPausesForEverIsOneRunAndStops(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: sim.Turns(sim.Reply{Searches: []string{"opening hours"}, Paused: true})})
	for name, kept := range map[string]func(items []any) []any{
		"every paused turn": func(items []any) []any { return items },
		"only the last":     func(items []any) []any { return []any{items[0], items[len(items)-1]} },
	} {
		for _, headers := range namings(name) {
			p, before := newProgram(messagesAPI, app.Client, "When is it open?", headers...), app.Provider.Calls()
			p.turn = func(r apptest.Response) ([]any, []string) { items, _ := messagesAPI.turn(r); return items, nil }
			response, _ := p.step()
			for i := 0; i < 40 && response.Status == http.StatusOK; i++ {
				p.items = kept(p.items)
				response, _ = p.step()
			}
			requireRefused(t, response, "repeated_action")
			require.Equal(t, 3, app.Provider.Calls()-before, name)
			app.RequireReplay(p.run(t))
		}
	}
}

func TestWaitingForAJobIsNeitherALoopNorWaste(t *testing.T) {
	var c clock
	twelve := func(reply sim.Reply) sim.Script {
		return func(r sim.Request) sim.Reply {
			if r.Turn() == 12 {
				return sim.Say("It has finished.")
			}
			return reply
		}
	}
	for name, h := range map[string]harness{
		"a sleep in the command": {model: twelve(sim.Call("shell", `{"cmd":"sleep 45; deployctl show 12"}`)), tool: always("phase: rolling")},
		"a real wait": {model: twelve(sim.Call("deployment", `{"id":12}`)), tool: func(int) string {
			c.skipped.Add(int64(20 * time.Second))
			return "phase: rolling"
		}},
	} {
		app := apptest.Start(t, apptest.Options{Model: h.model, Now: c.now})
		eachWay(t, func(t *testing.T, a api, headers []string, n int) {
			p := newProgram(a, app.Client, sentence(n, 5), headers...)
			response, calls := h.drive(p, 20)
			require.Equal(t, []int{http.StatusOK, 13}, []int{response.Status, calls}, name)
			require.Len(t, app.Events(p.run(t), kernel.Polled), 11, name)
			require.Empty(t, app.Events(p.run(t), kernel.Stalled, kernel.Wasted), name)
			require.Zero(t, app.Get(p.run(t)).Usage.DuplicateCalls, name)
			app.RequireReplay(p.run(t))
		})
	}
}

func TestATimeThatIsTheAnswerIsAChange(t *testing.T) {
	h := harness{
		model: sim.Turns(sim.Call("earliest_appointment", `{"doctor":"Aydın"}`)),
		tool:  func(n int) string { return fmt.Sprintf(`{"earliest":"2027-05-%02dT11:15:00+03:00"}`, n) },
	}
	app := apptest.Start(t, apptest.Options{Model: h.model})
	eachWay(t, func(t *testing.T, a api, headers []string, n int) {
		response, _ := h.drive(newProgram(a, app.Client, sentence(n, 5), headers...), 12)
		response.OK()
	})
}
