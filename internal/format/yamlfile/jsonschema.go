package yamlfile

import (
	"encoding"
	"encoding/json"
	"reflect"
	"time"
)

type object = map[string]any

// JSONSchema describes, for editors, the files that Decode reads into a value of v's type.
func JSONSchema(title string, v any) ([]byte, error) {
	g := generator{open: map[reflect.Type]bool{}, definitions: object{}}
	root := g.describe(reflect.TypeOf(v))
	root["$schema"], root["title"] = "http://json-schema.org/draft-07/schema#", title
	if len(g.definitions) > 0 {
		root["definitions"] = g.definitions
	}
	text, err := json.MarshalIndent(root, "", "  ")
	return append(text, '\n'), err
}

// generator writes a struct in place, unless it contains itself.
type generator struct {
	open        map[reflect.Type]bool
	definitions object
}

func (g generator) describe(t reflect.Type) object {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[JSON]():
		return object{}
	case t == reflect.TypeFor[time.Duration]():
		return object{"type": "string", "pattern": `^([0-9.]+(ns|us|µs|ms|s|m|h|d))+$`}
	case kind == reflect.String || reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return object{"type": "string"}
	case kind == reflect.Pointer:
		return g.describe(t.Elem())
	case kind == reflect.Struct:
		return g.structure(t)
	case kind == reflect.Map:
		return object{"type": "object", "additionalProperties": g.describe(t.Elem())}
	case kind == reflect.Slice && t.Elem().Kind() == reflect.String:
		return object{"type": []string{"array", "string"}, "items": g.describe(t.Elem())}
	case kind == reflect.Slice:
		return object{"type": "array", "items": g.describe(t.Elem())}
	case kind == reflect.Bool:
		return object{"type": "boolean"}
	case reflect.Zero(t).CanInt():
		return object{"type": "integer"}
	}
	return object{"type": "number"}
}

func (g generator) structure(t reflect.Type) object {
	reference := object{"$ref": "#/definitions/" + t.Name()}
	if g.open[t] {
		g.definitions[t.Name()] = nil
		return reference
	}
	g.open[t] = true
	defer delete(g.open, t)
	properties, required := object{}, []string{}
	for _, f := range Fields(t) {
		property := g.describe(f.Type)
		if f.Doc != "" {
			property["description"] = f.Doc
		}
		if len(f.Enum) > 0 {
			property["enum"] = f.Enum
		}
		if properties[f.Name] = property; f.Required {
			required = append(required, f.Name)
		}
	}
	described := object{"type": "object", "properties": properties, "additionalProperties": false}
	if len(required) > 0 {
		described["required"] = required
	}
	if _, recursive := g.definitions[t.Name()]; recursive {
		g.definitions[t.Name()] = described
		return reference
	}
	return described
}
