package schema

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/suggest"
)

// The keywords of drafts 4 to 2020-12, by what they hold.
const (
	holdSchemas = "items prefixItems additionalItems unevaluatedItems contains additionalProperties unevaluatedProperties " +
		"propertyNames allOf anyOf oneOf not if then else contentSchema"
	holdNamedSchemas = "properties patternProperties dependentSchemas $defs definitions"
	holdValues       = "$schema $id $ref $anchor $dynamicRef $dynamicAnchor $comment type enum const required format pattern " +
		"minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength minItems maxItems uniqueItems " +
		"minContains maxContains minProperties maxProperties dependentRequired dependencies contentEncoding contentMediaType " +
		"title description default examples deprecated readOnly writeOnly"
)

// Lint finds the slips in a hand-written schema that JSON Schema itself lets pass: a misspelt
// keyword checks nothing, and says nothing. Keys that start with "x-" are free.
func (s *Schema) Lint() []Fault { return lint(gjson.ParseBytes(s.JSON()), nil) }

func lint(node gjson.Result, at []string) (faults []Fault) {
	if node.IsArray() {
		for i, item := range node.Array() {
			faults = append(faults, lint(item, under(at, strconv.Itoa(i)))...)
		}
	}
	if !node.IsObject() {
		return faults
	}
	for key, value := range node.ForEach {
		switch here := under(at, key.Str); {
		case among(holdSchemas, key.Str):
			faults = append(faults, lint(value, here)...)
		case among(holdNamedSchemas, key.Str):
			for name, inner := range value.ForEach {
				faults = append(faults, lint(inner, under(here, name.Str))...)
			}
		case !among(holdValues, key.Str) && !strings.HasPrefix(key.Str, "x-"):
			hint := `; the fields of an object go under "properties"`
			if nearest := suggest.Nearest(key.Str, strings.Fields(holdSchemas+" "+holdNamedSchemas+" "+holdValues)); nearest != "" {
				hint = fmt.Sprintf("; did you mean %q?", nearest)
			}
			faults = append(faults, Fault{here, "JSON Schema has no such keyword" + hint})
		}
	}
	return faults
}

func among(keywords, word string) bool { return slices.Contains(strings.Fields(keywords), word) }

func under(at []string, step string) []string { return append(slices.Clip(at), step) }
