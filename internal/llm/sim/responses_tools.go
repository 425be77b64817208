package sim

import (
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

// callItem writes a call in the form that its tool was declared with: a custom tool takes free text, and a tool in a
// namespace is called with that namespace.
func callItem(request []byte, call chat.ToolCall) object {
	item := object{"type": "function_call", "call_id": call.ID, "name": call.Name, "arguments": call.Args}
	tool, namespace := declared(request, call.Name)
	if tool.Get("type").Str == "custom" {
		item = object{"type": "custom_tool_call", "call_id": call.ID, "name": call.Name, "input": call.Args}
	}
	if namespace != "" {
		item["namespace"] = namespace
	}
	return item
}

// declared finds a tool among those of the request and those that its input adds.
func declared(request []byte, name string) (tool gjson.Result, namespace string) {
	for _, entry := range gjson.GetBytes(request, `[tools,input.#(type=="additional_tools")#.tools]|@flatten:{"deep":true}`).Array() {
		if entry.Get("type").Str != "namespace" && entry.Get("name").Str == name {
			return entry, ""
		}
		for _, member := range entry.Get("tools").Array() {
			if member.Get("name").Str == name {
				return member, entry.Get("name").Str
			}
		}
	}
	return gjson.Result{}, ""
}
