package jsonform

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/format/plaintext"
	"github.com/dizgin/dizgin/runs/guard"
)

// Member is one member of an object, for reading. Text is a string's own text, or else JSON.
type Member struct {
	Key, Text string
	Nested    bool
}

// Members lists an object's members in order. Any other value has none.
func Members(value []byte) (members []Member) {
	if object := gjson.ParseBytes(value); object.IsObject() {
		for key, member := range object.ForEach {
			members = append(members, Member{key.Str, plain(member), member.Type == gjson.JSON})
		}
	}
	return members
}

// Plain is a string's own text, or any other value as JSON.
func Plain(value []byte) string { return plain(gjson.ParseBytes(value)) }

// Change is a part that differs between two values, as JSON. A side is empty where the part is absent.
type Change struct{ Path, Before, After string }

// Changes compares objects member by member, and any other values whole.
func Changes(before, after []byte) []Change {
	return changes("", gjson.ParseBytes(before), gjson.ParseBytes(after))
}

func changes(path string, before, after gjson.Result) (all []Change) {
	if same(before, after) {
		return nil
	}
	if !before.IsObject() || !after.IsObject() || strings.Count(path, ".") >= deepestGroup {
		return []Change{{path, compact(before.Raw), compact(after.Raw)}}
	}
	was, is := before.Map(), after.Map()
	for _, key := range keysOf(before, after) {
		all = append(all, changes(strings.TrimPrefix(path+"."+key, "."), was[key], is[key])...)
	}
	return all
}

// keysOf lists the keys of some objects in order, each once.
func keysOf(objects ...gjson.Result) (keys []string) {
	seen := map[string]bool{}
	for _, object := range objects {
		if !object.IsObject() {
			continue
		}
		for key := range object.ForEach {
			if !seen[key.Str] {
				keys, seen[key.Str] = append(keys, key.Str), true
			}
		}
	}
	return keys
}

func same(a, b gjson.Result) bool {
	first, firstErr := guard.Canonical([]byte(a.Raw))
	second, secondErr := guard.Canonical([]byte(b.Raw))
	return a.Raw == b.Raw || firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}

func plain(value gjson.Result) string {
	if value.Type == gjson.String {
		return value.Str
	}
	return compact(value.Raw)
}

func compact(value string) string {
	var out bytes.Buffer
	if json.Compact(&out, []byte(value)) != nil {
		return value
	}
	return out.String()
}

// indented also spells out the characters that a form would lose or hide.
func indented(value string) string {
	var out bytes.Buffer
	if json.Indent(&out, []byte(value), "", "  ") != nil {
		return value
	}
	return plaintext.Reveal(out.String())
}

func quoted(text string) []byte {
	value, _ := json.Marshal(text) // A string always encodes.
	return value
}
