package wire

import (
	"cmp"
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/chat"
	"github.com/dizgin/dizgin/internal/money"
)

// Answer gathers a provider's answer from a whole body or from a stream's events. Set Format, then
// call ReadBody once or ReadEvent for each event.
type Answer struct {
	Format Format
	// Origin names the provider, if its Chat reasoning should be kept for Encode to hand back to it.
	Origin string

	// ID is the provider's id of the response.
	ID string
	// Finished is set once the provider has said that the answer is over. A stream that ends without it was cut.
	Finished bool
	// Declined is set when the model or a content filter refused to go on.
	Declined bool
	// Failure is an error that came in place of the answer, or within it.
	Failure *Failure

	text, reasoning []byte
	parts           []*part
	size            int
	truncated       bool
	answered        bool
	usage           money.Tokens
	counts          anthropicCounts
	sequence        int64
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
		return effect, nil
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
		effect.Last = a.readMessagesEvent(gjson.ParseBytes(event.Data))
	default:
		effect.UsageOnly = a.readChat(gjson.ParseBytes(event.Data))
	}
	effect.Tools, effect.Last = a.named, effect.Last || a.Failure != nil
	return effect, a.checkSize()
}

func (a *Answer) checkSize() error {
	if a.size > MaxEvent || len(a.parts) > maxParts {
		return ErrTooLarge
	}
	return nil
}

// Reply is the first choice, as far as it has come. Its Usage is nil unless the answer is Finished,
// since the counts of a cut stream are only a lower bound.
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
	if a.Finished && plausible(a.usage) {
		usage := a.usage
		reply.Usage = &usage
	}
	return reply
}

// plausible is false for counts that are missing or absurd. No call has no input.
func plausible(t money.Tokens) bool {
	for _, n := range [...]int64{t.Input, t.Output, t.CacheRead, t.CacheWrite, t.CacheWrite1h} {
		if n < 0 || n > maxCount {
			return false
		}
	}
	return t.Input > 0 && t.CacheRead+t.CacheWrite+t.CacheWrite1h <= t.Input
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

// readOpenAIUsage takes the usage of Chat, Responses or embeddings, whose input includes the cache counts.
func (a *Answer) readOpenAIUsage(usage gjson.Result) {
	var t money.Tokens
	var total int64
	for key, value := range usage.All() {
		switch key.Str {
		case "prompt_tokens", "input_tokens":
			t.Input = value.Int()
		case "completion_tokens", "output_tokens":
			t.Output = value.Int()
		case "total_tokens":
			total = value.Int()
		case "prompt_tokens_details", "input_tokens_details":
			t.CacheRead, t.CacheWrite = value.Get("cached_tokens").Int(), value.Get("cache_write_tokens").Int()
		}
	}
	if a.Format == Embeddings {
		t.Input = cmp.Or(t.Input, total)
	}
	// A server that leaves reasoning out of its output count still has it in the total.
	t.Output = max(t.Output, total-t.Input)
	t.CacheRead = min(t.CacheRead, t.Input)
	t.CacheWrite = min(t.CacheWrite, t.Input-t.CacheRead)
	a.usage = t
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
