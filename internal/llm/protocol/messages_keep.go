package protocol

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// keepEnding takes what a message_delta adds to the message.
func (a *messagesReader) keepEnding(event gjson.Result) {
	message := gjson.Parse(a.head)
	usage := membersOf(message.Get("usage"))
	for key, count := range event.Get("usage").All() {
		if count.Type != gjson.Null && event.Get("usage").IsObject() {
			usage = usage.with(member{key.Str, verbatim(count)})
		}
	}
	added := membersOf(event).with(member{"type", nil}, member{"delta", nil}, member{"usage", usage})
	head := string(marshal(membersOf(message).with(membersOf(event.Get("delta"))...).with(added...)))
	a.keptSize, a.head = a.keptSize+len(head)-len(a.head), head
}

func (a *messagesReader) choices() []Choice {
	var t turn
	var text strings.Builder
	a.retell(&t)
	for _, p := range a.parts {
		if p.form == "text" {
			text.WriteString(gjson.Get(p.raw, "text").Str)
			text.Write(p.deltas)
		}
	}
	return oneChoice(&t, text.String())
}

func (a *messagesReader) unsettled() bool {
	return slices.ContainsFunc(a.parts, func(p *part) bool { return p.isCall && (p.done || p.call.Name == "") })
}

func (a *messagesReader) progress() Progress {
	progress := Progress{Begun: a.head != ""}
	for _, p := range a.parts {
		progress.Parts = append(progress.Parts, Sent{
			Index: p.index, IsCall: p.isCall, IsText: p.form == "text", Closed: p.done, Bytes: p.said + len(p.deltas), Pieces: len(p.signature),
		})
	}
	return progress
}

func (a *messagesReader) envelope() string { return a.head }

func (a *messagesReader) assemble() []byte {
	blocks := []ordered{}
	for _, p := range a.parts {
		opening := gjson.Parse(p.raw)
		block := membersOf(opening)
		switch {
		case p.form == "text" || p.form == "thinking":
			block = block.with(member{p.form, opening.Get(p.form).Str + string(p.deltas)})
		case len(p.deltas) > 0:
			block = block.with(member{"input", inputOf(string(p.deltas))})
		}
		if p.form == "thinking" {
			block = block.with(member{"signature", cmp.Or(string(p.signature), opening.Get("signature").Str)})
		}
		if p.citations != nil {
			block = block.with(member{"citations", p.citations})
		}
		blocks = append(blocks, block)
	}
	return marshal(membersOf(gjson.Parse(a.head)).with(member{"content", blocks}))
}

// inputOf keeps arguments that are no object, such as those that were cut off, as a string. No program can run that.
func inputOf(args string) any {
	const depth = 8 // room for the body around them
	if isObject([]byte(strings.Repeat(`{"":`, depth)+args+strings.Repeat("}", depth))) && isObject([]byte(args)) {
		return jsontext.Value(args)
	}
	return args
}

// complete notes the rest of each call that has begun, since the body has its arguments as a value, and not as they were spelt.
func (a *messagesReader) complete(sent *Progress) {
	for i, part := range sent.Parts {
		if !part.Closed && strings.HasSuffix(a.parts[i].form, "tool_use") {
			sent.Parts[i].Rest = after(string(a.parts[i].deltas), part.Bytes)
		}
	}
}
