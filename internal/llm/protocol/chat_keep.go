package protocol

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

// The forms of a call in Chat. Each is the name of the member that holds it.
const functionForm, customForm, legacyForm = "function", "custom", "function_call"

// chatKept is what a chatReader gathers only if its answer Keeps.
type chatKept struct {
	// head has the members of the chunks apart from their choices, each as it was last given.
	head    ordered
	members []*gathered
	endings map[int64]string
}

// gathered is a member of a choice's message, such as its content or a server's reasoning_details.
// Its deltas are joined if they are strings or arrays. Otherwise the last one counts.
type gathered struct {
	choice   int64
	name     string
	kind     jsontext.Kind
	value    []byte
	elements int
}

func (a *chatReader) keepHead(key string, value gjson.Result) {
	// Azure's first chunk has an empty id and model, and OpenAI pads each chunk.
	if key != "choices" && key != "obfuscation" && value.Type != gjson.Null && value.Raw != `""` && len(a.head) < maxAnswers {
		a.head = a.head.with(member{key, verbatim(value)})
	}
}

func (a *chatReader) keepEnding(choice int64, ending string) {
	if a.endings == nil {
		a.endings = map[int64]string{}
	}
	if len(a.endings) <= maxAnswers {
		a.endings[choice] = ending
	}
}

func (a *chatReader) keepMember(choice int64, name string, value gjson.Result) {
	if value.Type == gjson.Null || name == "tool_calls" || name == legacyForm {
		return
	}
	switch name {
	case "role":
		value = gjson.Result{Type: gjson.String, Raw: `""`} // only that it has come matters
	case "content":
		value = gjson.Result{Type: gjson.String, Str: spokenText(value), Raw: `""`}
		a.say(choice, value.Str)
	}
	kind := jsontext.Value(value.Raw[:1]).Kind()
	i := slices.IndexFunc(a.members, func(g *gathered) bool { return g.choice == choice && g.name == name })
	if i < 0 {
		if i = len(a.members); i >= maxParts {
			a.size = MaxEvent + 1
			return
		}
		a.members = append(a.members, &gathered{choice: choice, name: name})
	}
	g := a.members[i]
	if g.kind != kind || kind != '"' && kind != '[' {
		a.keptSize, g.kind, g.value, g.elements = a.keptSize-len(g.value), kind, nil, 0
	}
	size := len(g.value)
	switch kind {
	case '"':
		g.value = append(g.value, value.Str...)
	case '[':
		for _, element := range elements(value) {
			g.value, g.elements = append(append(g.value, ','), element.Raw...), g.elements+1
		}
	default:
		g.value = []byte(value.Raw)
	}
	a.keptSize += len(g.value) - size
}

func (g *gathered) whole() any {
	switch g.kind {
	case '"':
		return string(g.value)
	case '[':
		return jsontext.Value("[" + after(string(g.value), len(",")) + "]")
	}
	return jsontext.Value(g.value)
}

func (a *chatReader) choices() (choices []Choice) {
	choiceAt(&choices, 0).Text = string(a.text)
	for _, g := range a.members {
		if choice := choiceAt(&choices, g.choice); g.name == "content" {
			choice.Text = string(g.value)
		}
	}
	for _, p := range a.parts {
		choice := choiceAt(&choices, p.choice)
		choice.Calls = append(choice.Calls, Call{ToolCall: chat.ToolCall{ID: p.call.ID, Name: p.call.Name, Args: cmp.Or(string(p.deltas), "{}")}})
	}
	return choices
}

// unsettled takes a name for whole once arguments follow it. No event ends a call, so some clients run one as soon as its arguments parse.
func (a *chatReader) unsettled() bool {
	return slices.ContainsFunc(a.parts, func(p *part) bool {
		args := bytes.TrimSpace(p.deltas)
		return p.call.Name == "" || len(args) == 0 || args[len(args)-1] == '}'
	})
}

func (a *chatReader) progress() Progress {
	p := Progress{Begun: a.answered}
	for _, g := range a.members {
		p.Parts = append(p.Parts, Sent{Choice: g.choice, Kind: g.name, IsText: g.name == "content", Bytes: len(g.value), Pieces: g.elements})
	}
	for _, call := range a.parts {
		p.Parts = append(p.Parts, Sent{Choice: call.choice, Index: call.index, IsCall: true, Bytes: len(call.deltas)})
	}
	return p
}

func (a *chatReader) envelope() string { return string(marshal(a.head)) }

func (a *chatReader) assemble() []byte {
	var choices []ordered
	for _, choice := range a.choices() {
		message := ordered{{"role", "assistant"}, {"content", null}}
		for _, g := range a.members {
			if g.choice == choice.Index && len(g.value) > 0 {
				message = message.with(member{g.name, g.whole()})
			}
		}
		var calls []ordered
		for _, p := range a.parts {
			function := ordered{{"name", p.call.Name}, {argsName(p.form), string(p.deltas)}}
			switch {
			case p.choice != choice.Index:
			case p.form == legacyForm:
				message = message.with(member{legacyForm, function})
			default:
				calls = append(calls, ordered{{"id", p.call.ID}, {"type", p.form}, {p.form, function}}.with(member{"extra_content", verbatim(gjson.Parse(p.raw))}))
			}
		}
		ending := "stop"
		if calls != nil {
			message, ending = message.with(member{"tool_calls", calls}), "tool_calls"
		}
		choices = append(choices, ordered{{"index", choice.Index}, {"message", message}, {"finish_reason", cmp.Or(a.endings[choice.Index], ending)}})
	}
	return marshal(a.head.with(member{"object", "chat.completion"}, member{"choices", choices}))
}

func argsName(form string) string {
	if form == customForm {
		return "input"
	}
	return "arguments"
}

func formOf(call gjson.Result) string {
	if !call.Get(functionForm).IsObject() && call.Get(customForm).IsObject() {
		return customForm
	}
	return functionForm
}
