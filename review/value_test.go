package review_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/review"
)

func TestValuesAreComparedByWhatTheyMean(t *testing.T) {
	// The texts of a group are the same as each other, and as none of another group.
	groups := [][]string{
		{`500`, `500.00`, `5e2`, `0.5E+3`, `50000e-2`},
		{`50`}, {`-500`, `-5e2`}, {`"500"`}, {`0.05`, `5e-2`}, {`0`, `-0.0`, `0e9`},
		{`12345678901234567890`}, {`12345678901234567891`}, {`1e999999999`, `10e999999998`},
		{`{"a":[1,"x"],"b":null}`, `{ "b": null, "a": [1.0, "\u0078"] }`}, {`{"a":["x",1],"b":null}`}, {`{"a":[1,"x"]}`},
		{`{}`}, {`[]`}, {`null`}, {`false`}, {`""`},
	}
	for i, group := range groups {
		for j, other := range groups {
			for _, a := range group {
				for _, b := range other {
					require.Equal(t, i == j, review.SameValue([]byte(a), []byte(b)), "%s and %s", a, b)
				}
			}
		}
	}
	require.False(t, review.SameValue(nil, []byte(`null`)))
	require.False(t, review.SameValue([]byte(`{"a":50,"a":500}`), []byte(`{"a":500}`)))
}
