package protocol

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

func TestEncodedHistoryReadsBack(t *testing.T) {
	for _, f := range []Hosted{Chat, Messages} {
		body := f.Encode(chat.Request{Messages: history, MaxOutput: 9}, Options{Model: "m", Cap: Cap{Name: MaxCompletionTokens}})
		require.True(t, json.Valid(body))
		r := read(t, f, string(body))
		require.Equal(t, history, conversation(r))
		require.Equal(t, []any{true, int64(9), f == Chat}, []any{r.Stream, r.Cap, r.IncludeUsage})
	}
}

func TestAnthropicTurnsAreWhatItAccepts(t *testing.T) {
	tools := []chat.ToolSpec{{Name: "files.read", Input: []byte(`{"required":[]}`)}, {Name: "now"}}
	body := Messages.Encode(chat.Request{MaxOutput: 9, Tools: tools, Messages: []chat.Message{
		{Role: chat.User, Text: "Hi"},
		{Role: chat.Assistant, Text: " "},
		{Role: chat.User, Text: "Again"},
		{
			Role: chat.Assistant, Thinking: []json.RawMessage{[]byte(`{"type":"redacted_thinking","data":"d"}`), []byte(`{"origin":"deepseek"}`)},
			Calls: []chat.ToolCall{{ID: "f:0", Name: "files.read", Args: `{"cut`}, {ID: "b", Name: "now", Args: `{}`}},
		},
		{Role: chat.Tool, CallID: "f:0", Text: "bad", IsError: true},
		{Role: chat.Tool, CallID: "b"},
	}}, Options{Model: "m", Names: NameTools(tools)})
	require.JSONEq(t, `{"model":"m","stream":true,"max_tokens":9,"messages":[
		{"role":"user","content":[{"type":"text","text":"Hi"},{"type":"text","text":"Again"}]},
		{"role":"assistant","content":[{"type":"redacted_thinking","data":"d"},
			{"type":"tool_use","id":"f_0","name":"files_read","input":{}},{"type":"tool_use","id":"b","name":"now","input":{}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"f_0","content":"bad","is_error":true},{"type":"tool_result","tool_use_id":"b"}]}],
		"tools":[{"name":"files_read","description":"","input_schema":{"required":[],"type":"object"}},
			{"name":"now","description":"","input_schema":{"type":"object","properties":{}}}]}`, string(body))
}

func TestChatReasoningGoesBackOnlyToItsOrigin(t *testing.T) {
	answer := NewAnswer(Chat)
	answer.Origin = "one"
	_, err := answer.ReadBody([]byte(`{"choices":[{"message":{"reasoning_content":"hm","tool_calls":[
		{"id":"a","function":{"name":"f"},"extra_content":{"google":{"thought_signature":"s"}}},{"id":"b","function":{"name":"f"}}]}}]}`))
	require.NoError(t, err)
	request := chat.Request{Messages: []chat.Message{answer.Reply().Message}}
	kept := func(origin string) string {
		return gjson.GetBytes(Chat.Encode(request, Options{Origin: origin}), "messages.0.[reasoning_content,tool_calls.#.extra_content]").Raw
	}
	require.JSONEq(t, `["hm",[{"google":{"thought_signature":"s"}}]]`, kept("one"))
	require.JSONEq(t, `[[]]`, kept("other"))
}

func TestToolNamesAreValidDistinctAndReversible(t *testing.T) {
	var tools []chat.ToolSpec
	for _, name := range []string{"a.b", "a_b", "c.d", "c/d", "çay", strings.Repeat("x", 70) + "1", strings.Repeat("x", 70) + "2"} {
		tools = append(tools, chat.ToolSpec{Name: name})
	}
	names, seen := NameTools(tools), map[string]bool{}
	for _, tool := range tools {
		sent := names.sent(tool.Name)
		require.Regexp(t, `^[a-zA-Z0-9_-]{1,64}$`, sent)
		require.Equal(t, tool.Name, names.Original(sent))
		seen[sent] = true
	}
	require.Len(t, seen, len(tools))
}

func TestStructure(t *testing.T) {
	const label = `{"type":"object","required":["why","label"],"properties":{"why":{"type":"string","maxLength":9},"label":{"enum":["a","b"]}}}`
	schemaOf := func(f Hosted, schema string) (strict bool, sent string) {
		member := gjson.ParseBytes(marshal(object{"member": json.RawMessage(f.Structure([]byte(schema)))}))
		require.True(t, gjson.Valid(member.Raw))
		return member.Get("*.json_schema.strict").Bool(), member.Get("*.*.schema").Raw
	}
	strict, sent := schemaOf(Chat, label)
	require.True(t, strict)
	require.Equal(t, `{"type":"object","required":["why","label"],"properties":{"why":{"type":"string","maxLength":9},`+
		`"label":{"enum":["a","b"],"type":"string"}},"additionalProperties":false}`, sent)
	_, sent = schemaOf(Messages, label)
	require.NotContains(t, sent, "maxLength")
	require.Contains(t, sent, `"additionalProperties":false`)

	optional := `{"type":"object","properties":{"a":{"type":"string"}}}`
	strict, sent = schemaOf(Chat, optional)
	require.False(t, strict)
	require.Equal(t, optional, sent)
	require.NotNil(t, Messages.Structure([]byte(optional)))

	// Closing any of these would leave the model unable to say what the schema allows.
	for _, inner := range []string{
		`{"type":"object"}`, `{"type":"array"}`, `{}`, `true`, `{"oneOf":[{"type":"string"}]}`,
		`{"type":"object","required":["x"],"properties":{"x":{"type":"null"}},"additionalProperties":{"type":"string"}}`,
		`{"type":"object","required":["y"],"properties":{"x":{"type":"null"}}}`,
	} {
		open := `{"type":"object","required":["a"],"properties":{"a":` + inner + `}}`
		strict, sent = schemaOf(Chat, open)
		require.False(t, strict, inner)
		require.Equal(t, open, sent)
		require.Nil(t, Messages.Structure([]byte(open)), inner)
	}
	require.Nil(t, Chat.Structure([]byte(`{"type":"array","items":{"type":"string"}}`)))
}

func TestOddJSONFromAModelCanBeSentBack(t *testing.T) {
	const odd = "{\"type\":\"thinking\",\"a\":\"\xff\\ud800\",\"a\":1e999}"
	for f, body := range map[Hosted]string{
		Chat:     `{"choices":[{"message":{"reasoning_content":"` + "\xff" + `","tool_calls":[{"function":{"name":"f","arguments":` + odd + `},"extra_content":` + odd + `}]}}]}`,
		Messages: `{"content":[` + odd + `,{"type":"tool_use","name":"f","input":` + odd + `}]}`,
	} {
		answer := NewAnswer(f)
		answer.Origin = "o"
		_, err := answer.ReadBody([]byte(body))
		require.NoError(t, err)
		request := chat.Request{Messages: []chat.Message{answer.Reply().Message}, Tools: []chat.ToolSpec{{Name: "f", Input: []byte(odd)}}}
		require.True(t, json.Valid(f.Encode(request, Options{Origin: "o"})))
	}
}
