package plaintext_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/format/plaintext"
)

func TestWhatCannotBeSeenIsSpeltOutAsJSON(t *testing.T) {
	for text, want := range map[string]string{
		"Ayşe, 東京 🙂":                      "Ayşe, 東京 🙂",
		"\u202e01\u2066\u200f\u061c":      `\u202e01\u2066\u200f\u061c`,
		"a\u200b\u00ad\ufeff\u034f\ufe0f": `a\u200b\u00ad\ufeff\u034f\ufe0f`,
		"\u00a0\u2028\u3164\u2800\u0085":  `\u00a0\u2028\u3164\u2800\u0085`,
		"\U000e0041":                      `\udb40\udc41`,
		"a\u0301\u0301\u0301\u0301":       "a\u0301\u0301\u0301" + `\u0301`,
	} {
		require.Equal(t, want, plaintext.Reveal(text))
		require.JSONEq(t, `"`+text+`"`, `"`+want+`"`)
	}
}

func TestCharactersThatMayPassForOthersAreNamed(t *testing.T) {
	require.Empty(t, plaintext.NotASCII("paypal 500"))
	require.Equal(t, "Not ASCII: Cyrillic \u0430 U+0430; Greek, 13 different characters; symbol \uff15 U+FF15",
		plaintext.NotASCII("αβγδεζηθικλμν p\u0430yp\u0430l \uff1500"))
}
