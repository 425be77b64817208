package protocol

import (
	"cmp"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

// A turn gathers what a model wrote. An answer and its later copy in a history both pass through it, so they read alike.
type turn struct {
	// closed are the compactions, and what was written before each.
	closed []chat.Message
	open   chat.Message
	text   []byte
	// ids name the parts that the provider keeps.
	ids []string
}

// say adds text with nothing between, since providers split a sentence wherever a citation begins.
func (t *turn) say(text string) { t.text = append(t.text, text...) }

// sayApart adds a message of its own, such as the answer after a commentary.
func (t *turn) sayApart(text string) {
	if text != "" && len(t.text) > 0 {
		t.say("\n")
	}
	t.say(text)
}

func (t *turn) call(call chat.ToolCall) {
	call.Args = cmp.Or(call.Args, "{}")
	t.open.Calls = append(t.open.Calls, call)
}

// serve adds a call that the provider ran itself.
func (t *turn) serve(call chat.ToolCall, result string) {
	t.open.Served = append(t.open.Served, chat.ServedCall{ToolCall: call, Result: result})
}

// served gives such a call its result. After a pause the call is in the turn before, and the result stands under that name.
func (t *turn) served(id, name, result string) {
	for i := len(t.open.Served) - 1; i >= max(0, len(t.open.Served)-maxParts); i-- {
		if call := &t.open.Served[i]; call.ID == id && call.Result == "" {
			call.Result = result
			return
		}
	}
	t.serve(chat.ToolCall{ID: id, Name: name}, result)
}

// compact adds a compaction, which is a message of its own.
func (t *turn) compact(summary, encrypted string) {
	if summary == "" && encrypted == "" {
		return // it failed, and the history stands
	}
	t.close()
	t.closed = append(t.closed, chat.Message{Role: chat.Assistant, Summary: true, Text: cmp.Or(summary, standIn("compaction", digest(encrypted)))})
}

func (t *turn) close() {
	if len(t.text)+len(t.open.Calls)+len(t.open.Served) > 0 {
		t.open.Role, t.open.Text = chat.Assistant, string(t.text)
		t.closed, t.open, t.text = append(t.closed, t.open), chat.Message{}, nil
	}
}

// messages ends the turn. One of nothing but reasoning is an empty message.
func (t *turn) messages() []chat.Message {
	if t.close(); len(t.closed) == 0 {
		return []chat.Message{{Role: chat.Assistant}}
	}
	return t.closed
}

// answer gives the last message that is not a compaction, or else the compaction.
func (t *turn) answer() chat.Reply {
	reply := chat.Reply{ItemIDs: t.ids}
	for _, m := range t.messages() {
		if m.Summary {
			reply.Summary = m.Text
		}
		if !m.Summary || reply.Message.Role == "" || reply.Message.Summary {
			reply.Message = m
		}
	}
	return reply
}
