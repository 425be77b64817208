package textcall_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/guard/textcall"
)

func exchange(answer, reply string) []chat.Message {
	return []chat.Message{{Role: chat.Assistant, Text: answer}, {Role: chat.User, Text: reply}}
}

func TestEachFormIsReadAsACallAndItsResult(t *testing.T) {
	for _, c := range []struct{ text, name, args string }{
		{"Look.\n**Action:** search\n**Action Input:** {\"q\": \"tides\"}", "search", `{"q": "tides"}`},
		{"Look.\nAction 2: Search[high tide]", "Search", "high tide"},
		{"Look.\nAction:\n```json\n{\"action\": \"search\", \"action_input\": \"tides\"}\n```", "search", "tides"},
		{"Look.\nCalling tools:\n[{'id': 'c', 'type': 'function', 'function': {'name': 'search', 'arguments': {'q': \"Ay\\u015fe's\\n\", 'all': True, 'n': None}}}]",
			"search", `{"q":"Ayşe's\n","all":true,"n":null}`},
		{"<thinking>Look.</thinking>\n<read_file>\n<path>a.go</path>\n</read_file>", "read_file", `{"path":"a.go"}`},
		{"Look. <tool_call>{\"name\": \"search\", \"arguments\": {\"q\":1}}</tool_call>", "search", `{"q":1}`},
		{"Look.\n<function=search>\n<parameter=q>tides</parameter>\n", "search", `{"q":"tides"}`},
		{"Look.\n<function_calls><invoke name=\"search\"><parameter name=\"q\">tides</parameter></invoke></function_calls>", "search", `{"q":"tides"}`},
		{"Look.\n<search>tides</search>", "search", "tides"},
		{"Look.\n<code>\nprint(1 < 2)\n</code>", "python_interpreter", `{"code":"print(1 < 2)"}`},
		{"Look.\n```bash\nls <dir>\n```", "bash", `{"command":"ls <dir>"}`},
	} {
		read := textcall.Read(exchange(c.text, "Observation:\nhigh at noon"))
		require.Equal(t, []chat.Message{
			{Role: chat.Assistant, Text: "Look.", Calls: []chat.ToolCall{{Name: c.name, Args: c.args}}},
			{Role: chat.Tool, Text: "high at noon"},
		}, read, c.text)
		require.Equal(t, read, textcall.Read(read))
	}
}

func TestAResultInTheAnswerItselfIsSplitOff(t *testing.T) {
	require.Equal(t, []chat.Message{
		{Role: chat.Assistant, Calls: []chat.ToolCall{{Name: "clock", Args: "{}"}}},
		{Role: chat.Tool, Text: "noon"},
		{Role: chat.User, Text: "Think it over."},
	}, textcall.Read(exchange("Action: clock\nAction Input: {}\nObservation: noon", "Think it over.")))
}

func TestAnAnswerAndItsCopyGiveTheSameCall(t *testing.T) {
	const listed = "\nCalling tools:\n[{'id': 'call_1', 'type': 'function', 'function': {'name': 'python_interpreter', 'arguments': 'print(1)'}}]"
	for answer, copied := range map[string]string{
		"Thought: go.\n<code>\nprint(1)\n":    "Thought: go.\n<code>\nprint(1)\n</code>" + listed,
		"Thought: go.\n```python\nprint(1)\n": "Thought: go.\n```python\nprint(1)\n```" + listed,
		"```py\nprint(1)\n```":                listed,
		"Action: clock\nAction Input: {}":     "Action: clock\nAction Input: {}\nObservation: noon",
	} {
		_, first := textcall.Calls(answer)
		_, second := textcall.Calls(copied)
		require.Len(t, first, 1, answer)
		require.Equal(t, first, second)
		require.Equal(t, first, textcall.Read([]chat.Message{{Role: chat.Assistant, Text: copied}})[0].Calls)
	}
}

func TestAChatIsLeftAsItIs(t *testing.T) {
	const code = "Like this:\n```python\nprint(1)\n```"
	for _, messages := range [][]chat.Message{
		exchange(code, "Thanks, now make it async."),
		exchange(code, "12"),
		exchange(code, "改成异步的"),
		exchange(code, "What does print(1) do?"),
		exchange(code, "The output looks wrong to me"),
		exchange(code, "Now fix this error: it prints twice"),
		exchange(code, "Rename it to emit_one() in a.py"),
		exchange(code, "Two changes:\n- shorter\n- no print"),
		exchange("Action: review the contract by Friday.", "Will do."),
		exchange("Action: look\nAction Input: x\nFinal Answer: 4", "Thanks."),
		exchange("Use <b>bold</b>, as in\n<my_config><a>1</a></my_config>\nand restart.", "It works."),
		exchange("<answer>4</answer>", "And 3 + 3?"),
	} {
		require.Equal(t, messages, textcall.Read(messages))
	}
}

func TestAPersonsWordsInAReportAreKept(t *testing.T) {
	const call = "<attempt_completion>\n<result>Done.</result>\n</attempt_completion>"
	for _, report := range []string{"[attempt_completion] Result:\n<feedback>\nuse tabs\n</feedback>", "Observation:\nDone.\nNew task:\nuse tabs"} {
		read := textcall.Read(exchange(call, report))
		require.Len(t, read, 3)
		require.Equal(t, chat.Message{Role: chat.User, Text: "use tabs"}, read[2])
	}
}
