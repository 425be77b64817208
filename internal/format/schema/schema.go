// Package schema checks JSON values against JSON Schemas, and words what is wrong so that a
// person or a model can mend it. It never loads a URL or a file.
package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Schema is a compiled JSON Schema. The nil Schema accepts everything.
type Schema struct {
	source   json.RawMessage
	compiled *jsonschema.Schema
	// outline is nil unless the schema has long lists that can be checked an item at a time.
	outline *outline
}

const location = "schema:///schema.json"

type noLoader struct{}

func (noLoader) Load(string) (any, error) { return nil, errors.ErrUnsupported }

// Compile reads a schema of draft 2020-12, or of the draft that its $schema names. Its error is an *Error.
func Compile(source []byte) (*Schema, error) {
	document, err := decode(source)
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(noLoader{})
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
