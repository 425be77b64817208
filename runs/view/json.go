package view

import (
	"bytes"
	"encoding/json"

	"github.com/dizgin/dizgin/internal/format/rawjson"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/kernel"
)

// MaxInputDepth is how deep the JSON that users send may nest.
const MaxInputDepth = 64

// CompactJSON checks a value that a user sent, and removes its spacing.
func CompactJSON(what string, value []byte) ([]byte, error) {
	compact := bytes.NewBuffer(make([]byte, 0, len(value)))
	if err := json.Compact(compact, value); err != nil {
		return nil, problem.New(problem.Invalid, kernel.ReasonInvalidInput, "The %s is not valid JSON: %v.", what, err)
	}
	if depth := rawjson.Depth(compact.Bytes()); depth > MaxInputDepth {
		return nil, problem.New(problem.Invalid, "input_too_deep", "The %s nests %d levels deep; the most is %d.", what, depth, MaxInputDepth)
	}
	return compact.Bytes(), nil
}

// OptionalJSON is CompactJSON for a value that may be left out, and is then absent.
func OptionalJSON(what string, value json.RawMessage, absent string) ([]byte, error) {
	if len(value) == 0 {
		return []byte(absent), nil
	}
	return CompactJSON(what, value)
}
