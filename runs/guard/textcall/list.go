package textcall

import (
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

// callList opens the calls that smolagents writes into its copy of an answer, as Python prints a list.
const callList = "Calling tools:\n"

func parseList(list string) (calls []chat.ToolCall) {
	if !strings.HasPrefix(list, "[") {
		return nil
	}
	gjson.Parse(pythonToJSON(list)).ForEach(func(_, item gjson.Result) bool {
		call := chat.ToolCall{Name: item.Get("function.name").Str, Args: item.Get("function.arguments").String()}
		if call.Name == python {
			call = codeCall("python", call.Args)
		}
		if call.Name != "" {
			calls = append(calls, call)
		}
		return true
	})
	return calls
}

var pythonWords = strings.NewReplacer("True", "true", "False", "false", "None", "null", " ", "")

// pythonToJSON rewrites Python's strings and constants.
func pythonToJSON(text string) string {
	var json []byte
	for {
		at := strings.IndexAny(text, `'"`)
		if at < 0 {
			return string(json) + pythonWords.Replace(text)
		}
		json = append(json, pythonWords.Replace(text[:at])...)
		var value string
		value, text = pythonString(text[at+1:], text[at])
		json = appendString(json, value)
	}
}

// pythonString reads up to the closing quote, and returns the text after it too.
func pythonString(text string, quote byte) (value, rest string) {
	var read strings.Builder
	for text != "" && text[0] != quote {
		r, _, tail, err := strconv.UnquoteChar(text, quote)
		if err != nil {
			r, tail = rune(text[0]), text[1:]
		}
		read.WriteRune(r)
		text = tail
	}
	return read.String(), text[min(1, len(text)):]
}

func appendString(json []byte, value string) []byte {
	json, _ = jsontext.AppendQuote(json, value) // Its only error is for invalid UTF-8, which it has replaced.
	return json
}

// object writes names and values, in turn, as a JSON object.
func object(members ...string) string {
	json := []byte{'{'}
	for i, member := range members {
		if i > 0 {
			json = append(json, ",:"[i%2])
		}
		json = appendString(json, member)
	}
	return string(append(json, '}'))
}
