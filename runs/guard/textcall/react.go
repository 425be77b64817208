package textcall

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

const (
	observation = "Observation:"
	actionInput = "Action Input:"
	finalAnswer = "Final Answer:"
	// decoration is the Markdown that models put around a name or its arguments.
	decoration = " \t\r\n*`"
)

var (
	actionLine = regexp.MustCompile(`(?m)^[ *]*Action(?: \d+)?:`)
	// inlineCall is "Search[x]" or "search(x)".
	inlineCall = regexp.MustCompile(`(?s)^([\pL_][\pL\d_.-]*)(?:\[(.*)\]|\((.*)\))$`)
)

// parseReAct reads an "Action:" line, with its input on a line of its own, in brackets, or as JSON.
func parseReAct(text string) written {
	if !strings.Contains(text, "Action") || strings.Contains(text, finalAnswer) {
		return written{}
	}
	if head, args, ok := strings.Cut(text, actionInput); ok {
		thought, name, ok := cutLast(head, "Action:")
		if !ok {
			return written{}
		}
		return sureCall(thought, chat.ToolCall{Name: strings.Trim(name, decoration), Args: strings.Trim(args, decoration)})
	}
	at := actionLine.FindStringIndex(text)
	if at == nil {
		return written{}
	}
	thought, rest := text[:at[0]], strings.Trim(text[at[1]:], decoration)
	if call, ok := parseJSONCall(strings.TrimPrefix(rest, "json")); ok {
		return sureCall(thought, call)
	}
	if parts := inlineCall.FindStringSubmatch(rest); parts != nil {
		return sureCall(thought, chat.ToolCall{Name: parts[1], Args: parts[2] + parts[3]})
	}
	return written{}
}

func sureCall(thought string, call chat.ToolCall) written {
	return written{thought: thought, calls: []chat.ToolCall{call}, sure: true, last: true}
}

// parseJSONCall reads an object that holds a tool's name and its arguments.
func parseJSONCall(text string) (chat.ToolCall, bool) {
	text = strings.TrimSpace(text)
	if !strings.HasPrefix(text, "{") {
		return chat.ToolCall{}, false
	}
	first := func(keys ...string) (value string) {
		for _, key := range keys {
			value = cmp.Or(value, gjson.Get(text, key).String())
		}
		return value
	}
	call := chat.ToolCall{Name: first("name", "action", "tool"), Args: first("arguments", "action_input", "args", "parameters", "input")}
	return call, call.Name != "" && call.Args != ""
}

func cutLast(text, separator string) (before, after string, found bool) {
	at := strings.LastIndex(text, separator)
	if at < 0 {
		return text, "", false
	}
	return text[:at], text[at+len(separator):], true
}
