// Package rawjson works on JSON as text, so that the order of its keys and the digits of its numbers are kept.
package rawjson

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"
)

// What a tool or a model sends is JSON even if a key stands twice or a string is not UTF-8.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// Valid reports whether text is one JSON value. It accepts what json.Valid does, and is faster.
func Valid(text []byte) bool { return jsontext.Value(text).IsValid(lenient...) }

// Compact returns a copy of text without its spacing. Nothing else in it changes.
func Compact(text []byte) ([]byte, error) {
	value := jsontext.Value(bytes.Clone(text))
	err := value.Compact()
	return value, err
}

// Depth is how deep the lists and objects of text nest, as far as it is valid.
func Depth(text []byte) (deepest int) {
	tokens := jsontext.NewDecoder(bytes.NewBuffer(text), lenient...)
	for {
		if _, err := tokens.ReadToken(); err != nil {
			return deepest
		}
		deepest = max(deepest, tokens.StackDepth())
	}
}

// AppendString appends text as a JSON string, with as few escapes as JSON allows.
func AppendString(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text) // The error only says that invalid UTF-8 was replaced.
	return out
}

// Separate appends a comma, unless a list or an object has just been opened.
func Separate(out []byte) []byte {
	if last := out[len(out)-1]; last == '[' || last == '{' {
		return out
	}
	return append(out, ',')
}

// AppendKey begins the next member of an object that is being written.
func AppendKey(out []byte, key string) []byte { return append(AppendString(Separate(out), key), ':') }
