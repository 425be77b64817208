package yamlfile

import (
	"reflect"
	"slices"
	"strings"
)

// Field is a key of a struct, as its tags describe it.
type Field struct {
	Name, Doc string
	Type      reflect.Type
	Enum      []string
	Required  bool

	index []int
}

// Fields lists the keys of a struct in the order of their declaration, inlined ones included.
func Fields(t reflect.Type) []Field {
	var fields []Field
	for f := range t.Fields() {
		name, option, _ := strings.Cut(f.Tag.Get("yaml"), ",")
		switch {
		case option == "inline":
			for _, inner := range Fields(f.Type) {
				inner.index = slices.Concat(f.Index, inner.index)
				fields = append(fields, inner)
			}
		case name != "" && name != "-":
			fields = append(fields, Field{
				Name: name, Doc: f.Tag.Get("doc"), Type: f.Type, Required: f.Tag.Get("required") == "true", index: f.Index,
				Enum: strings.FieldsFunc(f.Tag.Get("enum"), func(r rune) bool { return r == ',' }),
			})
		}
	}
	return fields
}
