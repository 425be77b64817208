package protocol

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

func input(t *testing.T, items ...string) *Request {
	t.Helper()
	return read(t, Responses, `{"model":"m","input":[`+strings.Join(items, ",")+`]}`)
}

func TestResultsOfBuiltInToolsAreRead(t *testing.T) {
	for item, want := range map[string]chat.Message{
		`{"type":"shell_call_output","call_id":"c","output":[{"stderr":"No.","stdout":"a","outcome":{"type":"exit","exit_code":2}}]}`:   {Text: "aNo.\n" + `{"exit_code":2,"type":"exit"}`},
		`{"type":"local_shell_call_output","id":"c","output":"a"}`:                                                                      {Text: "a"},
		`{"type":"apply_patch_call_output","call_id":"c","status":"failed","output":"No such file."}`:                                   {Text: "No such file.", IsError: true},
		`{"type":"custom_tool_call_output","call_id":"c","output":[{"type":"input_text","text":"a"},{"type":"input_text","text":"b"}]}`: {Text: "a\nb"},
		`{"type":"tool_search_output","call_id":"c","execution":"client","tools":[{"name":"find"}]}`:                                    {Text: `[{"name":"find"}]`},
		`{"type":"mcp_approval_response","approval_request_id":"c","approve":false,"reason":"No."}`:                                     {Text: "No.", IsError: true},
	} {
		want.Role, want.CallID = chat.Tool, "c"
		require.Equal(t, want, conversation(input(t, `{"type":"web_search_call"}`, item))[1], item)
	}
}

func TestAResultWithAnImageDiffersOnlyWhenTheImageDoes(t *testing.T) {
	for f, history := range map[Protocol]string{
		Chat:      `"messages":[{"role":"tool","content":[{"type":"text","text":"Seen."},{"type":"image_url","image_url":{"url":"data:PIXELS"}MARK}]}]`,
		Responses: `"input":[{"type":"computer_call_output","call_id":"c","output":{"type":"computer_screenshot","file_id":"PIXELS"MARK}}]`,
		Messages:  `"messages":[{"role":"user","content":[{"type":"tool_result","content":[{"type":"image","source":{"data":"PIXELS"}MARK}]}]}]`,
	} {
		shows := func(pixels, mark string) []chat.Message {
			return conversation(read(t, f, `{"model":"m",`+strings.NewReplacer("PIXELS", pixels, "MARK", mark).Replace(history)+`}`))
		}
		require.NotEqual(t, shows("A", ""), shows("B", ""), history)
		require.Equal(t, shows("A", ""), shows("A", `,"cache_control":{"type":"ephemeral"}`), history)
	}
}

func TestAPausedSearchIsAMessageThatReadsAlikeEachTime(t *testing.T) {
	paused := func(blob string) chat.Message {
		return readBody(t, Messages, `{"stop_reason":"pause_turn","content":[{"type":"server_tool_use","id":"s","name":"web_search","input":{"query": "fees"}},
			{"type":"web_search_tool_result","tool_use_id":"s","content":[{"url":"u","encrypted_content":"`+blob+`","page_age":"`+blob+`"}]}]}`).Reply().Message
	}
	want := chat.ServedCall{ToolCall: chat.ToolCall{ID: "s", Name: "web_search", Args: `{"query":"fees"}`}, Result: `[{"url":"u"}]`}
	require.Equal(t, chat.Message{Role: chat.Assistant, Served: []chat.ServedCall{want}}, paused("1"))
	require.Equal(t, paused("1"), paused("2"))
}

func TestALongServedResultIsCutButStillDiffers(t *testing.T) {
	result := func(end string) string {
		return conversation(input(t, `{"type":"mcp_call","name":"ask","output":"`+strings.Repeat("é", 50_000)+end+`"}`))[0].Served[0].Result
	}
	require.Less(t, len(result("a")), 2100)
	require.NotEqual(t, result("a"), result("b"))
}

func TestAnswersInARowAreOneItemWithTails(t *testing.T) {
	r := input(t, `{"role":"assistant","content":"A draft."}`, `{"type":"reasoning"}`, `{"role":"assistant","content":"A review."}`)
	require.Equal(t, []chat.Message{{Role: chat.Assistant, Text: "A draft.\nA review."}}, conversation(r))
	require.Equal(t, "A review.", r.Tails(r.History[0])[0].Text)

	r = input(t, `{"id":"msg_1","role":"assistant","content":"Done."}`, `{"role":"assistant","content":"Back."}`, `{"type":"function_call","call_id":"c","name":"back"}`)
	require.Len(t, r.History, 2, "a message without an id, after one with, is the program's own")
}

func TestATurnOfReferencesNamesTheAnswersItems(t *testing.T) {
	answer := readBody(t, Responses, `{"output":[{"id":"rs_1","type":"reasoning"},{"id":"msg_1","type":"message","role":"assistant","content":[]}]}`)
	r := input(t, `{"type":"item_reference","id":"rs_1"}`, `{"id":"msg_1"}`)
	require.Equal(t, []string{"rs_1", "msg_1"}, answer.Reply().ItemIDs)
	require.Equal(t, answer.Reply().ItemIDs, r.History[0].Refers)
}

func TestAToolInANamespaceIsScreenedWithIt(t *testing.T) {
	tools, err := NewAnswer(Responses).ReadBody([]byte(`{"output":[{"type":"function_call","call_id":"c","namespace":"crm","name":"refund"}]}`))
	require.NoError(t, err)
	require.Equal(t, []string{"crm.refund"}, tools)
}

func TestAStreamWhoseEndRestatesNothingKeepsItsItems(t *testing.T) {
	stream := append([]string(nil), samples["responses"].stream[:5]...)
	answer, _ := readStream(t, Responses, events(append(stream, `{"type":"response.completed","response":{"output":[]}}`)...))
	require.Equal(t, readBody(t, Responses, responsesBody).Reply().Message, answer.Reply().Message)
}

func TestAMessageFromAnotherAgentIsInput(t *testing.T) {
	r := input(t, `{"role":"assistant","content":"Done."}`, `{"type":"agent_message","content":[{"type":"input_text","text":"Payload:"},{"type":"encrypted_content","encrypted_content":"gAAA"}]}`)
	require.Equal(t, chat.Message{Role: chat.User, Text: "Payload:\ngAAA"}, conversation(r)[1])
}
