package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// MaxDepth is how deep a checked value may nest.
	MaxDepth = 128
	// MaxValues is how many values a check holds at once. The items of a long list count one at a time: see outline.
	MaxValues = 1_000_000
)

// The validator computes with exact fractions, whose size follows a number's digits and exponent.
const maxDigits, maxExponentDigits = 400, 3

// decode refuses a key that stands twice: the validator would see one of the values, and a tool perhaps the other.
func decode(text []byte) (any, error) { return decodeWith(text, (*decoder).value) }

// decoder counts the values that it holds.
type decoder struct {
	*jsontext.Decoder
	held int
}

func decodeWith(text []byte, read func(*decoder) (any, error)) (any, error) {
	tokens := &decoder{Decoder: jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowInvalidUTF8(true))}
	value, err := read(tokens)
	if err != nil {
		return nil, errorAtRoot(Syntax(err))
	}
	if _, err := tokens.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errorAtRoot("not valid JSON: text follows the value")
	}
	return value, nil
}

// Syntax words an error of the jsontext package, whose own wording varies between builds.
func Syntax(err error) string {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "not valid JSON: it ends too early"
	case ok && errors.Is(err, jsontext.ErrDuplicateName):
		return fmt.Sprintf("the key %.64q stands twice in one object", syntax.JSONPointer.LastToken())
	case ok:
		return fmt.Sprintf("not valid JSON: %v", syntax.Err)
	}
	return err.Error()
}

func (tokens *decoder) value() (any, error) {
	token, err := tokens.ReadToken()
	if err != nil {
		return nil, err
	}
	if tokens.StackDepth() > MaxDepth {
		return nil, fmt.Errorf("the value nests more than %d deep", MaxDepth)
	}
	if tokens.held++; tokens.held > MaxValues {
		return nil, fmt.Errorf("there are more than %d values to check at once; a longer list needs a schema with no keyword around it but "+
			"type, properties, required, additionalProperties, items, minItems and maxItems", MaxValues)
	}
	switch token.Kind() {
	case '{':
		return tokens.object(func(string) (any, error) { return tokens.value() })
	case '[':
		return tokens.array()
	case '"':
		return token.String(), nil
	case '0':
		number := token.String()
		if e := strings.IndexAny(number, "eE"); len(number) > maxDigits || e >= 0 && len(strings.TrimLeft(number[e+1:], "+-0")) > maxExponentDigits {
			return nil, fmt.Errorf("a number has more than %d digits, or more than %d in its exponent", maxDigits, maxExponentDigits)
		}
		return json.Number(number), nil
	case 'n':
		return nil, nil //nolint:nilnil // JSON's null
	default:
		return token.Bool(), nil
	}
}

func (tokens *decoder) object(member func(name string) (any, error)) (any, error) {
	object := map[string]any{}
	for {
		key, err := tokens.ReadToken()
		if err != nil || key.Kind() == '}' {
			return object, err
		}
		name := key.String()
		if object[name], err = member(name); err != nil {
			return nil, err
		}
	}
}

func (tokens *decoder) array() (any, error) {
	array := []any{}
	for tokens.PeekKind() != ']' {
		item, err := tokens.value()
		if err != nil {
			return nil, err
		}
		array = append(array, item)
	}
	_, err := tokens.ReadToken()
	return array, err
}

// WellFormed is Check without a schema: one JSON value, within the limits, with no key twice.
func WellFormed(text []byte) error {
	_, err := decode(text)
	return err
}
