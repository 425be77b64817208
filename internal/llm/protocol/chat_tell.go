package protocol

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

type chatTeller struct{}

func (chatTeller) owed(gjson.Result, Changes, bool) string { return "" }

// messageOf finds a choice's message, which a few servers call its delta.
func messageOf(choice gjson.Result) (name string, message gjson.Result) {
	for key, value := range choice.All() {
		if (key.Str == "delta" || key.Str == "message") && value.IsObject() {
			return key.Str, value
		}
	}
	return "message", gjson.Result{}
}

func (t chatTeller) rewrite(body gjson.Result, changes Changes, _ *Progress) []byte {
	var choices []ordered
	// Calls are counted by index, since a server may give two choices the same one.
	counts := map[int64]int{}
	for _, choice := range elements(body.Get("choices")) {
		index := choice.Get("index").Int()
		change, changed := changes[index]
		if !changed {
			choices = append(choices, membersOf(choice))
			continue
		}
		choices = append(choices, t.rewriteChoice(choice, change.Text, func() Ruling {
			counts[index]++
			return change.Calls[counts[index]-1]
		}))
	}
	return marshal(membersOf(body).with(member{"choices", choices}))
}

func (chatTeller) rewriteChoice(choice gjson.Result, text string, next func() Ruling) ordered {
	name, message := messageOf(choice)
	members, said, left := membersOf(message), []string{cmp.Or(text, spokenText(message.Get("content")))}, 0
	rule := func(function gjson.Result, form string) any {
		ruling := next()
		if ruling.Note != "" {
			said = append(said, ruling.Note)
			return nil
		}
		if left++; ruling.Args != "" {
			return membersOf(function).with(member{argsName(form), ruling.Args})
		}
		return membersOf(function)
	}
	for key, value := range message.All() {
		switch {
		case key.Str == legacyForm && value.IsObject():
			members = members.with(member{legacyForm, rule(value, legacyForm)})
		case key.Str == "tool_calls":
			members = members.with(member{"tool_calls", rewriteChatCalls(value, rule)})
		}
	}
	if text != "" || len(said) > 1 {
		members = members.with(member{"content", strings.Join(slices.DeleteFunc(said, func(s string) bool { return s == "" }), "\n\n")})
	}
	rewritten := membersOf(choice).with(member{name, members})
	if ending := choice.Get("finish_reason").Str; left == 0 && (strings.HasPrefix(ending, "tool_") || ending == legacyForm) {
		return rewritten.with(member{"finish_reason", "stop"})
	}
	return rewritten
}

// rewriteChatCalls gives nil if no call is left, since OpenAI refuses an empty list when it comes back.
func rewriteChatCalls(calls gjson.Result, rule func(function gjson.Result, form string) any) any {
	var left []ordered
	for _, call := range elements(calls) {
		form := formOf(call)
		function := rule(call.Get(form), form)
		if function == nil {
			continue
		}
		kept := membersOf(call).with(member{form, function})
		// Gemini signs only the first of several calls, and refuses a turn whose first call has no signature.
		if extra := calls.Get("0.extra_content"); left == nil && extra.IsObject() && !call.Get("extra_content").IsObject() {
			kept = kept.with(member{"extra_content", verbatim(extra)})
		}
		if call.Get("index").Exists() {
			kept = kept.with(member{"index", len(left)})
		}
		left = append(left, kept)
	}
	if left == nil {
		return nil
	}
	return left
}

func chunkOf(body gjson.Result, choices ...ordered) ordered {
	return membersOf(body).with(member{"object", "chat.completion.chunk"}, member{"choices", append([]ordered{}, choices...)}, member{"usage", nil})
}

func deltaOf(choice int64, delta ordered, ending any) ordered {
	return ordered{{"index", choice}, {"delta", delta}, {"finish_reason", ending}}
}

// keepAlive is an empty delta, since LangChain does not count a comment, and many programs take choices[0] of every chunk.
func (chatTeller) keepAlive(body gjson.Result, _ *Progress) []byte {
	chunk := ordered{{"object", "chat.completion.chunk"}}
	for _, name := range [...]string{"id", "created", "model"} {
		chunk = chunk.with(member{name, verbatim(body.Get(name))})
	}
	return appendEvent(nil, "", chunk.with(member{"choices", []ordered{deltaOf(0, ordered{}, nil)}}))
}

