// Package held keeps a model's answer while a person decides on its calls, and then tells it to the program with
// those decisions made: on the connection that had its beginning, or to the same request when that comes again.
package held

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/dizgin/dizgin/internal/llm"
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/llm/protocol"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/runs/guard/textcall"
)

// Answer is a whole answer, of which its program has had at most the beginning.
type Answer struct {
	// ID is the provider's.
	ID string
	// Usage is nil if the provider reported none.
	Usage *money.Tokens
	// Private keeps a call's new arguments out of what the model is told of an edit.
	Private bool

	kept protocol.Kept
	// If the answer was streamed, sent is what the first connection has had of it, and tail is the rest as it came.
	streamed bool
	sent     protocol.Progress
	tail     []byte
	// written has the calls in each choice's text.
	written map[int64][]textcall.Found

	choices []protocol.Choice
	calls   []call
}

// call is one of Calls, with its place in its choice's own calls or, if inText, in those of the text.
type call struct {
	chat.ToolCall
	choice        int64
	nth           int
	inText, fixed bool
}

// New keeps the answer of a call that was relayed with llm.Relayed.WithholdsText. written has the calls in each choice's text.
func New(o *llm.Outcome, written map[int64][]textcall.Found) *Answer {
	a := &Answer{ID: o.ID, Usage: o.Reply.Usage, streamed: o.Streamed, written: written}
	if a.kept, a.sent = o.Keep(); o.Streamed {
		a.tail = o.Held
	}
	a.list(o.Choices())
	return a
}

// CallsOf lists the calls of those choices, in the order of Answer.Calls.
func CallsOf(choices []protocol.Choice, written map[int64][]textcall.Found) []chat.ToolCall {
	a := Answer{written: written}
	a.list(choices)
	return a.Calls()
}

func (a *Answer) list(choices []protocol.Choice) {
	a.choices = choices
	for _, choice := range choices {
		for nth, c := range choice.Calls {
			a.calls = append(a.calls, call{ToolCall: c.ToolCall, choice: choice.Index, nth: nth, fixed: c.Fixed})
		}
		for nth, c := range a.written[choice.Index] {
			// The start of a block that was likely for a person may have been sent.
			fixed := c.ArgsEnd == 0 || a.sent.Said(choice.Index) > c.ArgsStart
			a.calls = append(a.calls, call{ToolCall: c.ToolCall, choice: choice.Index, nth: nth, inText: true, fixed: fixed})
		}
	}
}

// Calls lists every call that the program is to run, choice by choice. A call that is written as text has no ID.
func (a *Answer) Calls() []chat.ToolCall {
	calls := make([]chat.ToolCall, len(a.calls))
	for i, c := range a.calls {
		calls[i] = c.ToolCall
	}
	return calls
}

// header is the first line of an encoded Answer. The body and the tail follow it as they are.
type header struct {
	ID       string                     `json:"id,omitempty"`
	Usage    *money.Tokens              `json:"usage,omitempty"`
	Private  bool                       `json:"private,omitzero"`
	Path     string                     `json:"path"`
	Streamed bool                       `json:"streamed,omitzero"`
	Sent     protocol.Progress          `json:"sent"`
	Written  map[int64][]textcall.Found `json:"written,omitempty"`
	// Choices is stored, though the body has it too, because a body spells arguments in its own way.
	Choices []protocol.Choice `json:"choices"`
	Body    int               `json:"body"`
}

// Encode gives the bytes that Decode takes.
func (a *Answer) Encode() []byte {
	line, err := json.Marshal(header{
		ID: a.ID, Usage: a.Usage, Private: a.Private, Path: a.kept.Path,
		Streamed: a.streamed, Sent: a.sent, Written: a.written, Choices: a.choices, Body: len(a.kept.Body),
	}, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err) // it holds only strings and numbers
	}
	return slices.Concat(line, []byte("\n"), a.kept.Body, a.tail)
}

// Decode reads what Encode gave. The Answer points into those bytes.
func Decode(encoded []byte) (*Answer, error) {
	line, rest, _ := bytes.Cut(encoded, []byte("\n"))
	var h header
	if err := json.Unmarshal(line, &h); err != nil {
		return nil, fmt.Errorf("read a held answer: %w", err)
	}
	if h.Body < 0 || h.Body > len(rest) {
		return nil, errors.New("read a held answer: it is cut short")
	}
	a := &Answer{
		ID: h.ID, Usage: h.Usage, Private: h.Private, kept: protocol.Kept{Path: h.Path, Body: rest[:h.Body:h.Body]},
		streamed: h.Streamed, sent: h.Sent, tail: rest[h.Body:], written: h.Written,
	}
	if a.kept.Protocol() == nil {
		return nil, fmt.Errorf("read a held answer: this version does not speak %.80q", h.Path)
	}
	a.list(h.Choices)
	return a, nil
}
