package guard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/guard"
)

func TestAHarnessIsNoPerson(t *testing.T) {
	d := newDice()
	notes := map[string]func(i int) string{
		"a footer": func(i int) string {
			return fmt.Sprintf("No tool was used. Use one.\n\n<environment_details>\n# Current Time\n1/4/2027, 4:3%d:00 PM\n\n"+
				"# Context\n%d / 200K tokens used (%d%%)\n\n# Cost\n$0.%d\n</environment_details>", i, 9000+130*i, i, 10+i)
		},
		"a countdown":        func(i int) string { return fmt.Sprintf("You have %d steps left. Keep going.", 90-i) },
		"a counter in front": func(i int) string { return fmt.Sprintf("[%d/99] Devam et.", i) },
		"a step":             func(i int) string { return fmt.Sprintf("Step %d of 50. What is your next move?", i) },
		"a round":            func(i int) string { return fmt.Sprintf("Keep at it. We are in round %d of the work.", i) },
		"an attempt":         func(i int) string { return fmt.Sprintf("Attempt %d: the reply was not valid JSON.", i) },
		"a field":            func(i int) string { return fmt.Sprintf("Bitte weitermachen.\nRest: %d", 500-7*i) },
		"a tag":              func(i int) string { return fmt.Sprintf("<budget>剩余 %d</budget>", 500-7*i) },
		"Chinese":            func(i int) string { return fmt.Sprintf("请继续完成任务。（第%d轮）", i) },
		"an id":              func(i int) string { return "Continue. ref=" + []string{d.hex(6), "480213", "fbeadc"}[i%3] },
		"a clock":            func(i int) string { return fmt.Sprintf("It is now 14:%02d. Continue with the task.", i+1) },
		"the same words":     func(int) string { return "continue" },
	}
	for name, note := range notes {
		for kind, step := range map[string]turns{
			"after an answer": func(i int) guard.Turn { return exchange("I have nothing to add.", note(i)) },
			"after a result":  func(i int) guard.Turn { return calling("read", `{}`, "text", user(note(i))) },
			"after both in turn": func(i int) guard.Turn {
				return inTurn(calling("read", `{}`, "text"), exchange("It says text.", note(i/2)))(i)
			},
		} {
			t.Run(name+" "+kind, func(t *testing.T) {
				th := newThread(t, "Please see to it.")
				for i := range 10 {
					judgement := th.judge(step(i))
					require.False(t, judgement.Person && i > 1, "step %d", i+1)
					if judgement.Trip != nil {
						return
					}
				}
				t.Error("not stopped in 10 steps")
			})
		}
	}
}

func TestAPersonIsHeardThroughAnyTemplate(t *testing.T) {
	d := newDice()
	rules := strings.ReplaceAll(d.words(900), "a ", "a.\n")
	said := []string{"use tabs", "no, spaces", "şimdi testleri çalıştır", "改用中文", "спасибо, дальше", "👍", "order 88213", "order 88214", "12", "13", "what is 17 + 25?", "what is 17 - 25?"}
	for name, wrap := range map[string]func(i int, words string) string{
		"none": func(_ int, words string) string { return words },
		"reminders": func(_ int, words string) string {
			return "<system-reminder>\n" + rules + "\n</system-reminder>\n" + words + "\n<system-reminder>Be brief.</system-reminder>"
		},
		"a footer": func(i int, words string) string {
			return fmt.Sprintf("<user_message>\n%s\n</user_message>\n<environment_details>\n# Time\n9:00:%02d\n%s\n</environment_details>", words, i, rules)
		},
		"context":  func(_ int, words string) string { return "Context:\n" + rules + "\n\nQuestion: " + words },
		"a middle": func(_ int, words string) string { return rules + "\n<question>" + words + "</question>\n" + rules },
	} {
		t.Run(name, func(t *testing.T) {
			th := newThread(t, wrap(0, "hello"))
			for i, words := range said {
				require.True(t, th.judge(exchange("Done.", wrap(i, words))).Person, words)
				require.False(t, th.judge(exchange("Done.", wrap(i+1, words))).Person, "%s again", words)
			}
			judgement := th.judge(calling("read", `{}`, "text", user(wrap(0, "stop that"))))
			require.Equal(t, guard.Judgement{Progress: true, Person: true, Advanced: true}, judgement, "after a result")
			require.True(t, th.judge(exchange("Like so:\n```sh\nls\n```", wrap(0, "now sorted"))).Person, "after a code block")
		})
	}
}

