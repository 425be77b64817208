package protocol

import (
	"slices"

	"github.com/tidwall/gjson"
)

// Structure is the member of a request that asks for an answer fitting schema, or nil if the API cannot express it.
//
// Both APIs enforce only a subset of JSON Schema in which objects are closed. The schema is rewritten
// into it where that takes nothing from the answer but undeclared properties. Bounds that an API does
// not know are left out, so the answer must still be checked. Properties keep their order, which is
// the order in which the model writes them.
func (f Format) Structure(schema []byte) []byte {
	root := gjson.ParseBytes(schema)
	if root.Get("type").Str != "object" || root.Get("anyOf").Exists() {
		return nil
	}
	closed, ok := f.closeSchema(nil, root)
	switch {
	case f == Messages && ok:
		return slices.Concat([]byte(`"output_config":{"format":{"type":"json_schema","schema":`), closed, []byte("}}"))
	case f == Messages:
		return nil
	}
	strict := "true"
	if !ok {
		strict, closed = "false", schema
	}
	opening := `"response_format":{"type":"json_schema","json_schema":{"name":"answer","strict":` + strict + `,"schema":`
	return slices.Concat([]byte(opening), closed, []byte("}}"))
}

func (f Format) closeSchema(b []byte, schema gjson.Result) ([]byte, bool) {
	if !schema.IsObject() || !f.closable(schema) {
		return b, false
	}
	b = append(b, '{')
	if ref := schema.Get("$ref"); ref.Exists() {
		return append(append(append(b, `"$ref":`...), ref.Raw...), '}'), true
	}
	ok := true
	for key, value := range schema.All() {
		switch name := key.Str; {
		case name == "items":
			b, ok = f.closeSchema(append(comma(b), `"items":`...), value)
		case name == "properties" || name == "$defs" || name == "anyOf":
			b, ok = f.closeEach(append(quote(comma(b), name), ':'), value)
		case f.enforces(name, value):
			b = append(append(quote(comma(b), name), ':'), value.Raw...)
		}
		if !ok {
			return b, false
		}
	}
	if !schema.Get("type").Exists() && onlyStrings(schema) {
		b = append(comma(b), `"type":"string"`...)
	}
	if schema.Get("properties").Exists() {
		b = append(comma(b), `"additionalProperties":false`...)
	}
	return append(b, '}'), true
}

// closeEach rewrites a list or a map of schemas.
func (f Format) closeEach(b []byte, schemas gjson.Result) ([]byte, bool) {
	if schemas.Type != gjson.JSON {
		return b, false
	}
	b = append(b, schemas.Raw[0])
	for key, schema := range schemas.All() {
		if b = comma(b); schemas.IsObject() {
			b = append(append(b, key.Raw...), ':')
		}
		var ok bool
		if b, ok = f.closeSchema(b, schema); !ok {
			return b, false
		}
	}
	return append(b, schemas.Raw[len(schemas.Raw)-1]), true
}

// closable reports whether this level of a schema says enough about its value, in keywords that survive.
func (f Format) closable(schema gjson.Result) bool {
	keywords := schema.Map()
	has := func(name string) bool { return keywords[name].Exists() }
	if slices.ContainsFunc([]string{"allOf", "oneOf", "if", "patternProperties", "prefixItems", "dependentSchemas", "definitions"}, has) {
		return false
	}
	if !slices.ContainsFunc([]string{"type", "enum", "const", "anyOf", "$ref"}, has) {
		return false
	}
	is := func(kind string) bool {
		return slices.ContainsFunc(keywords["type"].Array(), func(t gjson.Result) bool { return t.Str == kind })
	}
	if is("array") && !has("items") {
		return false
	}
	if !is("object") {
		return !has("properties")
	}
	properties, required := keywords["properties"].Map(), keywords["required"].Array()
	if len(properties) == 0 || has("anyOf") || has("additionalProperties") && keywords["additionalProperties"].Type != gjson.False {
		return false
	}
	undeclared := slices.ContainsFunc(required, func(name gjson.Result) bool { return !properties[name.Str].Exists() })
	// OpenAI has no optional properties.
	return !undeclared && (f == Messages || len(required) == len(properties))
}

// enforces lists the keywords, other than those that hold schemas, that each official SDK sends on.
func (f Format) enforces(keyword string, value gjson.Result) bool {
	switch keyword {
	case "type", "enum", "const", "required", "description", "title":
		return true
	case "format":
		return slices.Contains([]string{"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}, value.Str)
	case "minItems":
		return f != Messages || value.Int() <= 1
	case "maxItems", "minLength", "maxLength", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf":
		return f != Messages
	}
	return false
}

// onlyStrings reports whether a schema is a choice among strings.
func onlyStrings(schema gjson.Result) bool {
	choices := append(schema.Get("enum").Array(), schema.Get("const").Array()...)
	return len(choices) > 0 && !slices.ContainsFunc(choices, func(choice gjson.Result) bool { return choice.Type != gjson.String })
}
