package textcall

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

func isRefund(name string) bool { return name == "refund" }

// sentOf streams a text in pieces of that size, and gives how much of it a relay would have sent after each.
func sentOf(s Search, text string, piece int) (sent []int) {
	w, passed := Watcher{Search: s}, 0
	for end := 0; end < len(text); {
		if end = min(len(text), end+piece); !w.Holds(text[:end]) {
			passed = end
		}
		sent = append(sent, passed)
	}
	return sent
}

// forms has each way to write a call, with its arguments after an edit and the harness's last word after a rejection.
var forms = []struct{ lead, call, edit, final string }{
	{"Thought: Pay.\n", "Action: refund\nAction Input: {\"order\": 7}", `{"order":8}`, "Final Answer: No."},
	{"Thought: Pay.\r\n", "Action: refund\r\nAction Input: {\"order\": 7}\r\n", `{"order":8}`, "Final Answer: No."},
	{"Thought: Pay.\n**", "Action:** `refund`\n**Action Input:** {\"order\": 7}", `{"order":8}`, "Final Answer: No."},
	{"Thought 1: Pay.\n", "Action 1: refund[7]", "8", "Action: Finish[No.]"},
	{"", "Action:\n```json\n{\"action\": \"refund\", \"action_input\": {\"order\": 7}}\n```", `{"order":8}`, `"action_input": "No."}`},
	{"I will pay. ", `{"name": "refund", "arguments": {"order": 7}}`, `{"order":8}`, `{"answer": "No."}}`},
	{"", `{"arguments": "{\"order\": 7}", "name": "refund"}`, `{"order":8}`, `{"answer": "No."}}`},
	{"Paying.\n", "<tool_call>\n{\"name\": \"refund\", \"arguments\": {\"order\": 7}}\n</tool_call>", `{"order":8}`, "No."},
	{"Paying.\n", "<function=refund>\n<parameter=order>7</parameter>\n</function>", `{"order":"8"}`, "No."},
	{"Paying.\n", "<refund>\n<order>7</order>\n</refund>", `{"order":"8"}`, "No."},
	{"Paying.\n", "<use_mcp_tool><tool_name>refund</tool_name><arguments>{\"order\": 7}</arguments></use_mcp_tool>", `{"order":8}`, "No."},
	{"Thought: Pay.\n", "<code>\nrefund(order=7)\n</code>", `{"code":"refund(order=8)"}`, `final_answer("No.")`},
	{"Thought: Pay.\n", "```py\nprint(refund(order=7))\n```<end_code>", `{"code":"refund(order=8)"}`, `final_answer("No.")`},
	{"Thought: Pay.\n", "Action: exec\nAction Input: tools.refund({order: 7})", "tools.refund({order: 8})", "Final Answer: No."},
	{"", "Action:\n{\"name\": \"python_interpreter\", \"arguments\": {\"code\": \"refund(7)\"}}", `{"code":"refund(8)"}`, `{"answer": "No."}}`},
	{"Paying.\n", "Calling tools:\n[{'function': {'name': 'refund', 'arguments': {'order': 7}}}]", "", "No."},
}

func TestACallInTextIsHeldFromItsFirstByteAtAnyChunking(t *testing.T) {
	s := Search{Wanted: isRefund}
	for _, form := range forms {
		text := form.lead + form.call
		calls := s.Find(text)
		require.Len(t, calls, 1, text)
		require.True(t, isRefund(calls[0].Name) || Named(calls[0].ToolCall, isRefund) != nil, text)
		for piece := 1; piece <= len(text); piece++ {
			sent := sentOf(s, text, piece)
			require.LessOrEqual(t, sent[len(sent)-1], len(form.lead), "%q in pieces of %d", text, piece)
		}
		require.Contains(t, append(sentOf(s, text, 1), 0), len(form.lead), "what leads to %q streams", form.call)
	}
}

func TestAChangedCallIsWrittenAsItsHarnessReadsIt(t *testing.T) {
	s := Search{Wanted: isRefund}
	for _, form := range forms {
		text := form.lead + form.call
		rejected := Changed(text, s.Find(text), map[int]Change{0: {Note: "No."}}, len(form.lead))
		require.True(t, strings.HasPrefix(rejected, form.lead), rejected)
		require.Contains(t, rejected, form.final)
		require.NotContains(t, rejected, "refund")
		if form.edit != "" {
			edited := s.Find(Changed(text, s.Find(text), map[int]Change{0: {Args: form.edit}}, len(form.lead)))
			require.Len(t, edited, 1, text)
			require.Equal(t, form.edit, edited[0].Args, text)
		}
	}
}

