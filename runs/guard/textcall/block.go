package textcall

import (
	"strings"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

// python is smolagents' name for running a block of Python.
const python = "python_interpreter"

// shell is the name that a block of shell commands is given.
const shell = "bash"

const fence = "```"

// parseBlock reads fenced code blocks. A stop sequence may have cut the last one's closing fence.
func parseBlock(text string) written {
	thought, rest, found := strings.Cut(text, fence)
	w := written{thought: thought}
	for found {
		var block string
		block, rest, _ = strings.Cut(rest, "\n"+fence)
		language, body, _ := strings.Cut(block, "\n")
		if call, ok := parseJSONCall(body); ok {
			w.calls = append(w.calls, call)
		} else if strings.TrimSpace(body) != "" {
			w.calls = append(w.calls, codeCall(strings.TrimSpace(language), body))
		}
		w.last = strings.TrimSpace(rest) == ""
		_, rest, found = strings.Cut(rest, fence)
	}
	return w
}

func codeCall(language, code string) chat.ToolCall {
	code = strings.TrimSpace(code)
	switch strings.ToLower(language) {
	case "python", "py":
		return chat.ToolCall{Name: python, Args: object("code", code)}
	case "bash", "sh", "shell", "console":
		return chat.ToolCall{Name: shell, Args: object("command", code)}
	}
	return chat.ToolCall{Name: "code", Args: object("code", code)}
}
