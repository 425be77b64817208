package gateway_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestAChatIsOneRunWhateverItsAnswersAreMadeOf(t *testing.T) {
	shapes := map[string]func(n string) sim.Reply{
		"two texts": func(n string) sim.Reply { return sim.Reply{Commentary: "Let me see.", Text: "It is " + n} },
		"a search": func(n string) sim.Reply {
			return sim.Reply{Commentary: "I will look.", Searches: []string{n}, Text: "It is " + n}
		},
		"reasoning":  func(n string) sim.Reply { return sim.Reply{Thinking: "Hm.", Commentary: "So.", Text: "It is " + n} },
		"a refusal":  func(n string) sim.Reply { return sim.Reply{Refusal: "I cannot say " + n} },
		"compaction": func(n string) sim.Reply { return sim.Reply{Summary: "Up to " + n, Text: "It is " + n} },
	}
	for _, a := range apis {
		app := apptest.Start(t, apptest.Options{Model: func(r sim.Request) sim.Reply { return shapes[r.Input()](r.Input() + page(len(r.Messages))) }})
		for shape := range shapes {
			t.Run(a.name+" "+shape, func(t *testing.T) {
				p := newProgram(a, app.Client, shape)
				for turn := range 4 {
					response := app.Do(http.MethodPost, a.path, object{"model": "m", a.limit: 500, a.history: p.items}).OK()
					copies, _ := a.turn(response)
					p.items = append(append(p.items, copies...), user(fmt.Sprint("And what about ", []string{"fees", "rates", "limits", "cards"}[turn], "?")))
					p.runs = append(p.runs, runOf(response))
				}
				require.Equal(t, 4, app.Get(p.run(t)).Usage.Steps)
			})
		}
	}
}
