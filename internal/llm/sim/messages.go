package sim

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
)

const statusOverloaded = 529

// messages is Anthropic's Messages API.
type messages struct{}

func (messages) schemaPath() string { return "output_config.format.schema" }

func (messages) failure(status int, message string) object {
	kind := map[int]string{
		http.StatusBadRequest: "invalid_request_error", http.StatusUnauthorized: "authentication_error",
		http.StatusForbidden: "permission_error", http.StatusNotFound: "not_found_error",
		http.StatusTooManyRequests: "rate_limit_error", statusOverloaded: "overloaded_error",
	}[status]
	return object{"type": "error", "error": object{"type": cmp.Or(kind, "api_error"), "message": message}}
}

// block is one piece of content: whole, as a stream opens it, and the deltas that lead from one to the other.
type block struct {
	whole, opening object
	deltas         []object
}

func (messages) blocks(a *answer) []block {
	var blocks []block
	add := func(whole, emptied object, delta, field, text string, last ...object) {
		b := block{whole: whole, opening: merged(whole, emptied)}
		for _, part := range a.chunks(text) {
			b.deltas = append(b.deltas, object{"type": delta, field: part})
		}
		b.deltas = append(b.deltas, last...)
		blocks = append(blocks, b)
	}
	say := func(text string) {
		if text != "" {
			add(object{"type": "text", "text": text}, object{"text": ""}, "text_delta", "text", text)
		}
	}
	if a.Summary != "" {
		add(object{"type": "compaction", "content": a.Summary}, object{"content": nil}, "", "", "", object{"type": "compaction_delta", "content": a.Summary})
	}
	if a.Thinking != "" {
		signature := signatureOf(a.Thinking)
		add(object{"type": "thinking", "thinking": a.Thinking, "signature": signature}, object{"thinking": "", "signature": ""},
			"thinking_delta", "thinking", a.Thinking, object{"type": "signature_delta", "signature": signature})
	}
	say(a.Commentary)
	for i, query := range a.Searches {
		id, input := "srvtoolu_"+a.id+strconv.Itoa(i), object{"query": query}
		add(object{"type": "server_tool_use", "id": id, "name": "web_search", "input": input}, object{"input": object{}}, "input_json_delta", "partial_json", text(input))
		found := object{"type": "web_search_result", "title": query, "url": "https://example.com/", "encrypted_content": "sealed-" + a.id}
		add(object{"type": "web_search_tool_result", "tool_use_id": id, "content": []object{found}}, nil, "", "", "")
	}
	say(a.Text)
	say(a.Refusal)
	for _, extra := range a.Extra {
		add(extra, nil, "", "", "")
	}
	for _, call := range a.Calls {
		// Outside a stream this API can only carry arguments that are whole.
		var input any = object{}
		if json.Valid([]byte(call.Args)) {
			input = json.RawMessage(call.Args)
		}
		add(object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": input}, object{"input": object{}},
			"input_json_delta", "partial_json", call.Args)
	}
	return blocks
}

func (m messages) whole(a *answer) object {
	content := []object{}
	for _, b := range m.blocks(a) {
		content = append(content, b.whole)
	}
	return merged(m.envelope(a, a.usage.Output), m.stop(a), object{"content": content})
}

func (m messages) stream(a *answer, _ []byte) []event {
	var events []event
	send := func(kind string, data object) {
		data["type"] = kind
		events = append(events, event{name: kind, data: data, chunk: kind == "content_block_delta"})
	}
	send("message_start", object{"message": m.envelope(a, min(1, a.usage.Output))})
	send("ping", object{})
	for i, b := range m.blocks(a) {
		send("content_block_start", object{"index": i, "content_block": b.opening})
		for _, delta := range b.deltas {
			send("content_block_delta", object{"index": i, "delta": delta})
		}
		send("content_block_stop", object{"index": i})
	}
	closing := object{"delta": m.stop(a)}
	if !a.NoUsage {
		closing["usage"] = object{"output_tokens": a.usage.Output}
	}
	send("message_delta", closing)
	send("message_stop", object{})
	return events
}

func (messages) stop(a *answer) object {
	finished := "end_turn"
	if a.Paused {
		finished = "pause_turn"
	} else if a.Refusal != "" {
		finished = "refusal"
	}
	return object{"stop_reason": a.ending(finished, "tool_use", "max_tokens"), "stop_sequence": nil}
}

func (messages) envelope(a *answer, output int64) object {
	body := object{
		"id": "msg_" + a.id, "type": "message", "role": "assistant", "model": a.model,
		"content": []object{}, "stop_reason": nil, "stop_sequence": nil,
	}
	if u := a.usage; !a.NoUsage {
		// Here, unlike at OpenAI, input_tokens leaves out what the cache read or wrote.
		written := u.CacheWrite + u.CacheWrite1h
		body["usage"] = object{
			"input_tokens": u.Input - u.CacheRead - written, "output_tokens": output,
			"cache_read_input_tokens": u.CacheRead, "cache_creation_input_tokens": written,
			"cache_creation": object{"ephemeral_5m_input_tokens": u.CacheWrite, "ephemeral_1h_input_tokens": u.CacheWrite1h},
		}
	}
	return body
}
