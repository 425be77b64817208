// Package jsonform turns a JSON value and its schema into the fields of a form, and the filled form
// back into JSON. A field that nobody touched keeps its value exactly, or stays absent. The package
// checks only that each field can be read: whether the value fits the schema is for the service to say.
package jsonform

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/format/plaintext"
)

// Kind is the control that a field needs.
type Kind int

const (
	JSON Kind = iota
	Text
	Number
	Choice
	// Group is an object, with a field for each member.
	Group
)

const (
	// mostMembers and deepestGroup are where an object is easier to edit as JSON.
	mostMembers  = 40
	deepestGroup = 2
)

// Field is one part of the value. The root stands for all of it.
type Field struct {
	Kind Kind
	// Name is the control's, and Label the member's key.
	Name, Label, Description string
	// Text is what the control holds: for a Choice, the Value of an option.
	Text    string
	Options []Option
	Members []*Field
	// Optional is set if the schema lets the member be left out, which emptying the control does.
	Optional bool
	// Error says why Text could not be read.
	Error string

	original, shown string
}

// Option is a value to choose, as JSON. That of "not set" is empty.
type Option struct{ Value, Label string }

// New makes the form of a value. Either argument may be empty.
func New(schema, value []byte) *Field {
	root := gjson.ParseBytes(schema)
	return build(root, root, gjson.ParseBytes(value), Field{Name: "value"}, 0)
}

// Whole is the form that edits a value as one piece of JSON.
func Whole(value []byte) *Field {
	f := &Field{Name: "json", original: string(value), shown: indented(string(value))}
	f.Text = f.shown
	return f
}

func build(root, schema, value gjson.Result, f Field, depth int) *Field {
	f.Description = schema.Get("description").Str
	schema = resolved(root, schema)
	f.Description = cmp.Or(f.Description, schema.Get("description").Str)
	f.original = value.Raw
	switch kind := typeOf(schema, value); {
	case schema.Get("enum").IsArray():
		f.offer(schema.Get("enum").Array())
	case kind == "boolean":
		f.offer(gjson.Parse("[true,false]").Array())
	case kind == "string" && fitsAField(value.Str):
		f.Kind, f.shown = Text, value.Str
	case kind == "number" || kind == "integer":
		f.Kind, f.shown = Number, value.Raw
	case kind == "object" && depth < deepestGroup && value.Exists() && f.split(root, schema, value, depth):
		f.Kind = Group
	default:
		f.shown = indented(value.Raw)
	}
	f.Text = f.shown
	return &f
}

// resolved follows a reference within the schema, which is how generated schemas name their enums.
func resolved(root, schema gjson.Result) gjson.Result {
	pointer, local := strings.CutPrefix(schema.Map()["$ref"].Str, "#/")
	if !local {
		return schema
	}
	for key := range strings.SplitSeq(pointer, "/") {
		root = root.Map()[key]
	}
	return root
}

// typeOf trusts the value over the schema, so that one that does not fit is still shown as it is.
func typeOf(schema, value gjson.Result) string {
	switch {
	case !value.Exists():
		return schema.Get("type").Str
	case value.Type == gjson.String:
		return "string"
	case value.Type == gjson.Number:
		return "number"
	case value.IsBool():
		return "boolean"
	case value.IsObject():
		return "object"
	}
	return ""
}

// fitsAField reports whether a browser would keep every character of a text, and show it to the reader.
func fitsAField(text string) bool { return plaintext.Reveal(text) == text }

func (f *Field) offer(values []gjson.Result) {
	f.Kind = Choice
	current := gjson.Parse(f.original)
	if current.Exists() && !slices.ContainsFunc(values, func(v gjson.Result) bool { return same(v, current) }) {
		values = append(values, current)
	}
	for _, value := range values {
		option := Option{compact(value.Raw), plaintext.Reveal(plain(value))}
		if f.Options = append(f.Options, option); same(value, current) {
			f.shown = option.Value
		}
	}
	if f.Optional {
		f.Options = append(f.Options, Option{Label: "Not set"})
	}
}

// split makes a field of each member: those of the schema in its order, then any others of the value.
// Below the top it splits only objects whose members the schema lists.
func (f *Field) split(root, schema, value gjson.Result, depth int) bool {
	properties, values := schema.Get("properties"), value.Map()
	keys := keysOf(properties, value)
	if len(keys) == 0 || len(keys) > mostMembers || depth > 0 && !properties.Exists() {
		return false
	}
	schemas, required := properties.Map(), schema.Get("required").Array()
	for _, key := range keys {
		optional := schemas[key].Exists() && !slices.ContainsFunc(required, func(name gjson.Result) bool { return name.Str == key })
		member := Field{Name: f.Name + "/" + url.PathEscape(key), Label: key, Optional: optional}
		f.Members = append(f.Members, build(root, schemas[key], values[key], member, depth+1))
	}
	return true
}

// Fill takes what was typed. A control that was not sent stays as it was.
func (f *Field) Fill(typed url.Values) {
	if typed.Has(f.Name) {
		f.Text = typed.Get(f.Name)
	}
	for _, member := range f.Members {
		member.Fill(typed)
	}
}

// Hold puts a value into the controls of a new form, and reports whether they can hold exactly that.
func (f *Field) Hold(value []byte) bool {
	wanted := gjson.ParseBytes(value)
	f.put(wanted)
	held, ok := f.Value()
	return ok && same(gjson.ParseBytes(held), wanted)
}

func (f *Field) put(value gjson.Result) {
	switch {
	case same(value, gjson.Parse(f.original)):
	case f.Kind == Group:
		values := value.Map()
		for _, member := range f.Members {
			member.put(values[member.Label])
		}
	case f.Kind == Choice:
		if at := slices.IndexFunc(f.Options, func(o Option) bool { return same(gjson.Parse(o.Value), value) }); at >= 0 {
			f.Text = f.Options[at].Value
		}
	case f.Kind != Text:
		f.Text = indented(value.Raw)
	case fitsAField(value.Str):
		f.Text = value.Str
	}
}

// Changed reports whether any control holds something other than it began with.
func (f *Field) Changed() bool {
	return f.Text != f.shown || slices.ContainsFunc(f.Members, (*Field).Changed)
}

// Value gives the JSON that the form holds, which is empty if it holds none. If that cannot be read, the fields at fault get an Error.
func (f *Field) Value() (value []byte, ok bool) {
	text := strings.TrimSpace(f.Text)
	switch {
	case !f.Changed():
		return []byte(f.original), true
	case f.Kind == Group:
		return f.object()
	case f.Kind == Text && (f.Text != "" || !f.Optional):
		return quoted(f.Text), true
	case text == "":
		return nil, true
	case f.Kind == Number && (!json.Valid([]byte(text)) || gjson.Parse(text).Type != gjson.Number):
		f.Error = "Write a number such as 1250 or 12.5, with a point for decimals and no other separator."
		return nil, false
	}
	if err := json.Unmarshal([]byte(text), new(json.RawMessage)); err != nil {
		f.Error = "This is not JSON: " + err.Error() + ". Text needs double quotes."
		return nil, false
	}
	return []byte(text), true
}

func (f *Field) object() ([]byte, bool) {
	var members [][]byte
	readable := true
	for _, member := range f.Members {
		value, ok := member.Value()
		if readable = readable && ok; len(value) > 0 {
			members = append(members, slices.Concat(quoted(member.Label), []byte(":"), value))
		}
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}")), readable
}
