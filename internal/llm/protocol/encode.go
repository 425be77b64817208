package protocol

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

// Options say how one provider wants a request written.
type Options struct {
	Model string
	// Origin names the provider, as in Answer.
	Origin string
	// CapField is the name of the output cap in Chat.
	CapField string
	// Structure is the result of Format.Structure, or nil to leave the answer free.
	Structure []byte
	// NoUsage is for a Chat server that refuses stream_options.
	NoUsage bool
	Names   ToolNames
}

// Encode writes a request for a streamed answer, in Chat or Messages.
func (f Format) Encode(request chat.Request, o Options) []byte {
	size := 256 + len(o.Structure)
	for i := range request.Messages {
		size += 64 + len(request.Messages[i].Text)*9/8 + 192*len(request.Messages[i].Calls)
	}
	for _, tool := range request.Tools {
		size += 128 + len(tool.Description) + len(tool.Input)
	}
	b := quote(append(make([]byte, 0, size), `{"model":`...), o.Model)
	b = append(b, `,"stream":true,`...)
	if f == Messages {
		b, o.CapField = appendTurns(b, request.Messages, o), MaxTokens
	} else {
		b = appendChatMessages(b, request.Messages, o)
		if !o.NoUsage {
			b = append(b, `,"stream_options":{"include_usage":true}`...)
		}
	}
	b = strconv.AppendInt(append(quote(append(b, ','), o.CapField), ':'), request.MaxOutput, 10)
	if len(request.Tools) > 0 {
		b = append(b, `,"tools":[`...)
		for _, tool := range request.Tools {
			b = f.appendTool(comma(b), tool, o.Names)
		}
		b = append(b, ']')
	}
	if o.Structure != nil {
		b = append(append(b, ','), o.Structure...)
	}
	return append(b, '}')
}

func quote(b []byte, text string) []byte { return gjson.AppendJSONString(b, text) }

// comma separates a value from the one before it, if there is one.
func comma(b []byte) []byte {
	if last := b[len(b)-1]; last == '[' || last == '{' {
		return b
	}
	return append(b, ',')
}

func (f Format) appendTool(b []byte, tool chat.ToolSpec, names ToolNames) []byte {
	opening, schemaKey, closing := `{"type":"function","function":{"name":`, `,"parameters":`, "}}"
	if f == Messages {
		opening, schemaKey, closing = `{"name":`, `,"input_schema":`, "}"
	}
	b = quote(append(b, opening...), names.sent(tool.Name))
	b = quote(append(b, `,"description":`...), tool.Description)
	return append(append(append(b, schemaKey...), objectSchema(tool.Input)...), closing...)
}

// objectSchema states that arguments are an object, which both APIs want said.
func objectSchema(schema []byte) []byte {
	if gjson.GetBytes(schema, "type").Exists() {
		return schema
	}
	if isObject(schema) {
		if typed, err := sjson.SetBytes(schema, "type", "object"); err == nil {
			return typed
		}
	}
	return []byte(`{"type":"object","properties":{}}`)
}

// objectArgs replaces arguments that a model garbled, since servers parse the history and would refuse all of it.
func objectArgs(args string) string {
	if isObject([]byte(args)) && gjson.Valid(args) {
		return args
	}
	return "{}"
}

func appendChatMessages(b []byte, messages []chat.Message, o Options) []byte {
	b = append(b, `"messages":[`...)
	for i := range messages {
		m := &messages[i]
		b = quote(append(comma(b), `{"role":`...), string(m.Role))
		if m.Text != "" || len(m.Calls) == 0 {
			b = quote(append(b, `,"content":`...), m.Text)
		} else {
			b = append(b, `,"content":null`...)
		}
		if m.Role == chat.Tool {
			b = quote(append(b, `,"tool_call_id":`...), m.CallID)
		}
		if len(m.Calls) > 0 {
			b = appendChatCalls(b, m, o)
		}
		b = append(b, '}')
	}
	return append(b, ']')
}

func appendChatCalls(b []byte, m *chat.Message, o Options) []byte {
	var kept reasoning
	if len(m.Thinking) == 0 || json.Unmarshal(m.Thinking[0], &kept) != nil || kept.Origin != o.Origin {
		kept = reasoning{}
	}
	if kept.Text != "" {
		b = quote(append(b, `,"reasoning_content":`...), kept.Text)
	}
	b = append(b, `,"tool_calls":[`...)
	for i, call := range m.Calls {
		b = quote(append(comma(b), `{"id":`...), call.ID)
		b = quote(append(b, `,"type":"function","function":{"name":`...), o.Names.sent(call.Name))
		b = append(quote(append(b, `,"arguments":`...), objectArgs(call.Args)), '}')
		if i < len(kept.Extras) && isObject(kept.Extras[i]) {
			b = append(append(b, `,"extra_content":`...), kept.Extras[i]...)
		}
		b = append(b, '}')
	}
	return append(b, ']')
}

// appendTurns writes Anthropic's system and messages. It takes no empty text, and wants the results of one turn's calls in one message.
func appendTurns(b []byte, messages []chat.Message, o Options) []byte {
	var system string
	for i := range messages {
		if m := &messages[i]; m.Role == chat.System && system == "" {
			system = m.Text
		} else if m.Role == chat.System {
			system += "\n\n" + m.Text
		}
	}
	if !blank(system) {
		b = append(quote(append(b, `"system":`...), system), ',')
	}
	b = append(b, `"messages":[`...)
	var open chat.Role
	for i := range messages {
		m, role := &messages[i], chat.User
		if m.Role == chat.System || m.Role != chat.Tool && blank(m.Text) && len(m.Calls) == 0 {
			continue
		}
		if m.Role == chat.Assistant {
			role = chat.Assistant
		}
		if role != open {
			if open != "" {
				b = append(b, "]},"...)
			}
			b, open = append(quote(append(b, `{"role":`...), string(role)), `,"content":[`...), role
		}
		b = appendBlocks(b, m, o.Names)
	}
	if open != "" {
		b = append(b, "]}"...)
	}
	return append(b, ']')
}

func appendBlocks(b []byte, m *chat.Message, names ToolNames) []byte {
	if m.Role == chat.Tool {
		b = quote(append(comma(b), `{"type":"tool_result","tool_use_id":`...), identifier(m.CallID))
		if !blank(m.Text) {
			b = quote(append(b, `,"content":`...), m.Text)
		}
		if m.IsError {
			b = append(b, `,"is_error":true`...)
		}
		return append(b, '}')
	}
	for _, block := range m.Thinking {
		if gjson.GetBytes(block, "type").Exists() { // else it is a Chat server's reasoning, from before a fallback
			b = append(comma(b), block...)
		}
	}
	if !blank(m.Text) {
		b = append(quote(append(comma(b), `{"type":"text","text":`...), m.Text), '}')
	}
	for _, call := range m.Calls {
		b = quote(append(comma(b), `{"type":"tool_use","id":`...), identifier(call.ID))
		b = quote(append(b, `,"name":`...), names.sent(call.Name))
		b = append(append(append(b, `,"input":`...), objectArgs(call.Args)...), '}')
	}
	return b
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }
