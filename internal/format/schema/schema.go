// Package schema checks JSON values against JSON Schemas, and words what is wrong so that a
// person or a model can mend it. It never loads a URL or a file.
package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/suggest"
)

// Schema is a compiled JSON Schema. The nil Schema accepts everything.
type Schema struct {
	source   json.RawMessage
	compiled *jsonschema.Schema
	// outline is nil unless the schema has long lists that can be checked an item at a time.
	outline *outline
}

const location = "schema:///schema.json"

// Compile reads a schema of draft 2020-12, or of the draft that its $schema names. Its error is an *Error.
func Compile(source []byte) (*Schema, error) {
	document, err := decode(source)
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // It knows no scheme, so it loads nothing.
	compiler.AssertFormat()
	if err := compiler.AddResource(location, document); err != nil {
		return nil, compileError(err)
	}
	compiled, err := compiler.Compile(location)
	if err != nil {
		return nil, compileError(err)
	}
	return &Schema{source: bytes.Clone(source), compiled: compiled, outline: outlineOf(document, compiled)}, nil
}

func compileError(err error) error {
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		return explain(invalid.Err)
	}
	if outside, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return errorAtRoot(fmt.Sprintf("%.128q is outside this schema; copy it under $defs and refer to #/$defs/NAME", outside.URL))
	}
	return errorAtRoot(strings.ReplaceAll(err.Error(), location, ""))
}

// Check returns an *Error unless value is JSON that fits. The same value always gives the same message.
func (s *Schema) Check(value []byte) error {
	if s == nil {
		return nil
	}
	if s.outline != nil && len(value) > largeValue {
		return s.outline.check(value)
	}
	decoded, err := decode(value)
	if err != nil {
		return err
	}
	if err := s.compiled.Validate(decoded); err != nil {
		return explain(err)
	}
	return nil
}

// JSON is the schema as it was written.
func (s *Schema) JSON() json.RawMessage {
	if s == nil {
		return nil
	}
	return s.source
}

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
