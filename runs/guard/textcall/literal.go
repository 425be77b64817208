package textcall

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

// LiteralArgs gives, as JSON objects, the arguments of each call that a call's code makes of one tool. It is nil
// unless they are all spelt out, as in tools.run({cmd: "ls"}) or run(cmd="ls"), and the code uses the tool in no other way.
func LiteralArgs(call chat.ToolCall, isTool func(name string) bool) (all []string) {
	code, isPython := codeOf(call)
	tokens := tokensOf(code, isPython)
	if _, indirect := bindings(tokens); indirect {
		return nil
	}
	for i := 0; i < len(tokens); i++ {
		if name := strings.Trim(tokens[i], "\"'`"); !mayNameTool(name) || !isTool(name) {
			continue
		}
		r := literalReader{tokens: tokens[i+1:], isPython: isPython}
		if !r.readArguments() || !gjson.ValidBytes(r.json) {
			return nil
		}
		all, i = append(all, string(r.json)), len(tokens)-len(r.tokens)-1
	}
	return all
}

// A literalReader writes the literals of JavaScript and Python as JSON. Each method reports whether it met nothing else.
type literalReader struct {
	tokens   []string
	isPython bool
	json     []byte
	depth    int
}

func (r *literalReader) peek() string {
	for len(r.tokens) > 0 && r.tokens[0] == "\n" {
		r.tokens = r.tokens[1:]
	}
	if len(r.tokens) == 0 {
		return ""
	}
	return r.tokens[0]
}

func (r *literalReader) next() string {
	token := r.peek()
	r.tokens = r.tokens[min(1, len(r.tokens)):]
	return token
}

func (r *literalReader) readArguments() bool {
	if r.next() != "(" {
		return false
	}
	if r.isPython {
		return r.readList("{}", ")", func() bool { return r.readMember("=") })
	}
	return r.peek() == "{" && r.readValue() && r.next() == ")"
}

// readList reads up to a closing token, and writes what it finds between a pair of brackets.
func (r *literalReader) readList(brackets, closing string, readOne func() bool) bool {
	const deepest = 32
	if r.depth++; r.depth > deepest {
		return false
	}
	r.json = append(r.json, brackets[0])
	for first := true; r.peek() != closing; first = false {
		if !first {
			r.json = append(r.json, ',')
		}
		if !readOne() || r.peek() != closing && r.next() != "," {
			return false
		}
	}
	r.next()
	r.depth, r.json = r.depth-1, append(r.json, brackets[1])
	return true
}

func (r *literalReader) readMember(sign string) bool {
	// In a Python dict, a bare name is a variable.
	if name := r.next(); name != "" && identifier.FindString(name) == name && (sign == "=" || !r.isPython) {
		r.json = appendString(r.json, name)
	} else if !r.writeString(name) {
		return false
	}
	r.json = append(r.json, ':')
	return r.next() == sign && r.readValue()
}

var constants = map[string]string{"true": "true", "false": "false", "null": "null", "True": "true", "False": "false", "None": "null"}

func (r *literalReader) readValue() bool {
	isOfNumber := func(token string) bool { return len(token) == 1 && strings.ContainsAny(token, "-.0123456789") }
	switch token := r.next(); {
	case token == "{":
		return r.readList("{}", "}", func() bool { return r.readMember(":") })
	case token == "[":
		return r.readList("[]", "]", r.readValue)
	case constants[token] != "":
		r.json = append(r.json, constants[token]...)
	case isOfNumber(token):
		for r.json = append(r.json, token...); isOfNumber(r.peek()); {
			r.json = append(r.json, r.next()...)
		}
	default:
		return r.writeString(token)
	}
	return true
}

// writeString takes only the escapes that mean the same in both languages.
func (r *literalReader) writeString(token string) bool {
	if len(token) < 2 || !strings.ContainsAny(token[:1], "\"'`") || token[0] == '`' && strings.Contains(token, "${") {
		return false
	}
	quotes := 1
	if len(token) >= 6 && strings.HasPrefix(token, strings.Repeat(token[:1], 3)) {
		quotes = 3
	}
	var text []byte
	for i := quotes; i < len(token)-quotes; i++ {
		c := token[i]
		if c == '\\' {
			i++
			at := strings.IndexByte(`\"'nrt`, token[i])
			if at < 0 {
				return false
			}
			c = "\\\"'\n\r\t"[at]
		}
		text = append(text, c)
	}
	r.json = appendString(r.json, string(text))
	return true
}
