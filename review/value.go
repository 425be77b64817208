package review

import (
	"bytes"
	"encoding/json"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/dizgin/dizgin/runs/guard"
)

// SameValue reports whether two JSON texts mean the same, whatever the order of their keys and the
// spelling of their strings and numbers: 500 is 500.0. A text that is not JSON, or repeats a key, equals no other.
func SameValue(a, b []byte) bool {
	first, firstErr := decodeExactly(a)
	second, secondErr := decodeExactly(b)
	return firstErr == nil && secondErr == nil && same(first, second)
}

func decodeExactly(text []byte) (value any, err error) {
	if text, err = guard.Canonical(text); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}

func same(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, same)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, same)
	case json.Number:
		b, ok := b.(json.Number)
		return ok && (a == b || scientific(a) == scientific(b))
	}
	return a == b
}

// scientific gives a number one spelling. It works on the digits, since a float would round a long
// account number, and a fraction would have to write out 1e999999999.
func scientific(number json.Number) string {
	mantissa, exponent, _ := strings.Cut(strings.ToLower(string(number)), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "-0")
	if digits == "" {
		return "0"
	}
	power := big.NewInt(int64(len(digits) - len(fraction)))
	if stated, ok := new(big.Int).SetString(exponent, 10); ok {
		power.Add(power, stated)
	}
	sign := ""
	if whole[0] == '-' {
		sign = "-"
	}
	return sign + "0." + strings.TrimRight(digits, "0") + "e" + power.String()
}
