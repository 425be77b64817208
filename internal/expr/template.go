package expr

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/format/rawjson"
)

// template is an expression made only of constants, paths, lists and maps, as most `args` are. It is copied
// from JSON to JSON without the interpreter, which would sort the keys of a plain path and round long decimals.
// Results are stored under their digests, so that must not change. The speed that it adds to a step is only 3%.
type template interface {
	append(out []byte, vars *Vars) ([]byte, error)
}

type (
	constant []byte
	path     []string
	sequence []template
)

// templateOf returns nil when node computes anything.
func templateOf(node ast.Expr) template {
	if found := pathOf(node, false); len(found) > 0 && slices.Contains(variableNames(), found[0]) {
		return path(found)
	}
	switch node.Kind() {
	case ast.LiteralKind:
		if text, err := appendValue(nil, node.AsLiteral()); err == nil {
			return constant(text)
		}
	case ast.ListKind:
		if len(node.AsList().OptionalIndices()) == 0 {
			return enclose("[", "]", nil, node.AsList().Elements())
		}
	case ast.MapKind:
		return objectTemplate(node.AsMap())
	default:
	}
	return nil
}

func objectTemplate(object ast.MapExpr) template {
	members := map[string]ast.Expr{}
	for _, entry := range object.Entries() {
		key, ok := entry.AsMapEntry().Key().AsLiteral().(types.String)
		if !ok || entry.AsMapEntry().IsOptional() || members[string(key)] != nil {
			return nil
		}
		members[string(key)] = entry.AsMapEntry().Value()
	}
	keys := slices.Sorted(maps.Keys(members))
	values := make([]ast.Expr, len(keys))
	for i, key := range keys {
		values[i] = members[key]
	}
	return enclose("{", "}", keys, values)
}

func enclose(opening, closing string, keys []string, values []ast.Expr) template {
	var parts sequence
	text := constant(opening)
	for i, value := range values {
		if i > 0 {
			text = append(text, ',')
		}
		if keys != nil {
			text = append(rawjson.AppendString(text, keys[i]), ':')
		}
		switch part := templateOf(value).(type) {
		case nil:
			return nil
		case constant:
			text = append(text, part...)
		default:
			parts, text = append(parts, text, part), nil
		}
	}
	if text = append(text, closing...); parts == nil {
		return text
	}
	return append(parts, text)
}

func (c constant) append(out []byte, _ *Vars) ([]byte, error) { return append(out, c...), nil }

func (s sequence) append(out []byte, vars *Vars) (_ []byte, err error) {
	for _, part := range s {
		if out, err = part.append(out, vars); err != nil {
			return nil, err
		}
	}
	return out, nil
}

func (p path) append(out []byte, vars *Vars) ([]byte, error) {
	value, err := p.find(vars)
	if err != nil {
		return nil, err
	}
	return appendJSON(out, value, 0)
}

func (p path) slice(vars *Vars) ([]byte, error) {
	value, err := p.find(vars)
	if err != nil {
		return nil, err
	}
	if value.Type == gjson.JSON {
		return []byte(strings.TrimSpace(value.Raw)), nil
	}
	return appendJSON(nil, value, 0)
}

func (p path) find(vars *Vars) (gjson.Result, error) {
	text, members := vars.document(p[0])
	next := 1
	switch {
	case members != nil && len(p) > 1:
		text, next = members.Get(p[1]), 2
	case text == nil:
		var err error
		if text, err = appendValue(nil, variable(nil, members)); err != nil {
			return gjson.Result{}, err
		}
	}
	var value gjson.Result
	if next < len(p) && p[next] != "" && bytes.HasPrefix(text, []byte("{")) {
		value, next = gjson.GetBytes(text, gjson.Escape(p[next])), next+1 // It copies only the member, however large the text is.
	} else {
		value = gjson.ParseBytes(text)
	}
	for ; value.Exists() && next < len(p); next++ {
		value = Member(value, p[next])
	}
	if !value.Exists() {
		return value, fmt.Errorf("no such key: %s", strings.Join(p[:next], "."))
	}
	return value, nil
}

// Member is the value under key, which is taken literally; it does not exist unless object is an object.
func Member(object gjson.Result, key string) gjson.Result {
	if object.IsObject() {
		for name, value := range object.ForEach {
			if name.Str == key {
				return value
			}
		}
	}
	return gjson.Result{}
}
