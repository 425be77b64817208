package protocol

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/zeebo/xxh3"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

// Messages reads one item of a history. An Anthropic turn gives a message for each tool result and then
// one for its text. In Responses each tool call is an item, and an item of reasoning gives no message.
func (f Format) Messages(item Item) []chat.Message {
	entry := gjson.ParseBytes(item.Raw)
	switch {
	case item.role != "":
		return []chat.Message{{Role: item.role, Text: textOf(entry)}}
	case f == Messages:
		return anthropicTurn(entry)
	case f == Responses:
		return responsesItem(entry)
	}
	return []chat.Message{chatMessage(entry)}
}

// IsSystem reports whether an item is a system prompt, without decoding its text.
func (item Item) IsSystem() bool {
	if item.role != "" {
		return item.role == chat.System
	}
	return roleOf(gjson.GetBytes(item.Raw, "role").Str) == chat.System
}

func roleOf(name string) chat.Role {
	switch name {
	case "system", "developer":
		return chat.System
	case "assistant":
		return chat.Assistant
	case "tool", "function":
		return chat.Tool
	}
	return chat.User
}

// textOf joins the text of a string or a list of parts. Any other part, such as an image, stands
// as its type and digest, so that two screenshots differ and neither is kept.
func textOf(content gjson.Result) string {
	if content.Type == gjson.String || content.Type == gjson.Null {
		return content.Str
	}
	if !content.IsArray() {
		return partText(content)
	}
	var texts []string
	for part := range content.Values() {
		texts = append(texts, partText(part))
	}
	return strings.Join(texts, "\n")
}

func partText(part gjson.Result) string {
	for _, text := range [...]gjson.Result{part, part.Get("text"), part.Get("refusal")} {
		if text.Type == gjson.String {
			return text.Str
		}
	}
	return "[" + cmp.Or(part.Get("type").Str, "data") + " " + strconv.FormatUint(xxh3.HashString(part.Raw), 36) + "]"
}

// argsOf takes arguments as a string, which is the rule, or as an object, which some servers send.
func argsOf(value gjson.Result) string {
	if value.Type == gjson.JSON {
		return value.Raw
	}
	return value.Str
}

func chatMessage(entry gjson.Result) chat.Message {
	m := chat.Message{Role: chat.User}
	for key, value := range entry.All() {
		switch key.Str {
		case "role":
			m.Role = roleOf(value.Str)
		case "name":
			m.Name = value.Str
		case "content":
			m.Text = textOf(value)
		case "tool_call_id":
			m.CallID = value.Str
		case "tool_calls":
			for call := range elements(value) {
				m.Calls = append(m.Calls, readChatCall(call).ToolCall)
			}
		case "function_call":
			if value.IsObject() {
				m.Calls = append(m.Calls, readFunction(value))
			}
		}
	}
	return m
}

func anthropicTurn(entry gjson.Result) []chat.Message {
	turn, content := chat.Message{Role: roleOf(entry.Get("role").Str)}, entry.Get("content")
	if !content.IsArray() {
		turn.Text = content.Str
		return []chat.Message{turn}
	}
	var messages []chat.Message
	var texts []string
	for block := range content.Values() {
		switch block.Get("type").Str {
		case "tool_use":
			turn.Calls = append(turn.Calls, readToolUse(block))
		case "tool_result":
			messages = append(messages, chat.Message{
				Role: chat.Tool, CallID: block.Get("tool_use_id").Str, Text: textOf(block.Get("content")), IsError: block.Get("is_error").Bool(),
			})
		case "thinking", "redacted_thinking":
		default:
			texts = append(texts, partText(block))
		}
	}
	if len(texts) == 0 && len(turn.Calls) == 0 {
		return messages
	}
	turn.Text = strings.Join(texts, "\n")
	return append(messages, turn)
}

func responsesItem(item gjson.Result) []chat.Message {
	switch kind := item.Get("type").Str; {
	case kind == "message" || kind == "" && item.Get("role").Exists():
		return []chat.Message{{Role: roleOf(item.Get("role").Str), Text: textOf(item.Get("content"))}}
	case strings.HasSuffix(kind, "_call_output"):
		return []chat.Message{{Role: chat.Tool, CallID: item.Get("call_id").Str, Text: textOf(item.Get("output"))}}
	}
	if call, ok := readCallItem(item); ok {
		return []chat.Message{{Role: chat.Assistant, Calls: []chat.ToolCall{call}}}
	}
	return nil
}

// elements yields an array's values, and nothing for null or any other value.
func elements(list gjson.Result) func(yield func(gjson.Result) bool) {
	return func(yield func(gjson.Result) bool) {
		if list.IsArray() {
			list.ForEach(func(_, value gjson.Result) bool { return yield(value) })
		}
	}
}
