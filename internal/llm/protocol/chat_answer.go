package protocol

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

type chatReader struct {
	*Answer
	text, refusal, reasoning []byte
	// ended lists the choices that have had a finish_reason, and nothing since.
	ended []int64
	// goesOn is set once a choice has gone on after its finish_reason. Some servers send one with every chunk.
	goesOn bool
	chatKept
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

// readEvent takes a chunk or a whole completion, which differ only in `delta` and `message`.
func (a *chatReader) readEvent(root gjson.Result) Effect {
	var hasUsage, hasChoice, resumes bool
	for key, value := range root.All() {
		if a.Keeps {
			a.keepHead(key.Str, value)
		}
		switch key.Str {
		case "id":
			a.ID = cmp.Or(a.ID, value.Str)
		case "choices":
			for _, choice := range elements(value) {
				hasChoice, resumes = true, a.readChoice(choice) || resumes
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
	return Effect{UsageOnly: hasUsage && !hasChoice && a.Failure == nil, Resumes: resumes}
}

// readChoice reports whether the answer goes on after it had seemed to end.
func (a *chatReader) readChoice(choice gjson.Result) (resumes bool) {
	index, shown, calls := choice.Get("index").Int(), a.shown, len(a.parts)
	for key, message := range choice.All() {
		// Of a server that sends both, the first counts.
		if (key.Str == "delta" || key.Str == "message") && message.IsObject() {
			a.answered = true
			a.readMessage(index, message, key.Str == "message")
			break
		}
	}
	// A server that ends each whole call with a finish_reason has not gone on by making another.
	grew := a.shown > shown
	if grew && len(a.ended) > 0 && len(a.parts) == calls {
		resumes = a.resume(index)
	}
	finish := choice.Get("finish_reason").Str
	if finish == "" || finish == "null" {
		return resumes
	}
	if !slices.Contains(a.ended, index) && len(a.ended) < maxAnswers {
		a.ended = append(a.ended, index)
	}
	if a.Keeps {
		a.keepEnding(index, finish)
	}
	a.mayEnd, a.Finished = true, a.Finished || !a.goesOn || !grew
	if !a.Void() {
		a.Ending = finish
	}
	a.truncated = a.truncated || finish == "length" || finish == "model_length"
	a.Declined = a.Declined || finish == "content_filter"
	if finish == "error" && a.Failure == nil {
		a.Failure = &Failure{Message: "the answer ended with an error"}
	}
	return resumes
}

// resume takes back the end of the answer. It is false if another choice has ended with calls, which its caller must not have yet.
func (a *chatReader) resume(choice int64) bool {
	if i := slices.Index(a.ended, choice); i >= 0 {
		a.ended, a.goesOn, a.truncated = slices.Delete(a.ended, i, i+1), true, false
	}
	a.Finished, a.mayEnd = false, false
	return !slices.ContainsFunc(a.parts, func(p *part) bool { return slices.Contains(a.ended, p.choice) })
}

func (a *chatReader) readMessage(choice int64, message gjson.Result, whole bool) {
	var thought string
	for key, value := range message.All() {
		if a.Keeps {
			a.keepMember(choice, key.Str, value)
		}
		switch key.Str {
		case "content":
			a.readContent(choice, value, &a.text)
		case "refusal":
			a.readContent(choice, value, &a.refusal)
			a.Declined = a.Declined || choice == 0 && value.Str != ""
		case "reasoning_content", "reasoning":
			// Some servers give the same text under both names.
			if value.Str != thought {
				thought = value.Str
				a.hear(choice, reasoned, thought)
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
				a.readCallDelta(choice, chatCall{ToolCall: readFunction(value), form: legacyForm}, whole)
			}
		}
	}
}

func (a *chatReader) readContent(choice int64, content gjson.Result, into *[]byte) {
	text := spokenText(content)
	if a.hear(choice, spoken, text); choice == 0 {
		a.grow(into, text)
	}
}

type chatCall struct {
	chat.ToolCall
	index       int64
	form, extra string
}

func readChatCall(entry gjson.Result) chatCall {
	form := formOf(entry)
	call := chatCall{ToolCall: readFunction(entry.Get(form)), form: form, index: entry.Get("index").Int()}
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
		p = &part{choice: choice, index: delta.index, form: delta.form, isCall: true}
		a.add(p)
	}
	a.size += len(delta.ID) + len(delta.Name) + len(delta.extra)
	p.call.ID, p.raw = cmp.Or(p.call.ID, delta.ID), cmp.Or(delta.extra, p.raw)
	// A name may come in pieces, or whole with every delta.
	if delta.Name != "" && delta.Name != p.call.Name && len(p.call.Name) < maxToolName*4 {
		p.call.Name += delta.Name
		a.named = append(a.named, p.call.Name)
	}
	a.hear(choice, argued, delta.Args)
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
