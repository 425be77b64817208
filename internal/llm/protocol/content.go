package protocol

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"github.com/zeebo/xxh3"
)

// textOf reads what a person or a tool sent: a string, or parts that each begin a line. A part that is not
// text, such as an image, stands as its type and digest, so that two screenshots differ and neither is kept.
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
	if !part.IsObject() {
		return part.String()
	}
	var kind string
	var sum uint64
	for key, value := range part.All() {
		switch {
		case (key.Str == "text" || key.Str == "refusal") && value.Type == gjson.String:
			return value.Str
		case key.Str == "stdout" || key.Str == "stderr":
			return part.Get("stdout").Str + part.Get("stderr").Str + "\n" + lean(part.Get("outcome"))
		case key.Str == "type" && value.Str == "encrypted_content":
			return part.Get("encrypted_content").Str // between Codex's agents it is the message, as the call that sent it had it
		case key.Str == "type":
			kind = value.Str
		case !passing(key.Str) || key.Str == "file_id":
			sum += xxh3.HashStringSeed(value.Raw, digest(key.Str))
		}
	}
	return standIn(cmp.Or(kind, "data"), sum)
}

func digest(text string) uint64 { return xxh3.HashString(text) }

func standIn(kind string, digest uint64) string {
	return "[" + kind + " " + strconv.FormatUint(digest, 36) + "]"
}

// spokenText reads what a model wrote in one message: a string, or the text among its parts.
func spokenText(content gjson.Result) string {
	if !content.IsArray() {
		return content.Str
	}
	var text strings.Builder
	for part := range content.Values() {
		text.WriteString(cmp.Or(part.Str, part.Get("text").Str, part.Get("refusal").Str))
	}
	return text.String()
}

// argsOf takes arguments as a string, which is the rule, or as an object, which some servers send.
func argsOf(value gjson.Result) string {
	if value.Type == gjson.JSON {
		return respelled(value.Raw)
	}
	return value.Str
}

// respelled takes out of JSON the spaces and escapes that change when a client decodes it and sends it back.
func respelled(text string) string {
	if value := jsontext.Value(text); value.Format(lenient) == nil {
		return string(value)
	}
	return text
}

// lean writes a value that the provider shaped in one way, whichever SDK it has been through: a string
// as it is, and anything else as JSON with its names in order, without nulls and without what is passing.
func lean(value gjson.Result) string {
	if value.Type != gjson.JSON {
		return value.String()
	}
	return string(marshal(pruned(value.Value())))
}

func pruned(value any) any {
	switch value := value.(type) {
	case object:
		for name, member := range value {
			if value[name] = pruned(member); member == nil || passing(name) {
				delete(value, name)
			}
		}
	case []any:
		for i, element := range value {
			value[i] = pruned(element)
		}
	case float64:
		return min(max(value, -math.MaxFloat64), math.MaxFloat64) // JSON has no infinity
	}
	return value
}

// passing is true of members that differ each time the same thing is done, or that clients add and drop.
func passing(name string) bool {
	switch name {
	case "cache_control", "prompt_cache_breakpoint", "retrieved_at", "page_age", "created_by", "file_id", "sources", "citations":
		return true
	}
	return strings.HasPrefix(name, "encrypted_")
}

// servedResult reads the result of a provider's own tool. Of a long one it keeps the beginning, and a digest of the rest.
func servedResult(result gjson.Result) string {
	const kept = 2048
	text := lean(result)
	if len(text) <= kept {
		return text
	}
	return strings.ToValidUTF8(text[:kept], "") + standIn("more", digest(text[kept:]))
}