func TestALongChatNeverTrips(t *testing.T) {
	d := newDice()
	saying := func(format string) turns {
		return func(i int) guard.Turn { return exchange("Done.", fmt.Sprintf(format, i)) }
	}
	requireNeverStops(t, 2000, map[string]turns{
		"new words":         func(int) guard.Turn { return exchange("yes", "Is "+d.words(1)+" a word?") },
		"a number":          saying("%d"),
		"an order":          saying("Add item %d to the list, please."),
		"a second sentence": saying("Thanks. Now archive ticket %d"),
		"a first sentence":  saying("Invoice %d. Mark it as paid and tell the customer."),
		"a long message":    saying("Note %d. " + draft + draft),
		"a field":           saying("weight: %d"),
		"a turn":            saying("This is message %d of our chat"),
		"a question":        saying("Question %d: is this one fine?"),
		"a request":         saying("Approve request %d"),
		"Japanese":          saying("注文%dを発送して"),
		"an id":             func(int) guard.Turn { return exchange("Done.", "cancel order "+d.hex(8)) },
		"only yes":          func(int) guard.Turn { return exchange("Shall I go on to "+d.words(6)+"?", "yes") },
		"numbered turns with long answers that differ": func(i int) guard.Turn {
			return exchange(fmt.Sprint(draft, " ", draft, " Case ", i), fmt.Sprintf("Answer the next one.\nCase: %d", i+1))
		},
		"a template with answers that differ": func(i int) guard.Turn {
			return exchange(fmt.Sprint(i*i), fmt.Sprintf("%s\n\nSquare this.\nInput: %d", draft, i+1))
		},
	})
}

func TestOnlyNewWordsFollowAStopAsAPerson(t *testing.T) {
	const task = "Find out why the nightly import fails, and fix it."
	stopped := newThread(t, task+"\nStarted 2027-01-04 09:12:44")
	_, trip := stopped.stop(9, inTurn(calling("read", `{}`, "text")))
	require.NotNil(t, trip)
	for text, want := range map[string]bool{
		task:                                        false,
		task + "\nStarted 2027-01-05 10:00:00":      false,
		task + " (run 7f3a9c21)":                    false,
		task + "\nRequest id: 8841":                 false,
		"Task 7f3a9c21: " + task:                    false,
		"Attempt 2: " + task:                        false,
		"[retry 2/5] " + task:                       false,
		task + "\nRetry #3":                         false,
		task + "\n\nIt ended with: " + trip.Message: false,
		"Error:\n403 " + trip.Message + "\nNow try another way.":                    false,
		"The last call was refused.\n" + trip.Message + "\n" + task:                 false,
		"Leave the import, and look at the export.":                                 true,
		task + " Look in cron.":                                                     true,
		"I got this:\n" + trip.Message + "\nRead the log in the other folder then.": true,
	} {
		th := *stopped
		judgement := th.judge(guard.Turn{Messages: []chat.Message{user(text)}})
		require.Equal(t, want, judgement.Person, "%q", text)
		require.False(t, judgement.Advanced)
		require.False(t, judgement.Progress && !want, "%q", text)
	}
}

func TestATeamThatOnlyRestatesItselfStops(t *testing.T) {
	d := newDice()
	farewell := func(speakers int) turns {
		return func(i int) guard.Turn {
			turn := exchange(d.words(1) + " " + draft[i%5*10:] + " " + d.words(20))
			turn.Messages[0].Name = fmt.Sprint("agent", i%speakers)
			return turn
		}
	}
	requireStopsBy(t, 10, map[string]turns{"two": farewell(2)})
	requireStopsBy(t, 18, map[string]turns{"three": farewell(3)})
}

