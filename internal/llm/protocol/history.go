package protocol

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/zeebo/xxh3"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

// IsSystem reports whether an item is a system prompt, without decoding its text.
func (item Item) IsSystem() bool {
	if item.role != "" {
		return item.role == chat.System
	}
	return roleOf(gjson.GetBytes(item.Raw, "role").Str) == chat.System
}

func roleOf(name string) chat.Role {
	switch name {
	case "system", "developer":
		return chat.System
	case "assistant":
		return chat.Assistant
	case "tool", "function":
		return chat.Tool
	}
	return chat.User
}

// textOf joins the text of a string or a list of parts. Any other part, such as an image, stands
// as its type and digest, so that two screenshots differ and neither is kept.
func textOf(content gjson.Result) string {
	if content.Type == gjson.String || content.Type == gjson.Null {
		return content.Str
	}
	if !content.IsArray() {
		return partText(content)
	}
	var texts []string
	for part := range content.Values() {
		texts = append(texts, partText(part))
	}
	return strings.Join(texts, "\n")
}

func partText(part gjson.Result) string {
	for _, text := range [...]gjson.Result{part, part.Get("text"), part.Get("refusal")} {
		if text.Type == gjson.String {
			return text.Str
		}
	}
	return "[" + cmp.Or(part.Get("type").Str, "data") + " " + strconv.FormatUint(xxh3.HashString(part.Raw), 36) + "]"
}

// argsOf takes arguments as a string, which is the rule, or as an object, which some servers send.
func argsOf(value gjson.Result) string {
	if value.Type == gjson.JSON {
		return value.Raw
	}
	return value.Str
}

// Messages reads one item of the history.
func (r *Request) Messages(item Item) []chat.Message {
	if item.role != "" {
		return []chat.Message{{Role: item.role, Text: textOf(gjson.ParseBytes(item.Raw))}}
	}
	return r.Protocol.messages(gjson.ParseBytes(item.Raw))
}
