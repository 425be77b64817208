package protocol

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// objectSchema states that a tool's arguments are an object, which providers want said.
func objectSchema(schema []byte) any {
	if !isObject(schema) {
		return object{"type": "object", "properties": object{}}
	}
	if gjson.GetBytes(schema, "type").Exists() {
		return jsontext.Value(schema)
	}
	var typed ordered
	for key, value := range gjson.ParseBytes(schema).All() {
		typed = append(typed, member{key.Str, jsontext.Value(value.Raw)})
	}
	return append(typed, member{"type", "object"})
}

// objectArgs replaces arguments that a model garbled, since servers parse the history and would refuse all of it.
func objectArgs(args string) string {
	if isObject([]byte(args)) {
		return args
	}
	return "{}"
}

// describesObject reports whether a schema is of the one kind that providers take for an answer.
func describesObject(schema []byte) bool {
	return isObject(schema) && gjson.GetBytes(schema, "type").Str == "object" && !gjson.GetBytes(schema, "anyOf").Exists()
}

// A schemaSubset is the part of JSON Schema that a provider enforces. In all of them, objects are closed.
type schemaSubset struct {
	// optional is set if a property need not be required, and bounds if limits on lengths and numbers are known.
	optional, bounds bool
}

// close rewrites a schema into the subset, if that takes nothing from the answer but undeclared properties.
// Bounds that are not known are left out, so the answer must still be checked. Properties keep their order,
// which is the order in which the model writes them.
func (s schemaSubset) close(schema gjson.Result) (any, bool) {
	if !schema.IsObject() || !s.closable(schema) {
		return nil, false
	}
	if ref := schema.Get("$ref"); ref.Exists() {
		return object{"$ref": jsontext.Value(ref.Raw)}, true
	}
	var closed ordered
	for key, value := range schema.All() {
		kept, ok := any(jsontext.Value(value.Raw)), true
		switch name := key.Str; {
		case name == "items":
			kept, ok = s.close(value)
		case name == "properties" || name == "$defs" || name == "anyOf":
			kept, ok = s.closeEach(value)
		case !s.enforces(name, value):
			continue
		}
		if !ok {
			return nil, false
		}
		closed = append(closed, member{key.Str, kept})
	}
	if !schema.Get("type").Exists() && onlyStrings(schema) {
		closed = append(closed, member{"type", "string"})
	}
	if schema.Get("properties").Exists() {
		closed = append(closed, member{"additionalProperties", false})
	}
	return closed, true
}

// closeEach rewrites a list or a map of schemas.
func (s schemaSubset) closeEach(schemas gjson.Result) (any, bool) {
	var listed []any
	var named ordered
	for key, schema := range schemas.All() {
		closed, ok := s.close(schema)
		if !ok {
			return nil, false
		}
		listed, named = append(listed, closed), append(named, member{key.Str, closed})
	}
	if schemas.IsArray() {
		return listed, true
	}
	return named, true
}

// closable reports whether this level of a schema says enough about its value, in keywords that survive.
func (s schemaSubset) closable(schema gjson.Result) bool {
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
	return !undeclared && (s.optional || len(required) == len(properties))
}

// enforces lists the keywords, other than those that hold schemas, that each official SDK sends on.
func (s schemaSubset) enforces(keyword string, value gjson.Result) bool {
	switch keyword {
	case "type", "enum", "const", "required", "description", "title":
		return true
	case "format":
		return slices.Contains([]string{"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}, value.Str)
	case "minItems":
		return s.bounds || value.Int() <= 1
	case "maxItems", "minLength", "maxLength", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf":
		return s.bounds
	}
	return false
}

// onlyStrings reports whether a schema is a choice among strings.
func onlyStrings(schema gjson.Result) bool {
	choices := append(schema.Get("enum").Array(), schema.Get("const").Array()...)
	return len(choices) > 0 && !slices.ContainsFunc(choices, func(choice gjson.Result) bool { return choice.Type != gjson.String })
}
