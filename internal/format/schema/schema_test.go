package schema_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/format/schema"
)

func TestCheckSaysWhatToMend(t *testing.T) {
	s, err := schema.Compile([]byte(`{"type":"object","required":["label"],"additionalProperties":false,"properties":{
		"label":{"enum":["a","b"]},"n":{"type":"array","items":{"maximum":9007199254740992}},"day":{"format":"date"}}}`))
	require.NoError(t, err)
	require.NoError(t, s.Check([]byte(`{"label":"a","n":[1],"day":"2027-01-02"}`)))
	for value, want := range map[string]string{
		`{"z":1,"y":2}`:                          `lacks "label"; may not have "y", "z"`,
		`{"label":"secret","day":"secret"}`:      `day: must be a valid date, such as 2027-01-31; label: must be one of ["a","b"]`,
		`{"label":"a","n":[1,9007199254740993]}`: "n[1]: must be at most 9007199254740992",
		`{"label":"a","label":"c"}`:              `the key "label" stands twice in one object`,
		`{"label":"a"} and so on`:                "not valid JSON: text follows the value",
		`{"label":`:                              "not valid JSON: it ends too early",
		`[1e999999999]`:                          "a number has more than 400 digits, or more than 3 in its exponent",
		strings.Repeat("[", 200):                 "the value nests more than 128 deep",
	} {
		require.EqualError(t, s.Check([]byte(value)), want)
	}
}

func TestCompileLoadsNothing(t *testing.T) {
	_, err := schema.Compile([]byte(`{"$ref":"other.json"}`))
	require.ErrorContains(t, err, "is outside this schema")
}

func TestLintFindsMisspeltKeywords(t *testing.T) {
	s, err := schema.Compile([]byte(`{"x-note":1,"properties":{"anything":{"anyOf":[{"maxlength":3}]}}}`))
	require.NoError(t, err)
	require.Len(t, s.Lint(), 1)
	require.Equal(t, `properties.anything.anyOf[0].maxlength: JSON Schema has no such keyword; did you mean "maxLength"?`, s.Lint()[0].String())
}

func TestALargeValueGetsTheVerdictOfASmallOne(t *testing.T) {
	const item = `{"type":"object","required":["id"],"properties":{"id":{"$ref":"#/$defs/id"}}}`
	for _, list := range []string{`{"type":"array","maxItems":3,"items":` + item + `}`, `{"uniqueItems":true,"items":` + item + `}`} {
		s, err := schema.Compile([]byte(`{"$defs":{"id":{"type":"integer"}},"required":["records"],"additionalProperties":false,"properties":{"records":` + list + `}}`))
		require.NoError(t, err)
		for _, value := range []string{
			`{"records":[{"id":1},{"id":2}]}`, `{"records":[{"id":1},{"id":1}]}`, `{"records":[{"id":"a"},{},{"id":3},7],"more":[1]}`,
			`{"records":{"id":1}}`, `{}`, `[{}]`, `{"records":[{"id":1,"id":2}]}`, `{"records":[{"id":1}`, `{"records":[]} x`,
		} {
			require.Equal(t, fmt.Sprint(s.Check([]byte(value))), fmt.Sprint(s.Check([]byte(value+strings.Repeat(" ", 1<<20)))), value)
		}
	}
}

func TestALongListIsCheckedAnItemAtATime(t *testing.T) {
	long := []byte("[" + strings.Repeat("0,", schema.MaxValues) + "0]")
	for source, want := range map[string]string{
		`{"items":{"type":"integer"}}`:          "",
		`{"items":{"type":"string"}}`:           "and at least 995 more",
		`{"allOf":[{"items":{"type":"null"}}]}`: "more than 1000000 values",
	} {
		s, err := schema.Compile([]byte(source))
		require.NoError(t, err)
		if want == "" {
			require.NoError(t, s.Check(long))
		} else {
			require.ErrorContains(t, s.Check(long), want)
		}
	}
}
