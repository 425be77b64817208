package expr

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/format/rawjson"
)

const maxDepth = 128

// lazy is JSON that becomes a CEL value, one level at a time, when an expression reaches it.
type lazy struct {
	raw   string
	fetch func() []byte
	value ref.Val
}

type lazyAdapter struct{}

func (lazyAdapter) NativeToValue(native any) ref.Val {
	l, ok := native.(*lazy)
	if !ok {
		return types.DefaultTypeAdapter.NativeToValue(native)
	}
	if l.value == nil {
		l.value = decode(l.json())
	}
	return l.value
}

func (l *lazy) json() gjson.Result {
	if l.fetch != nil {
		return gjson.ParseBytes(l.fetch())
	}
	return gjson.Parse(l.raw)
}

// variable reads one that was not given as an empty object.
func variable(text []byte, members Members) ref.Val {
	if text != nil {
		return decode(gjson.ParseBytes(text))
	}
	object := map[string]any{}
	if members != nil {
		for _, key := range members.Keys() {
			object[key] = &lazy{fetch: func() []byte { return members.Get(key) }}
		}
	}
	return types.NewStringInterfaceMap(lazyAdapter{}, object)
}

func decode(value gjson.Result) ref.Val {
	switch {
	case value.IsObject():
		object := map[string]any{}
		for key, member := range value.ForEach {
			if object[key.Str] == nil {
				object[key.Str] = &lazy{raw: member.Raw}
			}
		}
		return types.NewStringInterfaceMap(lazyAdapter{}, object)
	case value.IsArray():
		items := []*lazy{}
		for _, item := range value.ForEach {
			items = append(items, &lazy{raw: item.Raw})
		}
		return types.NewDynamicList(lazyAdapter{}, items)
	case value.Type == gjson.String:
		return types.String(value.Str)
	case value.Type == gjson.Number:
		return decodeNumber(value)
	case value.IsBool():
		return types.Bool(value.Bool())
	}
	return types.NullValue
}

func decodeNumber(number gjson.Result) ref.Val {
	if strings.ContainsAny(number.Raw, ".eE") {
		return types.Double(number.Num)
	}
	if n, err := strconv.ParseInt(number.Raw, 10, 64); err == nil {
		return types.Int(n)
	}
	if n, err := strconv.ParseUint(number.Raw, 10, 64); err == nil {
		return types.Uint(n)
	}
	return types.NewErr("a whole number of %d digits is too long to compute with; pass it as text", len(number.Raw))
}

func appendValue(out []byte, value ref.Val) ([]byte, error) {
	if len(out) > MaxResult {
		return nil, errTooLarge
	}
	switch v := value.(type) {
	case *types.Err:
		return nil, v
	case types.Null:
		return append(out, "null"...), nil
	case types.Bool, types.Int, types.Uint:
		return fmt.Append(out, v.Value()), nil
	case types.Double:
		if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
			return nil, errors.New("the result is not a finite number")
		}
		return appendNumber(out, strconv.FormatFloat(float64(v), 'f', -1, 64)), nil
	case types.String, types.Timestamp, types.Duration:
		return rawjson.AppendString(out, keyText(v)), nil
	case *types.Optional:
		if !v.HasValue() {
			return append(out, "null"...), nil
		}
		return appendValue(out, v.GetValue())
	case traits.Mapper:
		return appendMap(out, v)
	case traits.Lister:
		return appendList(out, v)
	}
	return nil, fmt.Errorf("JSON has no %s values; convert with string(x)", value.Type().TypeName())
}

var errTooLarge = fmt.Errorf("the result is larger than %d MiB", MaxResult>>20)

func appendMap(out []byte, object traits.Mapper) (_ []byte, err error) {
	undecoded, _ := object.Value().(map[string]any)
	out = append(out, '{')
	for _, key := range keysOf(object) {
		out = rawjson.AppendKey(out, keyText(key))
		if member, ok := undecoded[keyText(key)].(*lazy); ok {
			out, err = appendJSON(out, member.json(), 0)
		} else {
			out, err = appendValue(out, object.Get(key))
		}
		if err != nil {
			return nil, err
		}
	}
	return append(out, '}'), nil
}

func appendList(out []byte, list traits.Lister) (_ []byte, err error) {
	out = append(out, '[')
	for it := list.Iterator(); it.HasNext() == types.True; {
		if out, err = appendValue(rawjson.Separate(out), it.Next()); err != nil {
			return nil, err
		}
	}
	return append(out, ']'), nil
}

// Normal writes valid JSON as Eval does, so that equal values have equal bytes.
func Normal(text []byte) ([]byte, error) { return appendJSON(nil, gjson.ParseBytes(text), 0) }

func appendJSON(out []byte, value gjson.Result, depth int) (_ []byte, err error) {
	switch value.Type {
	case gjson.String:
		return rawjson.AppendString(out, value.Str), nil
	case gjson.Number:
		if strings.ContainsAny(value.Raw, "eE") && value.Num != 0 && !math.IsInf(value.Num, 0) {
			return appendNumber(out, strconv.FormatFloat(value.Num, 'f', -1, 64)), nil
		}
		return appendNumber(out, value.Raw), nil
	case gjson.Null:
		return append(out, "null"...), nil
	case gjson.True, gjson.False:
		return strconv.AppendBool(out, value.Bool()), nil
	case gjson.JSON:
	}
	if depth >= maxDepth {
		return nil, fmt.Errorf("the value nests more than %d deep", maxDepth)
	}
	if len(out) > MaxResult {
		return nil, errTooLarge
	}
	type member struct{ key, raw string }
	members := make([]member, 0, 8)
	for key, inner := range value.ForEach {
		members = append(members, member{key.Str, inner.Raw})
	}
	brackets := "[]"
	if value.IsObject() {
		brackets = "{}"
		slices.SortStableFunc(members, func(a, b member) int { return strings.Compare(a.key, b.key) })
	}
	out = append(out, brackets[0])
	for _, m := range members {
		if value.IsObject() {
			out = rawjson.AppendKey(out, m.key)
		} else {
			out = rawjson.Separate(out)
		}
		if out, err = appendJSON(out, gjson.Parse(m.raw), depth+1); err != nil {
			return nil, err
		}
	}
	return append(out, brackets[1]), nil
}

// appendNumber works on the digits, so nothing is rounded.
func appendNumber(out []byte, digits string) []byte {
	if strings.Contains(digits, ".") && !strings.ContainsAny(digits, "eE") {
		digits = strings.TrimSuffix(strings.TrimRight(digits, "0"), ".")
	}
	if digits == "-0" {
		digits = "0"
	}
	return append(out, digits...)
}
