package sim

import (
	"net/http"

	"github.com/tidwall/gjson"
)

// completions is OpenAI's Chat Completions.
type completions struct{ openAIErrors }

func (completions) schemaPath() string { return "response_format.json_schema.schema" }

type openAIErrors struct{}

func (openAIErrors) failure(status int, message string) object {
	kind, code := "invalid_request_error", any(nil)
	if status == http.StatusTooManyRequests {
		kind, code = "requests", "rate_limit_exceeded"
	} else if status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	return object{"error": object{"message": message, "type": kind, "param": nil, "code": code}}
}

func (c completions) whole(a *answer) object {
	message := object{"role": "assistant", "content": a.Commentary + a.Text, "refusal": nil}
	if a.Refusal != "" {
		message["refusal"] = a.Refusal
	}
	if len(a.Calls) > 0 {
		var calls []object
		for _, call := range a.Calls {
			calls = append(calls, object{"id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": call.Args}})
		}
		message["tool_calls"] = calls
		if a.Commentary+a.Text == "" {
			message["content"] = nil
		}
	}
	body := c.envelope(a, "chat.completion", object{"index": 0, "message": message, "logprobs": nil, "finish_reason": c.finish(a)})
	if !a.NoUsage {
		body["usage"] = c.usage(a)
	}
	return body
}

func (c completions) stream(a *answer, request []byte) []event {
	const kind = "chat.completion.chunk"
	var events []event
	send := func(chunk bool, delta object, finish any) {
		events = append(events, event{chunk: chunk, data: c.envelope(a, kind, object{"index": 0, "delta": delta, "finish_reason": finish})})
	}
	send(false, object{"role": "assistant", "content": ""}, nil)
	for _, part := range a.chunks(a.Commentary + a.Text) {
		send(true, object{"content": part}, nil)
	}
	for _, part := range a.chunks(a.Refusal) {
		send(true, object{"refusal": part}, nil)
	}
	for i, call := range a.Calls {
		opening := object{"index": i, "id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": ""}}
		send(false, object{"tool_calls": []object{opening}}, nil)
		for _, part := range a.chunks(call.Args) {
			send(true, object{"tool_calls": []object{{"index": i, "function": object{"arguments": part}}}}, nil)
		}
	}
	send(false, object{}, c.finish(a))
	if !a.NoUsage && gjson.GetBytes(request, "stream_options.include_usage").Bool() {
		last := c.envelope(a, kind)
		last["usage"] = c.usage(a)
		events = append(events, event{data: last})
	}
	return append(events, event{data: "[DONE]"})
}

func (completions) envelope(a *answer, kind string, choices ...object) object {
	return object{"id": "chatcmpl-" + a.id, "object": kind, "created": a.created, "model": a.model, "choices": append([]object{}, choices...)}
}

func (completions) finish(a *answer) string { return a.ending("stop", "tool_calls", "length") }

func (completions) usage(a *answer) object {
	return openAIUsage(a, "prompt_tokens", "completion_tokens")
}

func openAIUsage(a *answer, input, output string) object {
	u := a.usage
	return object{
		input: u.Input, output: u.Output, "total_tokens": u.Total(),
		input + "_details":  object{"cached_tokens": u.CacheRead, "cache_write_tokens": u.CacheWrite + u.CacheWrite1h},
		output + "_details": object{"reasoning_tokens": a.reasoning()},
	}
}
