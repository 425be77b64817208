package protocol

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// MaxDepth bounds the nesting of the JSON that is read.
const MaxDepth = 256

// element stands in a path for any place in an array.
const element = "[]"

// lenient leaves it to the provider to judge text that is not UTF-8, and a name that comes twice where Dizgin does not read it.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// A span locates a value in a text. If the value is a member of an object, its name begins at key.
type span struct{ key, start, end int }

// walk checks a JSON text in one pass, without copying it. It calls visit after each value, with the names that lead there.
func walk(text []byte, visit func(path []string, at span)) error {
	w := walker{jsontext.NewDecoder(bytes.NewBuffer(text), lenient), visit}
	err := w.value(make([]string, 0, 8), 0)
	at := w.offset()
	if err == nil && len(bytes.Trim(text[at:], " \t\r\n")) == 0 {
		return nil
	}
	// The place given is that of the first token that could not be read.
	at = len(text) - len(bytes.TrimLeft(text[at:], " \t\r\n,:"))
	return fmt.Errorf("invalid JSON, or nesting deeper than %d, at byte %d", MaxDepth, at)
}

type walker struct {
	*jsontext.Decoder
	visit func(path []string, at span)
}

func (w walker) offset() int { return int(w.InputOffset()) }

func (w walker) value(path []string, key int) error {
	kind := w.PeekKind()
	if kind != '{' && kind != '[' {
		raw, err := w.ReadValue()
		if err == nil {
			w.visit(path, span{key, w.offset() - len(raw), w.offset()})
		}
		return err
	}
	if len(path) == MaxDepth {
		return ErrMalformed
	}
	if _, err := w.ReadToken(); err != nil {
		return err
	}
	start := w.offset() - 1
	for next := w.PeekKind(); next != '}' && next != ']'; next = w.PeekKind() {
		name, nameAt := element, 0
		if kind == '{' {
			raw, err := w.ReadValue()
			if err != nil {
				return err
			}
			name, nameAt = unquote(raw), w.offset()-len(raw)
		}
		if err := w.value(append(path, name), nameAt); err != nil {
			return err
		}
	}
	_, err := w.ReadToken()
	if err == nil {
		w.visit(path, span{key, start, w.offset()})
	}
	return err
}

// commonWords are the names and types that a history has over and over, with their quotes. Reading one allocates nothing.
var commonWords = func() map[string]string {
	words := map[string]string{}
	for word := range strings.FieldsSeq(`type role content text id name input output arguments function status call_id tool_calls tool_call_id tool_use_id
		user assistant message reasoning summary encrypted_content input_text output_text function_call function_call_output tool_use tool_result`) {
		words[`"`+word+`"`] = word
	}
	return words
}()

func unquote(raw []byte) string {
	if word, common := commonWords[string(raw)]; common {
		return word
	}
	return gjson.ParseBytes(raw).Str
}

// isObject reports whether a text is one JSON object, nested no deeper than MaxDepth.
func isObject(text []byte) bool {
	value := jsontext.Value(text)
	// Nearly every event of a stream has too few brackets to be too deep, and needs no walk.
	if bytes.Count(text, []byte("{"))+bytes.Count(text, []byte("[")) <= MaxDepth {
		return value.Kind() == '{' && value.IsValid(lenient)
	}
	return value.Kind() == '{' && walk(text, func([]string, span) {}) == nil
}

// elements yields an array's places and values, and nothing for null or any other value.
func elements(list gjson.Result) iter.Seq2[gjson.Result, gjson.Result] {
	if !list.IsArray() {
		list = gjson.Result{}
	}
	return list.All()
}

// An object is a JSON object to be written.
type object = map[string]any

// An ordered is an object whose members keep their order.
type ordered []member

type member struct {
	name  string
	value any
}

var null = jsontext.Value("null")

// verbatim is a value to be written as it was read, or nil if there was none.
func verbatim(value gjson.Result) any {
	if !value.Exists() {
		return nil
	}
	return jsontext.Value(value.Raw)
}

// membersOf opens an object, so that some of its members can be changed.
func membersOf(value gjson.Result) ordered {
	members := ordered{}
	if value.IsObject() {
		for key, value := range value.All() {
			members = append(members, member{key.Str, verbatim(value)})
		}
	}
	return members
}

// with returns a copy in which those members are replaced, or added last. A nil value removes its member.
func (o ordered) with(changes ...member) ordered {
	o = slices.Clone(o)
	for _, change := range changes {
		named := func(m member) bool { return m.name == change.name }
		at := slices.IndexFunc(o, named)
		if o = slices.DeleteFunc(o, named); at < 0 {
			at = len(o)
		}
		if change.value != nil {
			o = slices.Insert(o, at, change)
		}
	}
	return o
}

// MarshalJSONTo writes each name and then its value.
func (o ordered) MarshalJSONTo(encoder *jsontext.Encoder) error {
	err := encoder.WriteToken(jsontext.BeginObject)
	for _, m := range o {
		err = cmp.Or(err, encoder.WriteToken(jsontext.String(m.name)), json.MarshalEncode(encoder, m.value))
	}
	return cmp.Or(err, encoder.WriteToken(jsontext.EndObject))
}

// marshal writes strings, numbers and JSON that has passed isObject. Nothing of that kind can fail.
func marshal(value any) []byte {
	text, err := json.Marshal(value, lenient, json.Deterministic(true))
	if err != nil {
		panic(err)
	}
	return text
}