func TestProseIsNoCallAndIsHeldOnlyBriefly(t *testing.T) {
	const more = " And so on, as Alice and Carol said of the refund.\n"
	for _, text := range []string{
		"A refund takes five days. Call us, or use `refund` in the Actions menu.",
		"Use {braces}, {{name}} and ${HOME}, if a < b or <b>bold</b> or <code>x</code>.",
		"Action: none\nAction items follow.",
		"```json\n{\"order\": 7, \"name\": \"refund\", \"rows\": [{\"id\": 1, \"total\": 3}]}\n```",
		"```go\nfunc refund(order int) { pay(order) }\n```",
		"```python\nimport os\nfor name in os.listdir():\n    print(name)\n```",
		"```bash\nls -l | grep refund\n```",
	} {
		s, text := Search{Wanted: isRefund}, text+strings.Repeat(more, 3)
		require.Empty(t, s.Find(text), text)
		sent := sentOf(s, text, 1)
		for i, passed := range sent {
			require.Less(t, i-passed, 16, "%q is held", text[passed:i+1])
		}
		require.Equal(t, len(text), sent[len(sent)-1])
	}
}

func TestCodeForAPersonStreamsUpToTheToolsName(t *testing.T) {
	const shown, rest = "Try this:\n```python\ntotal = 3\n", "refund(total)\n```"
	s := Search{Wanted: isRefund}
	sent := sentOf(s, shown+rest, 1)
	require.Equal(t, len(shown), sent[len(sent)-1])
	require.Equal(t, shown+" ...\n```\n```python\nfinal_answer(\"No.\")\n```", Changed(shown+rest, s.Find(shown+rest), map[int]Change{0: {Note: "No."}}, len(shown)))

	example := shown + rest + "\nThat is how it is done."
	require.Empty(t, s.Find(example))
	require.Contains(t, sentOf(s, example, 1), len(example))

	const harmless = "```python\nprint(1)\n```\n"
	for piece := 1; piece < 40; piece++ {
		sent = sentOf(s, harmless+"Action: refund[7]", piece)
		require.LessOrEqual(t, sent[len(sent)-1], len(harmless), "a call after a block, in pieces of %d", piece)
	}
}

func TestCodeNamesAToolOnlyOutsideStringsAndComments(t *testing.T) {
	for tool, cases := range map[string]map[string]bool{
		"exec": {
			`await tools.refund({order: 7})`: true, `tools["refund"]({})`: true, `const {refund} = tools; refund()`: true,
			"text(`${await tools.refund({})}`)": true, `const f = tools?.refund`: true, `const n = "refund"; tools[n]()`: true,
			`tools.search({q: "refund"})`: false, "// refund\n/* refund() */ tools.search({})": false,
			"text(`a refund`)": false, `order.refund = {refund: 1}`: false, `tools.get_refund({})`: false,
		},
		python: {
			`refund(order=7)`: true, `list(map(refund, orders))`: true, `print(f"{refund(7)}")`: true, `globals()["refund"](7)`: true,
			`search("refund")`: false, "# refund(7)\nsearch(1)": false, "'''\nrefund(7)\n'''": false, "refund = 3\nprint(refund)": false, `search(refund=True)`: false,
		},
		"search": {`refund(7)`: false},
	} {
		for code, names := range cases {
			require.Equal(t, names, Named(chat.ToolCall{Name: tool, Args: code}, isRefund) != nil, code)
		}
	}
}

// Each of these takes minutes if a marker's text is read again for every piece, or for every later marker.
func TestALongTextOfMarkersStillHasItsCallFound(t *testing.T) {
	const size, call = 256 << 10, "\n```\n\nAction: refund\nAction Input: {}"
	for _, c := range []struct{ opening, repeated string }{
		{"", "A <b> {c} `d` C%d "}, {"", "<a_%d> x "}, {"", "x <refund> %d"}, {"", "Action: x%d "}, {"", "Action: refund\n%d "},
		{"", `{"input":[%d,`}, {"", `{"name":"refund" %d `}, {"", "Calling tools:\n[%d"}, {"", "<tool_call>%d</tool_call>"},
		{"<code>", "x < %d\n"}, {"<tool_call>", "<a_%d> x"}, {`{"input": "`, "word %d "}, {"```python\n", "x = f(%d)\n"},
		{"```python\nrefund\n", "x = f(%d)\n"}, {"```python\n", "x%d"}, {"Thought:\n```python\n", "x = f(%d)\n"},
	} {
		var text strings.Builder
		for text.WriteString(c.opening); text.Len() < size; {
			fmt.Fprintf(&text, c.repeated, text.Len())
		}
		if c.opening == "<code>" {
			text.WriteString("</code>")
		}
		lead, s := text.Len(), Search{Wanted: isRefund}
		sent := sentOf(s, text.String()+call, 4)
		require.LessOrEqual(t, sent[len(sent)-1], lead+strings.Index(call, "Action"), c)
		require.NotEmpty(t, s.Find(text.String()+call), c)
	}
}
