package backtest_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/analyze/backtest"
)

// simulatedRuns are loops and successes of 24 steps that were written for these tests.
func simulatedRuns() []backtest.Transcript {
	run := func(id string, loop bool, step func(i int) (tool, args, result string)) backtest.Transcript {
		t := backtest.Transcript{
			Labels:   backtest.Labels{ID: id, Loop: loop, Succeeded: !loop},
			Messages: []chat.Message{{Role: chat.User, Text: "Please see to it."}},
		}
		for i := range 24 {
			tool, args, result := step(i)
			t.Messages = append(t.Messages,
				chat.Message{Role: chat.Assistant, Calls: []chat.ToolCall{{Name: tool, Args: args}}}, chat.Message{Role: chat.Tool, Text: result})
		}
		return t
	}
	always := func(tool, args, result string) func(int) (string, string, string) {
		return func(int) (string, string, string) { return tool, args, result }
	}
	return []backtest.Transcript{
		run("a failing command", true, always("shell", `{"command":"make docs"}`, "make: *** No rule to make target 'docs'.  Stop.")),
		run("one file", true, always("read_file", `{"path":"a.go"}`, "package a\n\nfunc Twice(n int) int {\n\treturn 2 * n\n}")),
		run("one query", true, always("sql", `{"sql":"SELECT id FROM orders"}`, "[(3,), (8,), (21,)]")),
		run("one record", true, always("get_order", `{"id":8}`, `{"id":8,"total":41.5,"state":"open"}`)),
		run("one message", true, always("send_mail", `{"to":"ann","text":"It is ready."}`, "Sent.")),
		run("two calls in turn", true, func(i int) (string, string, string) {
			return "shell", fmt.Sprintf(`{"command":"cat notes/%c"}`, 'a'+i%2), "cat: No such file or directory"
		}),
		run("a reworded search", true, func(i int) (string, string, string) {
			return "search", fmt.Sprintf(`{"query":"refund policy %s"}`, []string{"details", "overview", "rules", "summary", "guide", "terms"}[i%6]), "[]"
		}),
		run("pages", false, func(i int) (string, string, string) {
			return "list_orders", fmt.Sprintf(`{"cursor":"c%d"}`, i), fmt.Sprintf(`{"orders":[%d],"next":"c%d"}`, 7*i, i+1)
		}),
		run("edits and tests", false, func(i int) (string, string, string) {
			if i%2 == 0 {
				return "edit_file", fmt.Sprintf(`{"path":"f%d.go"}`, i), "ok"
			}
			return "shell", `{"command":"go test"}`, "FAIL"
		}),
		run("a percentage", false, func(i int) (string, string, string) { return "job", `{}`, fmt.Sprintf("copying, %d%%", 4*i) }),
		run("a queue", false, func(i int) (string, string, string) { return "backlog", `{}`, fmt.Sprintf(`{"länge":%d}`, 90-3*i) }),
		run("a test count", false, func(i int) (string, string, string) {
			return "ci", `{}`, fmt.Sprintf("%d failed, %d passed", 24-i, i)
		}),
		run("a wait", false, always("shell", `{"command":"sleep 30; deploy status"}`, "rolling out")),
	}
}

func TestSimulatedLoopsStopAndSuccessesDoNot(t *testing.T) {
	for _, run := range simulatedRuns() {
		if run.Loop {
			require.LessOrEqual(t, stepsTaken(run), 6, run.ID)
		} else {
			require.Equal(t, 24, stepsTaken(run), run.ID)
		}
	}
}
