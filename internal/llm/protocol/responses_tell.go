package protocol

import (
	"cmp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

type responsesTeller struct{}

// keepAlive is OpenAI's own event for that, since Codex does not count a comment. It takes no number, so that
// the stream's have no gap. The SDKs refuse any event before the first of a response.
func (responsesTeller) keepAlive(_ gjson.Result, sent *Progress) []byte {
	if !sent.Begun {
		return []byte(": keep-alive\n\n")
	}
	return appendEvent(nil, "keepalive", ordered{{"type", "keepalive"}})
}

func speechOf(body gjson.Result) string {
	var text strings.Builder
	for _, item := range elements(body.Get("output")) {
		if isSpeech(item) {
			text.WriteString(spokenText(item.Get("content")))
		}
	}
	return text.String()
}

// rewrite puts a message in the place of each call that is left out. OpenAI takes a call's id only with the reasoning
// before it, and mendInput drops the reasoning before such a message. So the calls after it go back without their ids.
func (responsesTeller) rewrite(body gjson.Result, changes Changes, _ *Progress) []byte {
	change, calls := changes[0], 0
	text := newSpreader(speechOf(body), change.Text)
	var items []ordered
	var afterReasoning, unreasoned, spoke bool
	for place, item := range elements(body.Get("output")) {
		members, origin := membersOf(item), body.Get("id").Str+place.String()
		if change.Text != "" && isSpeech(item) {
			members = members.with(member{"content", respread(item.Get("content"), text)})
		} else if isProgramsCall(item) {
			ruling := change.Calls[calls]
			if calls++; ruling.Args != "" {
				members = withArgs(item, ruling.Args)
			}
			switch {
			case ruling.Note != "":
				if spoke {
					ruling.Note = "\n\n" + ruling.Note // Clients join messages with nothing between.
				}
				spoke = true
				members, unreasoned = noteItem(origin, ruling.Note), unreasoned || afterReasoning
			case unreasoned && item.Get("call_id").Exists():
				members = members.with(member{"id", ownID(editPrefix(item), origin, marshal(members.with(member{"id", nil})))})
			case ruling.Args != "":
				members = members.with(member{"id", ownID(editPrefix(item), origin, marshal(members))})
			}
		}
		afterReasoning, spoke = isReasoning(item), spoke || isSpeech(item)
		items, unreasoned = append(items, members), unreasoned && !afterReasoning
	}
	// A few servers add up the text, which the SDKs otherwise do.
	return marshal(membersOf(body).with(member{"output", items}, member{"output_text", nil}))
}

func noteItem(origin, note string) ordered {
	return ordered{
		{"id", ownID(notePrefix, origin, []byte(note))}, {"type", "message"}, {"role", "assistant"}, {"status", "completed"}, {"content", []ordered{outputText(note)}},
	}
}

func respread(content gjson.Result, text *spreader) (parts []ordered) {
	if !content.IsArray() {
		return []ordered{outputText(text.next(content.Str))}
	}
	for part := range content.Values() {
		name := textMember(part)
		parts = append(parts, membersOf(part).with(member{name, text.next(part.Get(name).Str)}))
	}
	return parts
}

func textMember(part gjson.Result) string {
	if part.Get("type").Str == "refusal" {
		return "refusal"
	}
	return "text"
}

// withArgs keeps arguments a string or a value, as the item has them.
func withArgs(item gjson.Result, args string) ordered {
	name := argsMember(item)
	if item.Get(name).Type != gjson.String && jsontext.Value(args).IsValid(lenient) && isObject([]byte(`{"":{"":{"":{"":`+args+`}}}}`)) {
		return membersOf(item).with(member{name, jsontext.Value(args)})
	}
	return membersOf(item).with(member{name, args})
}

// A responsesSpeller numbers its events.
type responsesSpeller struct{ *speller }

func (s responsesSpeller) send(kind string, at ordered, members ...member) {
	s.speller.send("response."+kind, ordered{{"type", "response." + kind}, {"sequence_number", s.Sequence}}.with(at...).with(members...))
	s.Sequence++
}

func (responsesTeller) spell(to *speller, body gjson.Result) {
	s := responsesSpeller{to}
	if !s.Begun {
		s.Begun = true
		begun := membersOf(body).with(member{"status", "in_progress"}, member{"output", []ordered{}}, member{"usage", null}, member{"incomplete_details", null}, member{"output_text", nil})
		s.send("created", nil, member{"response", begun})
		s.send("in_progress", nil, member{"response", begun})
	}
	next := 0
	for _, item := range elements(body.Get("output")) {
		kind, begun := item.Get("type").Str, next < len(s.Parts)
		switch isCall, isText := isProgramsCall(item), isSpeech(item); {
		case s.stopsAt(isCall, isText):
			return
		case !begun:
			s.Parts = append(s.Parts, Sent{Index: s.nextIndex(), Kind: kind, IsCall: isCall, IsText: isText})
		case s.Parts[next].Kind != kind && !isCall && !isText:
			continue // the server listed it only in its last event
		}
		if !s.Parts[next].Closed {
			s.spellItem(&s.Parts[next], item, begun)
		}
		next++
	}
	if !s.opening {
		ending := "completed"
		if body.Get("status").Str == "incomplete" {
			ending = "incomplete"
		}
		s.send(ending, nil, member{"response", verbatim(body)})
	}
}

func (s responsesSpeller) spellItem(sent *Sent, item gjson.Result, begun bool) {
	index := ordered{{"output_index", sent.Index}}
	at := index.with(member{"item_id", item.Get("id").Str})
	add := func(emptied ...member) {
		if !begun {
			s.send("output_item.added", index, member{"item", membersOf(item).with(emptied...)})
		}
	}
	spellArgs := func(kind, name string, more ...member) {
		args := argsOf(item.Get(name))
		add(member{name, ""}, member{"status", "in_progress"})
		if rest := after(args, sent.Bytes); rest != "" {
			s.send(kind+".delta", at, member{"delta", rest})
		}
		s.send(kind+".done", at.with(more...), member{name, args})
	}
	switch kind := item.Get("type").Str; {
	case kind == "function_call":
		spellArgs("function_call_arguments", "arguments", member{"name", item.Get("name").Str})
	case kind == "custom_tool_call":
		spellArgs("custom_tool_call_input", "input")
	case kind == "message" && item.Get("content").IsArray():
		add(member{"content", []ordered{}}, member{"status", "in_progress"})
		s.spellContent(sent, item.Get("content"), at)
	case kind == "reasoning" && !begun:
		add(member{"summary", []ordered{}})
		for place, part := range elements(item.Get("summary")) {
			at := at.with(member{"summary_index", place.Int()})
			s.send("reasoning_summary_part.added", at, member{"part", membersOf(part).with(member{"text", ""})})
			s.send("reasoning_summary_text.delta", at, member{"delta", part.Get("text").Str})
			s.send("reasoning_summary_text.done", at, member{"text", part.Get("text").Str})
			s.send("reasoning_summary_part.done", at, member{"part", verbatim(part)})
		}
	default:
		add()
	}
	s.send("output_item.done", index, member{"item", verbatim(item)})
	sent.Closed = true
}

func (s responsesSpeller) spellContent(sent *Sent, content gjson.Result, at ordered) {
	skip := sent.Bytes
	for place, part := range elements(content) {
		name, n := textMember(part), int(place.Int())
		kind, text := cmp.Or(part.Get("type").Str, "output_text"), part.Get(name).Str
		rest, at := after(text, skip), at.with(member{"content_index", n})
		if skip = max(0, skip-len(text)); n+1 < sent.Pieces {
			continue
		}
		if n >= sent.Pieces {
			s.send("content_part.added", at, member{"part", membersOf(part).with(member{name, ""})})
		}
		if rest != "" {
			s.send(kind+".delta", at, member{"delta", rest}, member{"logprobs", []ordered{}})
		}
		s.send(kind+".done", at, member{name, text}, member{"logprobs", []ordered{}})
		s.send("content_part.done", at, member{"part", verbatim(part)})
	}
	sent.Bytes = len(spokenText(content))
}
