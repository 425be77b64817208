package rawjson_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/format/rawjson"
)

// Answers and shards are named by their digests, so compacting must not respell them.
func TestCompactRemovesOnlySpacing(t *testing.T) {
	const spaced = " {\"z\" : [ 1.0, -0, 1E400 ],\n\t\"z\": \"a \\u00e9 \\/ \\ud800 <\u2028\xff\" }\r\n"
	text := []byte(spaced)
	compact, err := rawjson.Compact(text)
	require.NoError(t, err)
	require.Equal(t, "{\"z\":[1.0,-0,1E400],\"z\":\"a \\u00e9 \\/ \\ud800 <\u2028\xff\"}", string(compact))
	require.Equal(t, spaced, string(text))

	_, err = rawjson.Compact([]byte(`[1,`))
	require.Error(t, err)
}

func TestDepthCountsNoBracketInAString(t *testing.T) {
	for text, depth := range map[string]int{`7`: 0, `[]`: 1, `{"a":"\"[[[","a":[{}],"b":[]}`: 3, `[[x[[`: 2} {
		require.Equal(t, depth, rawjson.Depth([]byte(text)), text)
	}
}
