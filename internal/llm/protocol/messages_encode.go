package protocol

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

func (*messagesProtocol) Encode(request chat.Request, o Options) []byte {
	system, turns := anthropicTurns(request.Messages, o.Names)
	body := object{"model": o.Model, "stream": true, "messages": turns, MaxTokens: request.MaxOutput}
	if !blank(system) {
		body["system"] = system
	}
	var tools []ordered
	for _, tool := range request.Tools {
		tools = append(tools, ordered{{"name", o.Names.sent(tool.Name)}, {"description", tool.Description}, {"input_schema", objectSchema(tool.Input)}})
		body["tools"] = tools
	}
	if o.Structure != nil {
		body["output_config"] = jsontext.Value(o.Structure)
	}
	return marshal(body)
}

type anthropicTurn struct {
	Role    chat.Role `json:"role"`
	Content []any     `json:"content"`
}

// anthropicTurns leaves out empty text, which Anthropic refuses, and joins the results of one turn's calls in one message.
func anthropicTurns(messages []chat.Message, names ToolNames) (system string, turns []anthropicTurn) {
	for _, m := range messages {
		role := chat.User
		if m.Role == chat.Assistant {
			role = chat.Assistant
		}
		switch last := len(turns) - 1; {
		case m.Role == chat.System && system == "":
			system = m.Text
		case m.Role == chat.System:
			system += "\n\n" + m.Text
		case m.Role != chat.Tool && blank(m.Text) && len(m.Calls) == 0:
		case last >= 0 && turns[last].Role == role:
			turns[last].Content = append(turns[last].Content, anthropicBlocks(m, names)...)
		default:
			turns = append(turns, anthropicTurn{role, anthropicBlocks(m, names)})
		}
	}
	return system, turns
}

func anthropicBlocks(m chat.Message, names ToolNames) (blocks []any) {
	if m.Role == chat.Tool {
		result := object{"type": "tool_result", "tool_use_id": identifier(m.CallID)}
		if !blank(m.Text) {
			result["content"] = m.Text
		}
		if m.IsError {
			result["is_error"] = true
		}
		return []any{result}
	}
	for _, block := range m.Thinking {
		if isObject(block) && gjson.GetBytes(block, "type").Exists() { // else it is another protocol's, from before a fallback
			blocks = append(blocks, block)
		}
	}
	if !blank(m.Text) {
		blocks = append(blocks, object{"type": "text", "text": m.Text})
	}
	for _, call := range m.Calls {
		blocks = append(blocks, object{"type": "tool_use", "id": identifier(call.ID), "name": names.sent(call.Name), "input": jsontext.Value(objectArgs(call.Args))})
	}
	return blocks
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }

func (*messagesProtocol) Structure(schema []byte) []byte {
	if !describesObject(schema) {
		return nil
	}
	closed, ok := schemaSubset{optional: true}.close(gjson.ParseBytes(schema))
	if !ok {
		return nil
	}
	return marshal(object{"format": object{"type": "json_schema", "schema": closed}})
}
