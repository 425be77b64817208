package protocol

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/money"
)

type responsesReader struct {
	*Answer
	// sequence is the number of the stream's next event.
	sequence int64
}

func (*responsesReader) thinking() []json.RawMessage { return nil }

func (a *responsesReader) errorEvent(status int, code, message string) []byte {
	return fmt.Appendf(nil, "event: error\ndata: %s\n\n", marshal(ordered{
		{"type", "error"}, {"code", code}, {"message", defuse(message)}, {"param", nil}, {"sequence_number", a.sequence},
		// The nested error is not in the specification, but the Python and Go SDKs raise only on it.
		{"error", openAIError(status, code, message)},
	}))
}

func (a *responsesReader) readEvent(event gjson.Result) (effect Effect) {
	kind, index, delta := event.Get("type").Str, event.Get("output_index").Int(), event.Get("delta")
	if number := event.Get("sequence_number"); number.Exists() {
		a.sequence = number.Int() + 1
	}
	a.noteFailure(event)
	if kind != "response.audio.delta" {
		a.show(delta.Str)
	}
	switch kind {
	case "response.created":
		a.ID = event.Get("response.id").Str
		a.noteService(event.Get("response.service_tier"))
	case "response.output_text.delta", "response.refusal.delta":
		a.grow(&a.text, delta.Str)
	case "response.function_call_arguments.delta", "response.custom_tool_call_input.delta":
		if p := a.find(0, index); p != nil {
			a.grow(&p.deltas, delta.Str)
		}
	case "response.output_item.added", "response.output_item.done":
		item := event.Get("item")
		if a.begun = true; kind == "response.output_item.added" {
			a.countSearch(item)
		}
		a.readCall(index, item)
	case "response.completed", "response.incomplete", "response.failed":
		a.readBody(event.Get("response"))
		if kind == "response.failed" && a.Failure == nil {
			a.Failure = &Failure{Message: "the response failed"}
		}
		a.Finished, effect.Last = true, true
	case "error":
		a.Failure = cmp.Or(a.Failure, failureOf(event))
	}
	return effect
}

// readBody takes a whole response. At the end of a stream it restates what the deltas gave.
func (a *responsesReader) readBody(response gjson.Result) {
	members := response.Map()
	a.ID, a.answered = cmp.Or(members["id"].Str, a.ID), members["output"].IsArray()
	a.readOutput(members["output"])
	a.readOpenAIUsage(members["usage"], false)
	a.readToolUsage(members["tool_usage"])
	a.noteService(members["service_tier"])
	a.Ending = members["incomplete_details"].Get("reason").Str
	a.truncated, a.Declined = a.Ending == maxOutputTokens, a.Ending == "content_filter"
	a.Failure = cmp.Or(failureOf(members["error"]), a.Failure)
}

func (a *responsesReader) readOutput(output gjson.Result) {
	var texts []string
	for index, item := range elements(output) {
		if a.begun = true; index.Int() == 0 {
			a.searches = money.Tokens{}
		}
		a.countSearch(item)
		if item.Get("type").Str == "message" {
			texts = append(texts, textOf(item.Get("content")))
		} else {
			a.readCall(index.Int(), item)
		}
	}
	if texts != nil {
		a.text = append(a.text[:0], strings.Join(texts, "\n")...)
	}
}

// readCall starts the call in that item, or restates it.
func (a *responsesReader) readCall(index int64, item gjson.Result) {
	call, ok := readCallItem(item)
	if !ok || len(a.parts) > maxParts {
		return
	}
	for _, p := range a.parts {
		if p.call.ID == call.ID && p.call.Name == call.Name && (call.ID != "" || p.index == index) {
			if call.Args != "" {
				a.size += len(call.Args) - len(p.call.Args) - len(p.deltas)
				p.call.Args, p.deltas = call.Args, nil
			}
			return
		}
	}
	a.add(&part{index: index, isCall: true, call: call})
}

// readCallItem reads an item that asks the caller to run a tool. Built-in tools such as shell and
// computer have no name of their own, so they are named by their type.
func readCallItem(item gjson.Result) (call chat.ToolCall, ok bool) {
	var kind string
	for key, value := range item.All() {
		switch key.Str {
		case "type":
			kind, ok = strings.CutSuffix(value.Str, "_call")
		case "call_id":
			call.ID = value.Str
		case "name":
			call.Name = value.Str
		case "arguments", "input", "action", "actions", "operation":
			call.Args = cmp.Or(argsOf(value), call.Args)
		}
	}
	call.Name = cmp.Or(call.Name, kind)
	// A call with no call_id is one that the provider runs itself.
	return call, ok && (call.ID != "" || kind == "function")
}

// readToolUsage takes what the provider's own tools used in a Response.
func (a *responsesReader) readToolUsage(tools gjson.Result) {
	a.noteBilledSearches(tools.Get("web_search.num_requests"))
	a.drawn = openAITokens(tools.Get("image_gen"), false)
	if !tools.Get("image_gen.output_tokens_details").IsObject() {
		a.drawn.ImageOutput = a.drawn.Output
	}
}

// countSearch takes an item of a Response. Opening a page that was found is not a search.
func (a *responsesReader) countSearch(item gjson.Result) {
	switch item.Get("type").Str {
	case "web_search_call":
		if action := item.Get("action.type").Str; action == "" || action == "search" {
			a.searches.WebSearches++
		}
	case "file_search_call":
		a.searches.FileSearches++
	}
}
