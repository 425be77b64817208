package protocol

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/repeat"
	"github.com/dizgin/dizgin/internal/money"
)

type responsesReader struct {
	*Answer
	// Only Keeps fills these in. head is the response as it ended, and mayRun is set once a call's arguments have ended, or come without it.
	head                string
	begunStream, mayRun bool
}

func (*responsesReader) thinking() []json.RawMessage { return nil }

func (*responsesProtocol) errorEvent(at Position, status int, code, message string) []byte {
	var events []byte
	// Codex passes over an error event, and sends the request again after any failure but a few that it knows.
	if strings.HasPrefix(at.UserAgent, "codex") {
		failure := ordered{{"code", code}, {"message", defuse(message)}}
		if status == http.StatusForbidden {
			failure[0].value = "invalid_prompt"
		}
		events = fmt.Appendf(nil, "event: response.failed\ndata: %s\n\n", marshal(ordered{
			{"type", "response.failed"}, {"sequence_number", at.sequence}, {"response", ordered{{"id", at.id}, {"status", "failed"}, {"error", failure}}},
		}))
		at.sequence++
	}
	return fmt.Appendf(events, "event: error\ndata: %s\n\n", marshal(ordered{
		{"type", "error"}, {"code", code}, {"message", defuse(message)}, {"param", nil}, {"sequence_number", at.sequence},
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
	if delta.Str != "" && kind != "response.audio.delta" {
		a.hear(0, channelOf(kind), delta.Str)
	}
	switch kind {
	case "response.created":
		a.ID = event.Get("response.id").Str
		a.noteService(event.Get("response.service_tier"))
	case "response.output_text.delta", "response.refusal.delta":
		p := a.find(0, index)
		if p == nil || p.done || p.isCall {
			p = &part{index: index, raw: `{"type":"message"}`, form: "message"}
			a.add(p)
		}
		a.grow(&p.deltas, delta.Str)
	case "response.function_call_arguments.delta", "response.custom_tool_call_input.delta":
		if p := a.find(0, index); p != nil && !p.done {
			a.grow(&p.deltas, delta.Str)
		}
	case "response.output_item.added":
		a.countSearch(event.Get("item"))
		a.addItem(index, event.Get("item"), a.parts)
	case "response.output_item.done":
		a.endItem(index, event.Get("item"))
	case "response.completed", "response.incomplete", "response.failed":
		a.readBody(event.Get("response"))
		if kind == "response.failed" && a.Failure == nil {
			a.Failure = &Failure{Message: "the response failed"}
		}
		a.Finished, effect.Last = true, true
	case "error":
		a.Failure = cmp.Or(a.Failure, failureOf(event))
	}
	if a.Keeps {
		a.keepEvent(kind, index, event)
	}
	return effect
}

func channelOf(kind string) channel {
	switch {
	case strings.HasPrefix(kind, "response.reasoning"):
		return reasoned
	case strings.HasPrefix(kind, "response.output_text"), strings.HasPrefix(kind, "response.refusal"):
		return spoken
	}
	return argued
}

// watchItem takes an item that came in no deltas.
func (a *responsesReader) watchItem(item gjson.Result) {
	switch head := headOf(item); {
	case head.reasons:
		a.watchWhole(0, reasoned, spokenText(item.Get("summary"))+spokenText(item.Get("content")))
	case head.isCall():
		call, _ := readCallItem(&head, item)
		a.watchWhole(0, argued, call.Args)
	case head.isModels():
		a.watchWhole(0, spoken, spokenText(item.Get("content")))
	}
}

// readBody takes a whole response. At the end of a stream it restates what the deltas gave.
func (a *responsesReader) readBody(response gjson.Result) {
	members := response.Map()
	a.ID, a.answered = cmp.Or(members["id"].Str, a.ID), members["output"].IsArray()
	if a.readOutput(members["output"]); a.Keeps {
		a.head = response.Raw
	}
	a.readOpenAIUsage(members["usage"], false)
	a.readToolUsage(members["tool_usage"])
	a.noteService(members["service_tier"])
	a.Ending = members["incomplete_details"].Get("reason").Str
	a.truncated, a.Declined = a.Ending == maxOutputTokens, a.Ending == "content_filter"
	a.Failure = cmp.Or(failureOf(members["error"]), a.Failure)
}

// readOutput takes a response's items in place of those of the stream, unless the server has left some out.
func (a *responsesReader) readOutput(output gjson.Result) {
	items, streamed := output.Array(), a.parts
	if !output.IsArray() || len(items) == 0 {
		return
	}
	size := a.size
	a.parts, a.searches = nil, money.Tokens{}
	for index, item := range items[:min(len(items), maxParts+1)] {
		a.countSearch(item)
		if a.addItem(int64(index), item, streamed); a.shown == 0 && len(item.Raw) >= repeat.LeastBytes {
			a.watchItem(item)
		}
	}
	if a.size = size; len(a.parts) < len(streamed) && countCalls(a.parts) <= countCalls(streamed) && !slices.ContainsFunc(streamed, (*part).isOpen) {
		a.parts = streamed
	} else if a.Keeps {
		a.keepUnlisted(streamed)
	}
}

func (p *part) isOpen() bool { return !p.done }

func countCalls(parts []*part) (n int) {
	for _, p := range parts {
		if p.isCall {
			n++
		}
	}
	return n
}

func (a *responsesReader) addItem(index int64, item gjson.Result, earlier []*part) *part {
	p := &part{index: index, raw: item.Raw}
	a.add(p)
	a.noteCall(p, item, earlier)
	return p
}

// endItem takes an item whole, in place of its opening and its deltas.
func (a *responsesReader) endItem(index int64, item gjson.Result) {
	for _, p := range slices.Backward(a.parts) {
		if p.index == index && !p.done {
			a.restate(p, item.Raw)
			// Some servers do not restate the arguments.
			if p.done = true; a.noteCall(p, item, a.parts) != "" || !p.isCall {
				a.size, p.deltas = a.size-len(p.deltas), nil
			}
			return
		}
	}
	a.addItem(index, item, a.parts).done = true
}

// noteCall marks a part that asks the caller to run a tool, names the tool unless an earlier part has, and returns the arguments.
func (a *responsesReader) noteCall(p *part, item gjson.Result, earlier []*part) (args string) {
	head := headOf(item)
	if p.form = head.kind; !head.isCall() {
		p.isCall = false
		return ""
	}
	call, _ := readCallItem(&head, item)
	if head.isServed() {
		p.isCall, a.named = false, append(a.named, call.Name)
		return ""
	}
	args, call.Args = call.Args, ""
	if !slices.ContainsFunc(earlier, func(other *part) bool { return other.isCall && other.call == call }) {
		a.named = append(a.named, call.Name)
	}
	p.isCall, p.call = true, call
	return args
}

func (a *responsesReader) retell(t *turn) {
	for _, p := range a.parts {
		item := gjson.Parse(p.raw)
		if head := headOf(item); !head.isMessage() || head.isSpeech() {
			t.addItem(&head, item, string(p.deltas))
		}
	}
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
