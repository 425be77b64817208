package browsertest

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/testkit/testenv"
)

// Width is the width of the viewport in CSS pixels.
type Width int64

// Scheme is the system's colour scheme.
type Scheme string

// The sizes and schemes that every page must suit.
const (
	Desktop Width  = 1360
	Phone   Width  = 390
	Light   Scheme = "light"
	Dark    Scheme = "dark"
)

// axeVersion is pinned because each release brings new rules.
const axeVersion = "4.14.1"

// Viewport resizes the page.
func (b *Browser) Viewport(width Width) {
	b.t.Helper()
	run(b, "resizing", chromedp.EmulateViewport(int64(width), 850))
}

// Scheme sets what the system prefers. Motion is off, so that nothing is caught halfway.
func (b *Browser) Scheme(scheme Scheme) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{
		{Name: "prefers-color-scheme", Value: string(scheme)},
		{Name: "prefers-reduced-motion", Value: "reduce"},
	}})
	require.NoError(b.t, err)
}

// settle waits for the fonts, and for the frames in which graphs and charts follow a change.
func (b *Browser) settle() {
	b.t.Helper()
	b.Wait(`!document.querySelector("[data-chart]:empty")`)
	Eval[bool](b, `(async () => { await document.fonts.ready; for (let i = 0; i < 3; i++) await new Promise(requestAnimationFrame); return true })()`)
}

// Screenshot saves the whole page as NAME.png in the folder that DIZGIN_SCREENSHOTS names, if it is set.
func (b *Browser) Screenshot(name string) {
	b.t.Helper()
	folder := os.Getenv("DIZGIN_SCREENSHOTS")
	if folder == "" {
		return
	}
	b.settle()
	require.NoError(b.t, os.MkdirAll(folder, 0o755))
	require.NoError(b.t, os.WriteFile(filepath.Join(folder, name+".png"), run(b, "taking a screenshot", chromedp.FullScreenshot(100)), 0o644))
}

// Violations lists what axe-core finds wrong with the page. It is read from DIZGIN_AXE, the path
// of an axe.min.js, or else from where npm puts it in the cache folder.
func (b *Browser) Violations() []string {
	b.t.Helper()
	if !Eval[bool](b, `"axe" in window`) {
		home, _ := os.UserHomeDir()
		cache := filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache")), "dizgin")
		source, err := os.ReadFile(cmp.Or(os.Getenv("DIZGIN_AXE"), filepath.Join(cache, "node_modules", "axe-core", "axe.min.js")))
		if err != nil {
			testenv.Missing(b.t, fmt.Sprintf("axe-core (npm install --prefix %s axe-core@%s)", cache, axeVersion))
		}
		require.Equal(b.t, axeVersion, Eval[string](b, string(source)+"\n;axe.version"), "the version of axe-core")
	}
	b.settle()
	return Eval[[]string](b, `axe.run({resultTypes: ["violations"], preload: false}).then(({violations}) =>
		violations.flatMap(v => v.nodes.map(n => v.id + " at " + n.target + ": " + n.failureSummary)))`)
}

// Inspect looks at the page as it stands, at both widths and in both schemes: it saves a screenshot of
// each, and fails the test if the page scrolls sideways or axe-core objects. It ends at Desktop and Light.
func (b *Browser) Inspect(name string) {
	b.t.Helper()
	for _, width := range []Width{Phone, Desktop} {
		b.Viewport(width)
		for _, scheme := range []Scheme{Dark, Light} {
			b.Scheme(scheme)
			view := fmt.Sprintf("%s-%d-%s", name, width, scheme)
			b.Screenshot(view)
			b.settle()
			if got := Eval[Width](b, `document.documentElement.scrollWidth`); got > width {
				b.t.Errorf("%s: the page is %d pixels wide", view, got)
			}
			// axe is slow, and these two views between them hold both layouts and both palettes.
			if (width == Phone) == (scheme == Dark) {
				for _, violation := range b.Violations() {
					b.t.Errorf("%s: %s", view, violation)
				}
			}
		}
	}
}
