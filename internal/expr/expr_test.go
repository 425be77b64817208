package expr_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/expr"
)

type members map[string][]byte

func (m members) Keys() []string        { return slices.Collect(maps.Keys(m)) }
func (m members) Get(key string) []byte { return m[key] }

func vars() expr.Vars {
	input := []byte(` {"id":9007199254740993,"price":2.50,"one":1.0,"a.b":"<ş>","o":{"z":1,"y":[2.0,null],"x":3},"huge":123456789012345678901234567890}`)
	return expr.Vars{Input: func() []byte { return input }, Record: members{"open": []byte(`["q"]`), "n": []byte(`2`)}}
}

func eval(t *testing.T, source string) (string, error) {
	t.Helper()
	e, err := expr.Compile(source, "input", "record", "steps")
	require.NoError(t, err, source)
	value, err := e.Eval(vars())
	return string(value), err
}

func TestEval(t *testing.T) {
	for source, want := range map[string]string{
		"input.o":                  `{"z":1,"y":[2.0,null],"x":3}`,
		"input.huge":               "123456789012345678901234567890",
		"input.id + 2":             "9007199254740995",
		"input.one == 1":           "true",
		"input.price > 2":          "true",
		"input.o.map(k, k)":        `["x","y","z"]`,
		"has(steps.pay)":           "false",
		"size(record.open) > 0":    "true",
		"input.?note.orValue('-')": `"-"`,
		"{'d': 1, 'c': 2, 'b': 3, 'a': 4}.filter(k, k != 'c')": `["a","b","d"]`,
	} {
		got, err := eval(t, source)
		require.NoError(t, err, source)
		require.Equal(t, want, got, source)
	}
}

func TestShortcutAndInterpreterAgree(t *testing.T) {
	for source, want := range map[string]string{
		"{'z': input.id, 'a': [input.price, input.one, 1.0, null], 'k': {}}": `{"a":[2.5,1,1,null],"k":{},"z":9007199254740993}`,
		"[input.o, input['a.b'], record]":                                    `[{"x":3,"y":[2,null],"z":1},"<ş>",{"n":2,"open":["q"]}]`,
		"record.n":                                                           "2",
		"[]":                                                                 "[]",
	} {
		for _, form := range []string{source, "[" + source + "][0]"} {
			got, err := eval(t, form)
			require.NoError(t, err, form)
			require.Equal(t, want, got, form)
		}
	}
}

func TestFailuresSayWhy(t *testing.T) {
	for source, want := range map[string]string{
		"input.o.w":       "no such key: input.o.w",
		"steps.pay.id":    "no such key: steps.pay",
		"input.price * 2": "double(x)",
		"input.huge + 1":  "too long to compute with",
		"1.0 / 0.0":       "not a finite number",
		"lists.range(100000).map(i, lists.range(100000))": "do this work in a tool",
	} {
		_, err := eval(t, source)
		require.ErrorContains(t, err, want)
	}
	for source, want := range map[string]string{"inptu.a": `did you mean "input"`, "item.a": `"item" cannot be used here`, "input.a = 1": "at character 9"} {
		_, err := expr.Compile(source, "input")
		require.ErrorContains(t, err, want)
	}
}

func TestReferencesSkipLoopVariables(t *testing.T) {
	e, err := expr.Compile("record.open.exists(item, item.x == steps['a-b'].y) && has(input.z)", "input", "record", "steps")
	require.NoError(t, err)
	require.Equal(t, [][]string{{"record", "open"}, {"steps", "a-b", "y"}, {"input", "z"}}, e.References())
}
