package protocol

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// keepEvent notes what only an answer that Keeps needs of an event.
func (a *responsesReader) keepEvent(kind string, index int64, event gjson.Result) {
	p := a.find(0, index)
	switch kind {
	case "response.created":
		a.begunStream = true
	case "response.content_part.added":
		if p != nil {
			p.pieces++
			a.sayMore(p, event.Get("part.text").Str)
		}
	case "response.output_text.delta", "response.refusal.delta":
		a.sayMore(p, event.Get("delta").Str)
	case "response.output_text.done", "response.content_part.done":
		if p != nil && p.pieces <= 1 {
			a.sayMore(p, after(event.Get("text").Str+event.Get("part.text").Str, p.said))
		}
	case "response.output_item.added", "response.output_item.done":
		if item := event.Get("item"); p != nil && isSpeech(item) {
			a.sayMore(p, after(spokenText(item.Get("content")), p.said))
		}
	case "response.function_call_arguments.delta", "response.custom_tool_call_input.delta":
		a.mayRun = a.mayRun || p == nil || !p.isCall // the call's name is still to come
	case "response.function_call_arguments.done", "response.custom_tool_call_input.done":
		a.mayRun = true
	}
}

func (a *responsesReader) sayMore(p *part, text string) {
	p.said += len(text)
	a.say(0, text)
}

func isSpeech(item gjson.Result) bool {
	head := headOf(item)
	return head.isSpeech()
}

// isProgramsCall tells a call that the program is to run or to answer.
func isProgramsCall(item gjson.Result) bool {
	head := headOf(item)
	return head.isCall() && !head.isServed()
}

// keepUnlisted adds the calls that were streamed and that the final response leaves out, since clients run what they were streamed.
func (a *responsesReader) keepUnlisted(streamed []*part) {
	for _, p := range streamed {
		if p.isCall && !p.isNameless() && !slices.ContainsFunc(a.parts, func(listed *part) bool { return listed.call.Name == p.call.Name }) {
			a.parts = append(a.parts, p)
		}
	}
}

func (p *part) isNameless() bool {
	name := p.call.Name[strings.LastIndexByte(p.call.Name, '.')+1:]
	return name == "function" || name == "custom_tool" || name == approvalRequest
}

func (a *responsesReader) choices() []Choice {
	var t turn
	var text strings.Builder
	var fixed []bool
	for _, p := range a.parts {
		item := gjson.Parse(p.raw)
		head := headOf(item)
		switch {
		case !head.isMessage():
			t.addItem(&head, item, string(p.deltas))
		case len(p.deltas) > 0:
			text.Write(p.deltas)
		case isSpeech(item):
			text.WriteString(spokenText(item.Get("content")))
		}
		if isProgramsCall(item) {
			fixed = append(fixed, head.kind == approvalRequest || argsMember(item) == "")
		}
	}
	choices := oneChoice(&t, text.String())
	for i := range choices[0].Calls {
		choices[0].Calls[i].Fixed = fixed[i]
	}
	return choices
}

// argsMember names the member of a call that readCallItem takes its arguments from.
func argsMember(item gjson.Result) string {
	for _, name := range [...]string{"arguments", "input", "code", "actions", "operation", "queries", "action"} {
		if item.Get(name).Type != gjson.Null {
			return name
		}
	}
	return ""
}

// unsettled holds from the end of a call's arguments. Codex runs a call when its item is done, and does not wait for the response.
func (a *responsesReader) unsettled() bool {
	return a.mayRun || slices.ContainsFunc(a.parts, func(p *part) bool { return p.isCall && (p.done || p.isNameless()) })
}

func (a *responsesReader) progress() Progress {
	progress := Progress{Begun: a.begunStream, Sequence: a.sequence}
	for _, p := range a.parts {
		sent := Sent{Index: p.index, Kind: p.form, IsCall: p.isCall, IsText: p.form == "message", Closed: p.done, Bytes: p.said, Pieces: p.pieces}
		if p.isCall {
			sent.Bytes = len(p.deltas)
		}
		progress.Parts = append(progress.Parts, sent)
	}
	return progress
}

func (*responsesReader) envelope() string { return "" }

func (a *responsesReader) assemble() []byte {
	items := []ordered{}
	for _, p := range a.parts {
		item := gjson.Parse(p.raw)
		members := membersOf(item)
		switch {
		case len(p.deltas) == 0:
		case p.form == "message":
			members = members.with(member{"role", "assistant"}, member{"content", []ordered{outputText(string(p.deltas))}})
		case p.form == "custom_tool_call":
			members = members.with(member{"input", string(p.deltas)})
		default:
			members = members.with(member{"arguments", string(p.deltas)})
		}
		items = append(items, members)
	}
	return marshal(membersOf(gjson.Parse(a.head)).with(member{"output", items}))
}

func outputText(text string) ordered {
	return ordered{{"type", "output_text"}, {"text", text}, {"annotations", []ordered{}}, {"logprobs", []ordered{}}}
}
