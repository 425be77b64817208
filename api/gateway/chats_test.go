package gateway_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

// chatShape gives the messages that a client sends, from its plain history and the person's new words.
type chatShape func(history []any, asked string) []any

func lastOf(history []any, n int) []any { return slices.Clone(history[max(0, len(history)-n):]) }

func found(asked string) string { return sentence(len(asked)*int(asked[0]), 25) }

// rewritingShapes are the ways in which chats rewrite their history from turn to turn.
var rewritingShapes = map[string]chatShape{
	"context before the last message": func(history []any, asked string) []any {
		return append(slices.Clone(history), user("Context:\n"+found(asked)+"\n\nQuestion: "+asked))
	},
	"a moving cache mark": func(history []any, asked string) []any {
		return append(slices.Clone(history), object{"role": "user", "content": []any{object{"type": "text", "text": asked, "cache_control": object{"type": "ephemeral"}}}})
	},
	"a sliding window": func(history []any, asked string) []any { return append(lastOf(history, 12), user(asked)) },
}

var furtherShapes = map[string]chatShape{
	"context after the last message": func(history []any, asked string) []any {
		return append(slices.Clone(history), user(asked+"\n\n<context>"+found(asked)+"</context>"))
	},
	"context as a message": func(history []any, asked string) []any {
		return append(slices.Clone(history), user(found(asked)), user(asked))
	},
	"a window of one exchange, with context": func(history []any, asked string) []any {
		return append(lastOf(history, 2), user("[Time: "+found(asked)+"] "+asked))
	},
	"a window after a pinned opening": func(history []any, asked string) []any {
		return slices.Concat([]any{user("You help with banking.")}, lastOf(history, 3), []any{user(asked)})
	},
}

// chatter is a person and a client that keeps the plain history.
type chatter struct {
	*program
	shape   chatShape
	history []any
}

func (c *chatter) say(asked string) {
	c.items = c.shape(c.history, asked)
	sent := len(c.items)
	c.finish().OK()
	c.history = append(append(c.history, user(asked)), c.items[sent:]...)
}

func TestChatsThatRewriteTheirHistoryStayApartAndWhole(t *testing.T) {
	var answers atomic.Int64
	models := map[string]func() string{
		"brief":  func() string { return "Done." },
		"medium": func() string { return sentence(int(answers.Add(1)), 8) },
		"long":   func() string { return sentence(int(answers.Add(1)), 40) },
	}
	apptest.Each(t, apptest.Options{Model: func(r sim.Request) sim.Reply { return sim.Say(models[r.System()]()) }}, func(t *testing.T, app *apptest.App) {
		seed := 0
		for _, shapes := range []map[string]chatShape{rewritingShapes, furtherShapes} {
			for name, shape := range shapes {
				for model := range models {
					a := apis[seed/16%len(apis)]
					users := []*chatter{{program: newProgram(a, app.Client, ""), shape: shape}, {program: newProgram(a, app.Client, ""), shape: shape}}
					for turn := range 16 {
						seed++
						users[turn%2].system = model
						users[turn%2].say(sentence(seed, 7))
					}
					for _, c := range users {
						require.Len(t, slices.Compact(c.runs), 1, "%s, %s answers, %s", name, model, a.name)
						require.Empty(t, app.Events(c.runs[0], kernel.Stalled, kernel.Compacted), name)
					}
					require.NotEqual(t, users[0].runs[0], users[1].runs[0], name)
				}
			}
		}
	})
}

func TestNumberedQuestionsUnderOneContextAreAPersons(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: costing(1_000_000, 10, sim.Turns(sim.Say("Noted.")))})
	c := &chatter{program: newProgram(chatAPI, app.Client, ""), shape: func(history []any, asked string) []any {
		return append(slices.Clone(history), user("Context: "+sentence(1, 60)+"\n"+asked))
	}}
	for turn := range 20 {
		c.say(fmt.Sprint("Message ", turn))
	}
	require.Empty(t, app.Events(c.run(t), kernel.Tripped))
}

func TestAChatOf2000TurnsIsOneRunThatGrowsWithWhatIsSaid(t *testing.T) {
	const turns = 2000
	for name, shape := range rewritingShapes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var answers atomic.Int64
			app := apptest.Start(t, apptest.Options{Model: costing(1000, 10, func(sim.Request) sim.Reply { return sim.Say(sentence(-int(answers.Add(1)), 6)) })})
			c := &chatter{program: newProgram(messagesAPI, app.Client, ""), shape: shape}
			var sizes []int64
			for turn := 1; turn <= turns; turn++ {
				if c.say(sentence(turn, 5)); turn%(turns/4) == 0 {
					sizes = append(sizes, number(t, app, `SELECT (SELECT SUM(LENGTH(body)) FROM payloads) + (SELECT SUM(LENGTH(input) + LENGTH(events)) FROM transitions)`))
				}
			}
			require.Equal(t, turns, app.Get(c.run(t)).Usage.Steps)
			require.InEpsilon(t, sizes[1]-sizes[0], sizes[3]-sizes[2], 0.02, "late turns take the room that early ones do")
			require.Less(t, sizes[3], int64(turns*2500))
			require.Less(t, number(t, app, `SELECT LENGTH(state) FROM tasks`), int64(16<<10))
			t.Logf("%d bytes stored", sizes[3])
		})
	}
}

func TestAnAnswerWhoseCopyIsCutOrAddedToIsStillKnown(t *testing.T) {
	for name, rewrite := range map[string]func(thought, answer string) string{
		"without its thinking": func(_, answer string) string { return answer },
		"with sources":         func(thought, answer string) string { return thought + answer + "\n\nSources: [1] the handbook" },
		"with other spacing":   func(thought, answer string) string { return " " + thought + "\r\n" + answer + "\n" },
	} {
		thought := func(turn int) string { return "<think>" + sentence(turn, 12) + "</think>\n" }
		app := apptest.Start(t, apptest.Options{Model: func(r sim.Request) sim.Reply { return sim.Say(thought(r.Turn()) + sentence(50+r.Turn(), 12)) }})
		history := []any{user("Hello.")}
		var runs []string
		for turn := range 4 {
			runs = append(runs, runOf(app.Do(http.MethodPost, chatPath, with(chatAPI.ask(""), "messages", history)).OK()))
			history = append(history, object{"role": "assistant", "content": rewrite(thought(turn), sentence(50+turn, 12))}, user(fmt.Sprint("And ", sentence(90+turn, 4))))
		}
		require.Len(t, slices.Compact(runs), 1, name)
	}
}
