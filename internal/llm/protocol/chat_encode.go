package protocol

import (
	"encoding/json"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

func (*chatProtocol) Encode(request chat.Request, o Options) []byte {
	var messages []object
	var tools []ordered // Some servers write them into the prompt as they come.
	for _, m := range request.Messages {
		messages = append(messages, chatMessage(m, o))
	}
	body := object{"model": o.Model, "stream": true, "messages": messages, o.Cap.Name: request.MaxOutput}
	for _, tool := range request.Tools {
		function := ordered{{"name", o.Names.sent(tool.Name)}, {"description", tool.Description}, {"parameters", objectSchema(tool.Input)}}
		tools = append(tools, ordered{{"type", "function"}, {"function", function}})
		body["tools"] = tools
	}
	if !o.NoUsage {
		body["stream_options"] = object{"include_usage": true}
	}
	if o.Structure != nil {
		body["response_format"] = jsontext.Value(o.Structure)
	}
	return marshal(body)
}

func chatMessage(m chat.Message, o Options) object {
	message := object{"role": m.Role, "content": m.Text}
	if m.Role == chat.Tool {
		message["tool_call_id"] = m.CallID
	}
	if len(m.Calls) == 0 {
		return message
	}
	if m.Text == "" {
		message["content"] = nil
	}
	// What another provider wrote, in this shape or in any other, is left out.
	var kept reasoning
	if len(m.Thinking) == 0 || json.Unmarshal(m.Thinking[0], &kept) != nil || kept.Origin != o.Origin {
		kept = reasoning{}
	}
	if kept.Text != "" {
		message["reasoning_content"] = kept.Text
	}
	calls := make([]object, len(m.Calls))
	for i, call := range m.Calls {
		calls[i] = object{"id": call.ID, "type": "function", "function": object{"name": o.Names.sent(call.Name), "arguments": objectArgs(call.Args)}}
		if i < len(kept.Extras) && isObject(kept.Extras[i]) {
			calls[i]["extra_content"] = kept.Extras[i]
		}
	}
	message["tool_calls"] = calls
	return message
}

// Structure sends a schema that cannot be closed as it is, and not as strict.
func (*chatProtocol) Structure(schema []byte) []byte {
	if !describesObject(schema) {
		return nil
	}
	sent, strict := schemaSubset{bounds: true}.close(gjson.ParseBytes(schema))
	if !strict {
		sent = jsontext.Value(schema)
	}
	return marshal(object{"type": "json_schema", "json_schema": object{"name": "answer", "strict": strict, "schema": sent}})
}
