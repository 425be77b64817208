package sim

import (
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
)

// responses is OpenAI's Responses API. A conversation adds its history, but previous_response_id does not.
type responses struct{ openAIErrors }

func (responses) schemaPath() string { return "text.format.schema" }

func (r responses) whole(a *answer) object {
	body := object{
		"id": "resp_" + a.id, "object": "response", "created_at": a.created, "model": a.model, "status": r.status(a),
		"output": r.items(a), "error": nil, "incomplete_details": nil, "instructions": nil, "metadata": object{},
		"parallel_tool_calls": true, "tool_choice": "auto", "tools": []object{}, "temperature": 1, "top_p": 1, "usage": nil,
	}
	if a.truncated {
		body["incomplete_details"] = object{"reason": "max_output_tokens"}
	}
	if !a.NoUsage {
		body["usage"] = openAIUsage(a, "input_tokens", "output_tokens")
	}
	return body
}

func (responses) status(a *answer) string { return a.ending("completed", "completed", "incomplete") }

func (r responses) items(a *answer) []object {
	items := []object{}
	message := func(id string, part object) object {
		return object{"id": id + a.id, "type": "message", "role": "assistant", "status": r.status(a), "content": []object{part}}
	}
	if a.Summary != "" {
		items = append(items, compactionItem(a.id, a.Summary))
	}
	if a.Thinking != "" {
		items = append(items, object{"id": "rs_" + a.id, "type": "reasoning", "summary": []object{summaryPart(a.Thinking)}, "encrypted_content": "sealed-" + a.id})
	}
	var phase object
	if a.Commentary != "" {
		items, phase = append(items, merged(message("msg_0", textPart(a.Commentary)), object{"phase": "commentary"})), object{"phase": "final_answer"}
	}
	for i, query := range a.Searches {
		items = append(items, object{"id": "ws_" + a.id + strconv.Itoa(i), "type": "web_search_call", "status": "completed", "action": object{"type": "search", "query": query}})
	}
	if a.Text != "" || len(a.Calls)+len(a.Searches)+len(a.Extra) == 0 && a.Commentary+a.Refusal+a.Summary == "" {
		items = append(items, merged(message("msg_", textPart(a.Text)), phase))
	}
	if a.Refusal != "" {
		items = append(items, message("msg_1", object{"type": "refusal", "refusal": a.Refusal}))
	}
	items = append(items, a.Extra...)
	for i, call := range a.Calls {
		items = append(items, merged(callItem(a.request, call), object{"id": "fc_" + a.id + strconv.Itoa(i), "status": r.status(a)}))
	}
	return items
}

func compactionItem(id, summary string) object {
	return object{"id": "cmp_" + id, "type": "compaction", "encrypted_content": base64.StdEncoding.EncodeToString([]byte(id + summary))}
}

func summaryPart(text string) object { return object{"type": "summary_text", "text": text} }

func textPart(text string) object {
	return object{"type": "output_text", "text": text, "annotations": []object{}, "logprobs": []object{}}
}

func (r responses) stream(a *answer, _ []byte) []event {
	var events []event
	send := func(kind string, fields ...object) {
		data := merged(fields...)
		data["type"], data["sequence_number"] = "response."+kind, len(events)
		events = append(events, event{name: "response." + kind, data: data, chunk: data["delta"] != nil})
	}
	spell := func(kind string, at object, field, text string) {
		for _, part := range a.chunks(text) {
			send(kind+".delta", at, object{"delta": part})
		}
		send(kind+".done", at, object{field: text})
	}
	final := r.whole(a)
	begun := object{"response": merged(final, object{"status": "in_progress", "output": []object{}, "usage": nil, "incomplete_details": nil})}
	send("created", begun)
	send("in_progress", begun)
	for i, item := range r.items(a) {
		at := object{"output_index": i, "item_id": item["id"]}
		add := func(emptied object) {
			send("output_item.added", object{"output_index": i, "item": merged(item, emptied)})
		}
		switch kind := item["type"]; {
		case slices.ContainsFunc(a.Extra, func(extra object) bool { return extra["id"] == item["id"] }):
			add(nil)
		case kind == "reasoning":
			add(object{"summary": []object{}})
			at["summary_index"] = 0
			send("reasoning_summary_part.added", at, object{"part": summaryPart("")})
			spell("reasoning_summary_text", at, "text", a.Thinking)
			send("reasoning_summary_part.done", at, object{"part": summaryPart(a.Thinking)})
		case kind == "message":
			add(object{"content": []object{}, "status": "in_progress"})
			part, field := item["content"].([]object)[0], "text"
			if at["content_index"] = 0; part["type"] == "refusal" {
				field = "refusal"
			}
			send("content_part.added", at, object{"part": merged(part, object{field: ""})})
			spell(part["type"].(string), merged(at, object{"logprobs": []object{}}), field, part[field].(string))
			send("content_part.done", at, object{"part": part})
		case kind == "custom_tool_call":
			add(object{"input": "", "status": "in_progress"})
			spell("custom_tool_call_input", at, "input", item["input"].(string))
		case kind == "function_call":
			add(object{"arguments": "", "status": "in_progress"})
			spell("function_call_arguments", merged(at, object{"name": item["name"]}), "arguments", item["arguments"].(string))
		default:
			add(nil)
		}
		send("output_item.done", object{"output_index": i, "item": item})
	}
	send(r.status(a), object{"response": final})
	return events
}

func merged(objects ...object) object {
	all := object{}
	for _, one := range objects {
		maps.Copy(all, one)
	}
	return all
}
