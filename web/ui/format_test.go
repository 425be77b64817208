package ui_test

import (
	"math"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/a-h/templ"
	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/web/ui"
)

func TestFigures(t *testing.T) {
	for want, got := range map[string]string{
		"9,999": ui.Tokens(9999), "14.2k": ui.Tokens(14_240), "180k": ui.Tokens(180_000), "1M": ui.Tokens(999_600),
		"840ms": ui.Millis(840), "2.4s": ui.Millis(2400), "20s": ui.Millis(20_000), "37m 12s": ui.Millis(2_232_000),
		"8h": ui.Duration(8 * time.Hour), "3d 4h": ui.Duration(76 * time.Hour),
		"0%": ui.Percent(0), "<0.1%": ui.Percent(0.0002), "18.4%": ui.Percent(0.184), ">99.9%": ui.Percent(0.9999),
		"100%": ui.Percent(1), ui.None: ui.Percent(math.NaN()),
		"1 run": ui.Plural(1, "run"), "1,200 switches": ui.Plural(1200, "switch"), "No progress": ui.Words("no_progress"),
	} {
		require.Equal(t, want, got)
	}
}

func TestChangingAFilterDropsTheCursor(t *testing.T) {
	page := &url.URL{Path: "/runs", RawQuery: "after=r9&status=failed"}
	require.Equal(t, "/runs?status=failed&tenant=a%26b", ui.With(page, "tenant", "a&b"))
	require.Equal(t, "/runs", ui.With(page, "status", ""))
}

func render(t *testing.T, c templ.Component) string {
	var out strings.Builder
	require.NoError(t, c.Render(t.Context(), &out))
	return out.String()
}

func TestHugeAndDeepPayloadsStaySmall(t *testing.T) {
	huge := render(t, ui.JSON(ui.Snippet{Text: strings.Repeat("x", 5<<20), FullURL: "/all"}))
	require.Less(t, len(huge), 70_000)
	require.Contains(t, huge, `href="/all"`)
	deep := render(t, ui.JSON(ui.Snippet{Text: strings.Repeat("[", 5000) + strings.Repeat("]", 5000)}))
	require.Less(t, len(deep), 12_000)
}

func TestHiddenSectionsAreNotLinked(t *testing.T) {
	page := render(t, ui.Layout(ui.Frame{Hidden: []ui.Section{ui.Audit}}))
	require.Contains(t, page, `href="/costs"`)
	require.NotContains(t, page, `href="/audit"`)
}
