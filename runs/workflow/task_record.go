package workflow

import (
	"fmt"
	"math/big"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/expr"
)

// MaxFieldBytes bounds one field of the task record.
const MaxFieldBytes = 4 << 20

// Field is a field of the task record.
type Field struct {
	// Initial is JSON, null when the file gives none.
	Initial []byte
	// Reducer is append, union, sum, min, max, or "" to replace.
	Reducer string
}

// Reduce joins a write to the field's value. A reducer takes null on either side as nothing.
func (f *Field) Reduce(current, written []byte) (value []byte, err error) {
	switch {
	case f.Reducer == "":
		value = written
	case f.holdsList():
		value, err = joinLists(gjson.ParseBytes(current), gjson.ParseBytes(written), f.Reducer == "union")
	default:
		value, err = f.joinNumbers(gjson.ParseBytes(current), gjson.ParseBytes(written))
	}
	if len(value) > MaxFieldBytes {
		return nil, fmt.Errorf("the field would hold %d bytes, and the limit is %d; keep ids or summaries in the record", len(value), MaxFieldBytes)
	}
	return value, err
}

func (f *Field) holdsList() bool { return f.Reducer == "append" || f.Reducer == "union" }

// joinLists takes a single value as a list of one.
func joinLists(current, written gjson.Result, distinct bool) ([]byte, error) {
	var elements []string
	seen := map[string]bool{}
	for _, element := range append(current.Array(), written.Array()...) {
		if distinct {
			normal, err := expr.Normal([]byte(element.Raw))
			if err != nil {
				return nil, err
			}
			if seen[string(normal)] {
				continue
			}
			seen[string(normal)] = true
		}
		elements = append(elements, element.Raw)
	}
	return []byte("[" + strings.Join(elements, ",") + "]"), nil
}

// joinNumbers is exact, so a sum does not depend on the order of its writes.
func (f *Field) joinNumbers(values ...gjson.Result) ([]byte, error) {
	var result *big.Rat
	for _, value := range values {
		if value.Type == gjson.Null {
			continue
		}
		number, ok := new(big.Rat).SetString(value.Raw)
		switch {
		case !ok:
			return nil, fmt.Errorf("the reducer %s takes only numbers", f.Reducer)
		case result == nil, f.Reducer == "min" && number.Cmp(result) < 0, f.Reducer == "max" && number.Cmp(result) > 0:
			result = number
		case f.Reducer == "sum":
			result.Add(result, number)
		}
	}
	if result == nil {
		return []byte("null"), nil
	}
	places, _ := result.FloatPrec()
	return []byte(result.FloatString(places)), nil
}
