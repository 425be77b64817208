package protocol

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

type messagesTeller struct{}

// lateNote opens a note that had to follow a call, because the program had the start of that already.
const lateNote = "[Dizgin] "

func (messagesTeller) owed(gjson.Result, Changes, bool) string { return "" }

func (messagesTeller) keepAlive(gjson.Result, *Progress) []byte {
	return appendEvent(nil, "ping", ordered{{"type", "ping"}})
}

// rewrite puts the notes before the calls, since Anthropic refuses a turn that has text after a call.
// It also refuses one that ends in thinking, so thinking that led only to calls which are left out goes with them.
func (messagesTeller) rewrite(body gjson.Result, changes Changes, sent *Progress) []byte {
	change, content := changes[0], body.Get("content")
	said := spokenText(content)
	text := newSpreader(said, change.Text)
	var blocks []ordered
	var notes []string
	// end is past the last block that is no thinking.
	calls, notesAt, end := 0, -1, 0
	for place, block := range elements(content) {
		kind, before := block.Get("type").Str, len(blocks)
		switch kind {
		case "text":
			old := block.Get("text").Str
			if now := text.next(old); now != "" || old == "" || int(place.Int()) < len(sent.Parts) {
				blocks = append(blocks, membersOf(block).with(member{"text", now}))
			}
		case "tool_use":
			ruling := change.Calls[calls]
			if calls++; notesAt < 0 && int(place.Int()) >= len(sent.Parts) {
				notesAt = len(blocks)
			}
			switch {
			case ruling.Note != "":
				notes = append(notes, ruling.Note)
			case ruling.Args != "":
				blocks = append(blocks, membersOf(block).with(member{"input", inputOf(ruling.Args)}))
			default:
				blocks = append(blocks, membersOf(block))
			}
		default:
			blocks = append(blocks, membersOf(block))
		}
		if len(blocks) > before && !strings.HasSuffix(kind, "thinking") {
			end = len(blocks)
		}
	}
	if notes != nil {
		note := strings.Join(notes, "\n\n")
		if sent.Called(0) > 0 {
			note = lateNote + note
		} else if said != "" {
			note = "\n\n" + note // clients join blocks with nothing between
		}
		blocks = slices.Insert(blocks[:max(end, notesAt)], max(notesAt, 0), ordered{{"type", "text"}, {"text", note}})
	}
	message := membersOf(body).with(member{"content", blocks})
	if len(notes) == calls && body.Get("stop_reason").Str == "tool_use" {
		message = message.with(member{"stop_reason", "end_turn"})
	}
	return marshal(message)
}

// endingMembers are those of a message that a stream gives in its message_delta.
var endingMembers = [...]string{"stop_reason", "stop_sequence", "stop_details", "container"}

func (t messagesTeller) spell(s *speller, body gjson.Result) {
	send := func(kind string, members ...member) { s.send(kind, append(ordered{{"type", kind}}, members...)) }
	opening, ending := membersOf(body).with(member{"content", []ordered{}}), ordered{}
	for _, name := range endingMembers {
		if value := body.Get(name); value.Exists() {
			opening, ending = opening.with(member{name, null}), append(ending, member{name, verbatim(value)})
		}
	}
	if !s.Begun {
		s.Begun = true
		send("message_start", member{"message", opening.with(member{"usage", membersOf(body.Get("usage")).with(member{"output_tokens", 0})})})
	}
	for place, block := range elements(body.Get("content")) {
		if kind := block.Get("type").Str; s.stopsAt(kind == "tool_use", kind == "text") {
			return
		}
		t.spellBlock(s, int(place.Int()), block, send)
	}
	if !s.opening {
		send("message_delta", ordered{{"delta", ending}, {"usage", membersOf(body.Get("usage"))}}.with(member{"context_management", verbatim(body.Get("context_management"))})...)
		send("message_stop")
	}
}

func (messagesTeller) spellBlock(s *speller, place int, block gjson.Result, send func(string, ...member)) {
	kind, begun := block.Get("type").Str, place < len(s.Parts)
	if !begun {
		s.Parts = append(s.Parts, Sent{Index: s.nextIndex(), IsCall: kind == "tool_use", IsText: kind == "text"})
	}
	sent := &s.Parts[place]
	if sent.Closed {
		return
	}
	opening, at := membersOf(block), member{"index", sent.Index}
	var deltas []ordered
	add := func(kind, name, text string, sent int) int {
		if rest := after(text, sent); rest != "" {
			deltas = append(deltas, ordered{{"type", kind}, {name, rest}})
		}
		return len(text)
	}
	switch {
	case kind == "text":
		opening, sent.Bytes = opening.with(member{"text", ""}), add("text_delta", "text", block.Get("text").Str, sent.Bytes)
	case kind == "thinking":
		opening, sent.Bytes = opening.with(member{"thinking", ""}, member{"signature", ""}), add("thinking_delta", "thinking", block.Get("thinking").Str, sent.Bytes)
		add("signature_delta", "signature", block.Get("signature").Str, sent.Pieces)
	case strings.HasSuffix(kind, "tool_use"):
		opening = opening.with(member{"input", ordered{}})
		add("input_json_delta", "partial_json", restOfInput(block.Get("input"), sent), 0)
	}
	if !begun {
		send("content_block_start", at, member{"content_block", opening})
	}
	for _, delta := range deltas {
		send("content_block_delta", at, member{"delta", delta})
	}
	send("content_block_stop", at)
	sent.Closed = true
}

// restOfInput gives the arguments that a stream has not sent.
func restOfInput(input gjson.Result, sent *Sent) string {
	if sent.Bytes > 0 {
		return sent.Rest
	}
	return argsOf(input)
}

// mendNotes moves each late note in a request's history before the calls of its turn.
func mendNotes(r *Request) (edits []edit) {
	start := r.members["messages"].start
	for _, message := range elements(r.get("messages")) {
		content := message.Get("content")
		if message.Get("role").Str != "assistant" || !content.IsArray() || !strings.Contains(content.Raw, lateNote) {
			continue
		}
		var blocks []string
		firstCall := -1
		for block := range content.Values() {
			switch {
			case firstCall >= 0 && strings.HasPrefix(block.Get("text").Str, lateNote):
				// A mark for the prompt cache moves with its block, which is still a place that the provider takes.
				blocks, firstCall = slices.Insert(blocks, firstCall, block.Raw), firstCall+1
				continue
			case firstCall < 0 && block.Get("type").Str == "tool_use":
				firstCall = len(blocks)
			}
			blocks = append(blocks, block.Raw)
		}
		at := start + content.Index
		edits = append(edits, edit{at, at + len(content.Raw), "[" + strings.Join(blocks, ",") + "]"})
	}
	return edits
}
