package textcall

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// spelling is how a call's arguments stand in its text. Without one, they stand as they are.
type spelling string

const (
	quoted spelling = "quoted"
	tagged spelling = "tagged"
	asCode spelling = "code"
)

// ending is the form in which a harness takes an agent's last word.
type ending string

const (
	plain        ending = ""
	finalLine    ending = "line"
	finishAction ending = "finish"
	finalObject  ending = "object"
	finalAction  ending = "action"
	finalCode    ending = "code"
	finalBlock   ending = "block"
)

// Change is what becomes of a call. Args replaces its arguments. A Note leaves it out, and is said in its place.
type Change struct{ Args, Note string }

// Changed returns a text with changes to the calls that were found in it, keyed by their places in that list. If no call is left,
// the notes become a final answer in the harness's own form. The first sent bytes of the text stay, since the program has those.
func Changed(text string, calls []Found, changes map[int]Change, sent int) string {
	var notes []string
	for i := range calls {
		if note := changes[i].Note; note != "" {
			notes = append(notes, note)
		}
	}
	if len(notes) > 0 && len(notes) == len(calls) {
		first := calls[0]
		return first.lead(text, 0, sent) + first.final(strings.Join(notes, " ")) + first.closing(text)
	}
	var changed strings.Builder
	done := 0
	for i, call := range calls {
		switch change := changes[i]; {
		case change.Note != "" && call.Start >= done:
			changed.WriteString(call.lead(text, done, sent) + change.Note + "\n")
			done = call.End
		case change.Args != "" && call.ArgsStart >= done && call.ArgsEnd > 0:
			changed.WriteString(text[done:call.ArgsStart] + call.spell(text, change.Args))
			done = call.ArgsEnd
		}
	}
	return changed.String() + text[done:]
}

// lead is the text before a call that is left out. A block of code that has begun to stream is ended, on a line that cannot be run.
func (f Found) lead(text string, from, sent int) string {
	if sent > f.Start && f.Ending == finalBlock {
		return text[from:sent] + " ...\n" + fence + "\n"
	}
	return text[from:max(f.Start, min(sent, f.End))]
}

// closing ends the code block that a call stood in, if it stood in one.
func (f Found) closing(text string) string {
	if (f.Ending == finalObject || f.Ending == finalAction) && strings.Count(text[:f.Start], fence)%2 == 1 {
		return "\n" + fence
	}
	return ""
}

func (f Found) final(note string) string {
	literal := appendString(nil, note) // a string of JSON is one of Python too
	switch f.Ending {
	case finalLine:
		return finalAnswer + " " + note
	case finishAction:
		return "Action: Finish[" + note + "]"
	case finalObject:
		return fmt.Sprintf(`{"name": "final_answer", "arguments": {"answer": %s}}`, literal)
	case finalAction:
		return fmt.Sprintf(`{"action": "Final Answer", "action_input": %s}`, literal)
	case finalCode:
		return fmt.Sprintf("<code>\nfinal_answer(%s)\n</code>", literal)
	case finalBlock:
		return fmt.Sprintf("%spython\nfinal_answer(%s)\n%s", fence, literal, fence)
	}
	return note
}

// spell writes arguments as those of the call are written.
func (f Found) spell(text, args string) string {
	switch f.Spelling {
	case quoted:
		return string(appendString(nil, args))
	case asCode:
		if gjson.Valid(args) && gjson.Parse(args).IsObject() {
			return gjson.Get(args, "code").Str + gjson.Get(args, "command").Str
		}
	case tagged:
		old := text[f.ArgsStart:f.ArgsEnd]
		opening, closing := "<%[1]s>", "</%[1]s>"
		if strings.Contains(old, "<parameter=") {
			opening, closing = "<parameter=%[1]s>", "</parameter>"
		} else if strings.Contains(old, "<parameter name=") {
			opening, closing = `<parameter name="%[1]s">`, "</parameter>"
		}
		var tags strings.Builder
		for name, value := range gjson.Parse(args).All() {
			fmt.Fprintf(&tags, "\n"+opening+"%[2]s"+closing, name.Str, value.String())
		}
		return tags.String() + "\n"
	}
	return args
}