func TestAnAgentsAnswerIsNoPerson(t *testing.T) {
	th := newThread(t, "Write to the customer.")
	require.False(t, th.judge(exchange(draft, draft)).Person)
	require.True(t, th.judge(exchange("Is that all?", "Sign it too.")).Person)
	require.False(t, th.judge(exchange("Signed.", draft)).Person, "an earlier answer")
	named := exchange("Signed and sent.", "A thought that is quite new.")
	named.Messages[1].Name = "critic"
	require.Equal(t, advanced, th.judge(named))
}

func TestCallsWrittenAsTextAreCalls(t *testing.T) {
	d := newDice()
	forms := map[string][2]string{
		"ReAct":            {"Thought: %s\nAction: search\nAction Input: {\"q\":\"%s\"}", "Observation: %s"},
		"ReAct in a line":  {"Thought 1: %s\nAction 1: Search[%s]", "Gözlem: %s"},
		"a list":           {"%s\nCalling tools:\n[{'id': 'c1', 'type': 'function', 'function': {'name': 'search', 'arguments': {'q': '%s'}}}]", "Observation:\n%s"},
		"a code tag":       {"Thought: %s\n<code>\nprint(search('%s'))\n</code>", "Observation:\nExecution logs:\n%s"},
		"XML":              {"%s\n<search_files>\n<regex>%s</regex>\n</search_files>", "[search_files] Result:\n%s"},
		"JSON in a tag":    {"%s <tool_call>{\"name\":\"search\",\"arguments\":{\"q\":\"%s\"}}</tool_call>", "%s"},
		"a shell block":    {"%s\n```bash\ngrep -r %s .\n```", "<returncode>0</returncode>\n<output>\n%s\n</output>"},
		"a labelled block": {"%s\n```sql\nSELECT %s FROM t\n```", "Ergebnis:\n%s"},
		"a bare report":    {"%s\n```sh\nls -l %s\n```", "-rw-r--r-- 1 0 0 12 /srv/%.5s"},
	}
	for name, form := range forms {
		t.Run(name, func(t *testing.T) {
			step := func(query, result string) guard.Turn {
				return exchange(fmt.Sprintf(form[0], d.words(15), query), fmt.Sprintf(form[1], result))
			}
			th := newThread(t, "Please see to it.")
			for range 12 {
				require.Equal(t, advanced, th.judge(step(d.words(1), d.words(9))), "a new result is no person's")
			}
			at, _ := th.stop(5, func(int) guard.Turn { return step("refunds", "the same page") })
			require.NotZero(t, at, "a new thought is no new call")
			require.False(t, th.judge(guard.Turn{Messages: step("refunds", "the same page").Messages[1:]}).Person, "the report again")
		})
	}
}

func TestCallsThatTheProviderRanAreCalls(t *testing.T) {
	d := newDice()
	searched := func(text, query, result string, more ...chat.Message) guard.Turn {
		served := chat.ServedCall{ToolCall: chat.ToolCall{ID: d.hex(8), Name: "web_search", Args: fmt.Sprintf(`{"query":%q}`, query)}, Result: result}
		return guard.Turn{Messages: append([]chat.Message{{Role: chat.Assistant, Text: text, Served: []chat.ServedCall{served}}}, more...)}
	}
	requireStopsBy(t, 5, map[string]turns{
		"paused again and again": func(int) guard.Turn { return searched(d.words(12), "tide tables", "three pages") },
		"with sealed content": func(int) guard.Turn {
			return searched("", "tide tables", `[{"url":"tides.test","encrypted_content":"`+d.base64(400)+`"}]`)
		},
	})
	requireNeverStops(t, 40, map[string]turns{
		"new searches":                func(int) guard.Turn { return searched("Searching.", d.words(3), "") },
		"new answers from one search": func(int) guard.Turn { return searched(d.words(30), "tide tables", "", user("more")) },
	})
}