func (t chatTeller) spell(s *speller, body gjson.Result) {
	for _, choice := range elements(body.Get("choices")) {
		index := choice.Get("index").Int()
		_, message := messageOf(choice)
		send := func(delta ordered) { s.send("", chunkOf(body, deltaOf(index, delta, nil))) }
		// Each choice has its role once, since OpenAI's Python SDK would join two.
		if !slices.ContainsFunc(s.Parts, func(p Sent) bool { return p.Choice == index && p.Kind == "role" }) {
			send(ordered{{"role", "assistant"}})
			s.Parts = append(s.Parts, Sent{Choice: index, Kind: "role"})
		}
		// Reasoning comes before the text, wherever the body has it.
		for key, value := range message.All() {
			if key.Str != "content" && key.Str != "role" && key.Str != "tool_calls" && key.Str != legacyForm {
				t.spellMember(s, index, key.Str, value, send)
			}
		}
		if !s.stopsAt(false, true) {
			t.spellMember(s, index, "content", gjson.Result{Type: gjson.String, Str: spokenText(message.Get("content"))}, send)
		}
		if !s.opening {
			t.spellCalls(s, index, message, send)
			s.send("", chunkOf(body, deltaOf(index, ordered{}, cmp.Or(choice.Get("finish_reason").Str, "stop"))))
		}
	}
	if s.Begun = true; s.opening {
		return
	}
	if usage := body.Get("usage"); s.usage && usage.IsObject() {
		s.send("", chunkOf(body).with(member{"usage", verbatim(usage)}))
	}
	s.events = append(s.events, "data: [DONE]\n\n"...)
}

func (chatTeller) spellMember(s *speller, choice int64, name string, value gjson.Result, send func(ordered)) {
	i := slices.IndexFunc(s.Parts, func(p Sent) bool { return p.Choice == choice && p.Kind == name })
	if i < 0 {
		i, s.Parts = len(s.Parts), append(s.Parts, Sent{Choice: choice, Kind: name, IsText: name == "content"})
	}
	switch sent := &s.Parts[i]; {
	case value.Type == gjson.String:
		if rest := after(value.Str, sent.Bytes); rest != "" {
			send(ordered{{name, rest}})
		}
		sent.Bytes = len(value.Str)
	case value.IsArray():
		var rest []jsontext.Value
		for place, element := range elements(value) {
			if int(place.Int()) >= sent.Pieces {
				rest = append(rest, jsontext.Value(element.Raw))
			}
		}
		if sent.Pieces += len(rest); rest != nil {
			send(ordered{{name, rest}})
		}
	case value.Type != gjson.Null && sent.Bytes == 0:
		send(ordered{{name, verbatim(value)}})
		sent.Bytes = len(value.Raw)
	}
}

func (chatTeller) spellCalls(s *speller, choice int64, message gjson.Result, send func(ordered)) {
	begun := slices.DeleteFunc(slices.Clone(s.Parts), func(p Sent) bool { return p.Choice != choice || !p.IsCall })
	var index int64
	spell := func(call, function gjson.Result, form string) {
		wrap := func(head, function ordered) ordered {
			if form == legacyForm {
				return ordered{{legacyForm, function}}
			}
			return ordered{{"tool_calls", []ordered{head.with(member{"index", index}, member{form, function})}}}
		}
		args := readFunction(function).Args
		if len(begun) > 0 {
			index, args, begun = begun[0].Index, after(args, begun[0].Bytes), begun[1:]
		} else {
			send(wrap(membersOf(call), membersOf(function).with(member{argsName(form), ""})))
		}
		if args != "" {
			send(wrap(nil, ordered{{argsName(form), args}}))
		}
		index++
	}
	for _, call := range elements(message.Get("tool_calls")) {
		spell(call, call.Get(formOf(call)), formOf(call))
	}
	if function := message.Get(legacyForm); function.IsObject() {
		spell(gjson.Result{}, function, legacyForm)
	}
}
