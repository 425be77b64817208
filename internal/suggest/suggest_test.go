package suggest_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/suggest"
)

func TestNearest(t *testing.T) {
	known := []string{"model", "prompt", "cost_usd", "id"}
	for typed, want := range map[string]string{"modl": "model", "PROMPT": "prompt", "cost": "cost_usd", "x": "", "banana": ""} {
		require.Equal(t, want, suggest.Nearest(typed, known), typed)
	}
}

func TestHintListsTheNamesWhenNoneIsClose(t *testing.T) {
	require.Equal(t, `; choose from "a", "b"`, suggest.Hint("zzz", []string{"b", "a"}))
	require.Contains(t, suggest.Hint("zzz", strings.Split("abcdefghijklmnopqr", "")), `"p" and 2 more`)
	require.Empty(t, suggest.Hint("zzz", nil))
}
