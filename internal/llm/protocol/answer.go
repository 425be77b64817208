package protocol

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

// Answer gathers a provider's answer from a whole body or from a stream's events. Set Format, then
// call ReadBody once or ReadEvent for each event.
type Answer struct {
	Format Format
	// Origin names the provider, if its Chat reasoning should be kept for Encode to hand back to it.
	Origin string
	// MaxLetters is where reading a stream ends with ErrOverrun. Zero is nowhere.
	MaxLetters int64

	// ID is the provider's id of the response.
	ID string
	// Finished is set once the provider has said that the answer is over. A stream that ends without it was cut.
	Finished bool
	// Declined is set when the model or a content filter refused to go on.
	Declined bool
	// Ending is the provider's word for why the answer stopped.
	Ending string
	// Failure is an error that came in place of the answer, or within it.
	Failure *Failure

	text, reasoning []byte
	parts           []*part
	size            int
	truncated       bool
	answered        bool
	meter
	sequence int64
	// named holds the tools that the current event or body names.
	named []string
}

// A part is a tool call or a thinking block, which deltas find by its place.
type part struct {
	choice, index int64
	isCall        bool
	call          chat.ToolCall
	// deltas are a call's arguments or a block's thinking.
	deltas, signature []byte
	// raw is a thinking block as it began, or the extra_content of a Chat call.
	raw string
}

// Effect is what a relay needs to know of an event before it passes it on.
type Effect struct {
	// Tools are those whose calls this event starts, in any of the answer's choices. It is valid until the next event.
	Tools []string
	// UsageOnly marks the extra chunk of a Chat stream, to be hidden from a caller who did not ask for it.
	UsageOnly bool
	// EndsCall marks the end of a tool call in a Messages stream, and Ping an event that only keeps one alive.
	EndsCall, Ping bool
	// Last is set when no event follows.
	Last bool
}

// ReadBody takes an answer that was not streamed, and returns the tools that it calls.
func (a *Answer) ReadBody(body []byte) (tools []string, err error) {
	if !isObject(body) {
		return nil, ErrMalformed
	}
	root := gjson.ParseBytes(body)
	switch a.Format {
	case Chat:
		a.readChat(root)
	case Responses:
		a.readResponse(root)
	case Messages:
		a.readMessage(root)
	case Embeddings:
		a.readEmbeddings(root)
	}
	if !a.answered && a.Failure == nil {
		return nil, ErrMalformed
	}
	a.Finished = true
	return a.named, a.checkSize()
}

// ReadEvent takes the next event of a stream. Events of unknown types are passed over.
func (a *Answer) ReadEvent(event Event) (effect Effect, err error) {
	a.named = a.named[:0]
	switch {
	case len(event.Data) == 0:
		return Effect{Ping: true}, nil
	case event.isError:
		a.Failure = ReadFailure(event.Data)
	case isDone(event.Data):
		a.Finished = a.Finished || a.answered && a.Format == Chat
		effect.Last = true
	case !isObject(event.Data):
		return effect, ErrMalformed
	case a.Format == Responses:
		effect.Last = a.readResponsesEvent(gjson.ParseBytes(event.Data))
	case a.Format == Messages:
		effect = a.readMessagesEvent(gjson.ParseBytes(event.Data))
	default:
		effect.UsageOnly = a.readChat(gjson.ParseBytes(event.Data))
	}
	effect.Tools, effect.Last = a.named, effect.Last || a.Failure != nil
	if a.MaxLetters > 0 && a.letters > a.MaxLetters && !a.Finished {
		a.truncated = true
		return effect, ErrOverrun
	}
	return effect, a.checkSize()
}

func (a *Answer) checkSize() error {
	if a.size > MaxEvent || len(a.parts) > maxParts {
		return ErrTooLarge
	}
	return nil
}

// Reply is the first choice, as far as it has come.
func (a *Answer) Reply() chat.Reply {
	reply := chat.Reply{Message: chat.Message{Role: chat.Assistant, Text: string(a.text)}, Truncated: a.truncated}
	m := &reply.Message
	for _, p := range a.parts {
		switch {
		case p.choice != 0:
		case p.isCall:
			call := p.call
			call.Args = cmp.Or(string(p.deltas), call.Args, "{}")
			m.Calls = append(m.Calls, call)
		default:
			m.Thinking = append(m.Thinking, p.thinkingBlock())
		}
	}
	if a.Format == Chat && a.Origin != "" && len(m.Calls) > 0 {
		m.Thinking = a.chatReasoning()
	}
	a.bill(&reply)
	return reply
}

// Void reports whether the provider disowned the answer: it was spoilt or broken off, and its calls must not be made.
func (a *Answer) Void() bool {
	switch strings.ToLower(a.Ending) {
	case "schema_enforcement_failed", "malformed_function_call", "unexpected_tool_call", "insufficient_system_resource", "abort":
		return true
	}
	return false
}

// Sound reports whether the answer ended in a way that is known to mean that its calls are whole and meant.
func (a *Answer) Sound() bool {
	switch strings.ToLower(a.Ending) {
	case "", "stop", "end_turn", "stop_sequence", "tool_calls", "tool_call", "tool_use", "function_call", "eos", "eos_token", "complete", "completed":
		return true
	}
	return false
}

func (p *part) thinkingBlock() json.RawMessage {
	if len(p.deltas)+len(p.signature) == 0 {
		return json.RawMessage(p.raw)
	}
	block := quote([]byte(`{"type":"thinking","thinking":`), gjson.Get(p.raw, "thinking").Str+string(p.deltas))
	block = quote(append(block, `,"signature":`...), cmp.Or(string(p.signature), gjson.Get(p.raw, "signature").Str))
	return append(block, '}')
}

// grow appends to one of the answer's buffers and counts it.
func (a *Answer) grow(buffer *[]byte, text string) {
	a.size += len(text)
	*buffer = append(*buffer, text...)
}

// add keeps a new part. One past the limit is kept, so that checkSize sees it.
func (a *Answer) add(p *part) {
	a.begun = true
	a.size += len(p.raw) + len(p.call.ID) + len(p.call.Name) + len(p.call.Args)
	if len(a.parts) <= maxParts {
		a.parts = append(a.parts, p)
	}
	if p.isCall && p.call.Name != "" {
		a.named = append(a.named, p.call.Name)
	}
}

// find returns the latest part at that place, or nil.
func (a *Answer) find(choice, index int64) *part {
	for i := len(a.parts) - 1; i >= 0; i-- {
		if p := a.parts[i]; p.choice == choice && p.index == index {
			return p
		}
	}
	return nil
}

func (a *Answer) readEmbeddings(root gjson.Result) {
	for key, value := range root.All() {
		switch key.Str {
		case "data":
			a.answered = value.IsArray()
		case "usage":
			a.readOpenAIUsage(value)
		case "error":
			a.Failure = failureOf(value)
		}
	}
}
