package protocol

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

type chatReader struct {
	*Answer
	text, refusal, reasoning []byte
}

func (a *chatReader) retell(t *turn) {
	t.text = slices.Concat(a.text, a.refusal)
	for _, p := range a.parts {
		if p.choice == 0 {
			t.call(chat.ToolCall{ID: p.call.ID, Name: p.call.Name, Args: string(p.deltas)})
		}
	}
}

func (a *chatReader) readBody(root gjson.Result) { a.readEvent(root) }

func (a *chatReader) errorEvent(status int, code, message string) []byte {
	return fmt.Appendf(nil, "data: %s\n\n", Chat.ErrorBody(status, code, message))
}

// readEvent takes a chunk or a whole completion, which differ only in `delta` and `message`.
func (a *chatReader) readEvent(root gjson.Result) Effect {
	var hasUsage, hasChoice bool
	for key, value := range root.All() {
		switch key.Str {
		case "id":
			a.ID = cmp.Or(a.ID, value.Str)
		case "choices":
			for _, choice := range elements(value) {
				hasChoice = true
				a.readChoice(choice)
			}
		case "usage":
			if hasUsage = value.IsObject(); hasUsage {
				a.readOpenAIUsage(value, false)
			}
		case "service_tier":
			a.noteService(value)
		case "error":
			a.Failure = cmp.Or(a.Failure, failureOf(value))
		}
	}
	return Effect{UsageOnly: hasUsage && !hasChoice && a.Failure == nil}
}

func (a *chatReader) readChoice(choice gjson.Result) {
	for key, message := range choice.All() {
		// Of a server that sends both, the first counts.
		if (key.Str == "delta" || key.Str == "message") && message.IsObject() {
			a.answered = true
			a.readMessage(choice.Get("index").Int(), message, key.Str == "message")
			break
		}
	}
	finish := choice.Get("finish_reason").Str
	a.Finished = a.Finished || finish != ""
	if finish != "" && !a.Void() {
		a.Ending = finish
	}
	a.truncated = a.truncated || finish == "length" || finish == "model_length"
	a.Declined = a.Declined || finish == "content_filter"
	if finish == "error" && a.Failure == nil {
		a.Failure = &Failure{Message: "the answer ended with an error"}
	}
}

func (a *chatReader) readMessage(choice int64, message gjson.Result, whole bool) {
	var reasoned string
	for key, value := range message.All() {
		switch key.Str {
		case "content":
			a.readContent(choice, value, &a.text)
		case "refusal":
			a.readContent(choice, value, &a.refusal)
			a.Declined = a.Declined || choice == 0 && value.Str != ""
		case "reasoning_content", "reasoning":
			// Some servers give the same text under both names.
			if value.Str != reasoned {
				reasoned = value.Str
				a.show(reasoned)
			}
			if a.Origin != "" && key.Str == "reasoning_content" {
				a.grow(&a.reasoning, value.Str)
			}
		case "audio", "images":
			a.begun = a.begun || value.Type == gjson.JSON
		case "tool_calls":
			for _, call := range elements(value) {
				a.readCallDelta(choice, readChatCall(call), whole)
			}
		case "function_call":
			if value.IsObject() {
				a.readCallDelta(choice, chatCall{ToolCall: readFunction(value)}, whole)
			}
		}
	}
}

func (a *chatReader) readContent(choice int64, content gjson.Result, into *[]byte) {
	text := spokenText(content)
	if a.show(text); choice == 0 {
		a.grow(into, text)
	}
}

type chatCall struct {
	chat.ToolCall
	index int64
	extra string
}

func readChatCall(entry gjson.Result) chatCall {
	function := entry.Get("function")
	if !function.IsObject() {
		function = entry.Get("custom")
	}
	call := chatCall{ToolCall: readFunction(function), index: entry.Get("index").Int()}
	call.ID = entry.Get("id").Str
	if extra := entry.Get("extra_content"); extra.IsObject() {
		call.extra = extra.Raw
	}
	return call
}

func readFunction(function gjson.Result) (call chat.ToolCall) {
	for key, value := range function.All() {
		switch key.Str {
		case "name":
			call.Name = value.Str
		case "arguments", "input":
			call.Args = argsOf(value)
		}
	}
	return call
}

func (a *chatReader) readCallDelta(choice int64, delta chatCall, whole bool) {
	var p *part
	if !whole {
		p = a.find(choice, delta.index)
	}
	// Some servers give every call the index 0, or none; a new id with a name tells them apart.
	if p == nil || delta.ID != "" && delta.Name != "" && p.call.ID != "" && delta.ID != p.call.ID {
		p = &part{choice: choice, index: delta.index, isCall: true}
		a.add(p)
	}
	a.size += len(delta.ID) + len(delta.Name) + len(delta.extra)
	p.call.ID, p.raw = cmp.Or(p.call.ID, delta.ID), cmp.Or(delta.extra, p.raw)
	// A name may come in pieces, or whole with every delta.
	if delta.Name != "" && delta.Name != p.call.Name && len(p.call.Name) < maxToolName*4 {
		p.call.Name += delta.Name
		a.named = append(a.named, p.call.Name)
	}
	a.show(delta.Args)
	a.grow(&p.deltas, delta.Args)
}

// reasoning is what some Chat servers want back with a turn that called tools: DeepSeek its
// reasoning_content, Gemini each call's extra_content. It is handed only to the one that it came from.
type reasoning struct {
	Origin string            `json:"origin"`
	Text   string            `json:"reasoning_content,omitempty"`
	Extras []json.RawMessage `json:"extra_content"`
}

func (a *chatReader) thinking() []json.RawMessage {
	if !slices.ContainsFunc(a.parts, func(p *part) bool { return p.choice == 0 }) {
		return nil
	}
	kept := reasoning{Origin: a.Origin, Text: string(a.reasoning)}
	hasExtra := false
	for _, p := range a.parts {
		hasExtra = hasExtra || p.raw != ""
		kept.Extras = append(kept.Extras, json.RawMessage(cmp.Or(p.raw, "null")))
	}
	if !hasExtra && kept.Text == "" {
		return nil
	}
	return []json.RawMessage{marshal(kept)}
}
