// Package textcall reads tool calls and results that a harness writes as text: ReAct's lines, smolagents'
// lists, XML tags and code blocks. The loop rules, the trace and the linking of requests all read them here.
package textcall

import (
	"slices"
	"strings"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

// written is the calls in an answer's text.
type written struct {
	thought string
	calls   []chat.ToolCall
	// sure is set for a form that only a harness asks for. A code block may also be an answer to a person.
	sure bool
	// last is set if nothing follows the calls, as when an agent stops to wait for their results.
	last bool
}

// Read returns the messages with each call that is written as text in Calls, and the user-role report that follows
// it in the role Tool. An assistant message keeps its thought as Text. Such calls have no ids, and one report
// answers the first of several. A code block is a call only if a report follows it. Read changes nothing that it
// is given, nor anything that it has read before.
func Read(messages []chat.Message) []chat.Message {
	read := make([]chat.Message, 0, len(messages))
	for i := 0; i < len(messages); i++ {
		m := messages[i]
		if m.Role != chat.Assistant || len(m.Calls) > 0 {
			read = append(read, m)
			continue
		}
		w, result, observed := parseObserved(m.Text)
		reported := !observed && len(w.calls) > 0 && i+1 < len(messages) && w.isAnsweredBy(messages[i+1])
		if !w.sure && !reported {
			read = append(read, m)
			continue
		}
		m.Text, m.Calls = w.thought, w.calls
		read = append(read, m)
		if observed {
			read = append(read, chat.Message{Role: chat.Tool, Text: strings.TrimSpace(result)})
		} else if reported {
			i++
			read = append(read, splitReport(messages[i])...)
		}
	}
	return slices.Clip(read)
}

// Calls returns the calls that an answer's text holds, counting a code block as one whatever follows it.
// An answer and a harness's later copy of it give the same calls, but for the order of their arguments' keys.
func Calls(text string) (thought string, calls []chat.ToolCall) {
	w, _, _ := parseObserved(text)
	return w.thought, w.calls
}

// parseObserved also finds a result that was added to the answer itself, as CrewAI does.
func parseObserved(text string) (w written, result string, observed bool) {
	if answer, result, found := strings.Cut(text, "\n"+observation); found {
		if w = parse(answer); w.sure {
			return w, result, true
		}
	}
	return parse(text), "", false
}

func parse(text string) written {
	text, list, listed := strings.Cut(text, callList)
	for _, form := range [...]func(string) written{parseReAct, parseTags, parseBlock} {
		if w := form(text); len(w.calls) > 0 {
			// smolagents lists a code block again, after changes of its own, so the block is what was answered.
			if listed && w.calls[0].Name != python {
				break
			}
			w.thought, w.sure = strings.Trim(w.thought, decoration), w.sure || listed
			return w
		}
	}
	calls := parseList(list)
	if len(calls) == 0 {
		return written{}
	}
	return written{thought: strings.TrimSpace(text), calls: calls, sure: true}
}
