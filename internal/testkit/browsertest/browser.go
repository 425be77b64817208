// Package browsertest drives Chromium for tests of the pages. Every helper waits for its condition and
// fails the test itself, and so does any console error, uncaught exception or policy violation.
package browsertest

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/testkit/testenv"
)

// patience is long because it only bounds a failure, and CI machines can be very slow.
const patience = 45 * time.Second

// Browser is one tab of a browser with its own empty profile.
type Browser struct {
	t        testing.TB
	ctx      context.Context
	expected []string
}

// New starts a browser at desktop size in the light scheme. It ends with the test.
func New(t testing.TB) *Browser {
	t.Helper()
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(testenv.Chromium(t)), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0)) // Chromium refuses to start sandboxed as root
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, stop := chromedp.NewContext(allocator)
	b := &Browser{t: t, ctx: ctx}

	messages := chromedp.Console(ctx)
	complaints := make(chan []string)
	go func() {
		var seen []string
		for m, err := range messages {
			if err == nil && (m.Type == "error" || m.Type == chromedp.ConsoleException) {
				seen = append(seen, m.Text+" "+m.URL)
			}
		}
		complaints <- seen
	}()
	t.Cleanup(func() {
		stop()
		stopAllocator()
		for _, complaint := range <-complaints {
			if !slices.ContainsFunc(b.expected, func(part string) bool { return strings.Contains(complaint, part) }) {
				t.Errorf("browser console: %s", complaint)
			}
		}
	})
	b.Viewport(Desktop)
	b.Scheme(Light)
	return b
}

// AllowErrors lets console errors that contain one of the parts pass, such as "status of 409".
func (b *Browser) AllowErrors(parts ...string) { b.expected = append(b.expected, parts...) }

func run[T any](b *Browser, what string, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	require.NoError(b.t, err, what)
	return result
}

// Go opens an address and waits for the page to load.
func (b *Browser) Go(url string) {
	b.t.Helper()
	run(b, "opening "+url, chromedp.Navigate(url))
}

// Eval returns the value of a JavaScript expression, awaited if it is a promise.
func Eval[T any](b *Browser, expression string) T {
	b.t.Helper()
	return run(b, "evaluating a script", chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// Wait returns once a JavaScript expression is truthy. It outlasts navigations.
func (b *Browser) Wait(expression string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	check := chromedp.Evaluate[bool](`document.readyState === "complete" && Boolean(` + expression + `)`)
	for ctx.Err() == nil {
		if holds, _ := chromedp.Run(ctx, check); holds { // an error is usually a page that is being replaced
			return
		}
		time.Sleep(25 * time.Millisecond)
	}
	b.t.Fatalf("never true: %s\n%s", expression, Eval[string](b, `location.href + "\n" + document.body.innerText.slice(0, 3000)`))
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // a string always encodes
	return quoted
}

// WaitText waits until the page shows text.
func (b *Browser) WaitText(text string) {
	b.t.Helper()
	b.Wait(fmt.Sprintf(`document.body.innerText.includes(%s)`, quote(text)))
}

// WaitFor waits until the first element that matches a CSS selector is visible.
func (b *Browser) WaitFor(selector string) {
	b.t.Helper()
	b.Wait(fmt.Sprintf(`document.querySelector(%s)?.checkVisibility()`, quote(selector)))
}

// WaitURL waits until the address ends with suffix.
func (b *Browser) WaitURL(suffix string) {
	b.t.Helper()
	b.Wait(fmt.Sprintf(`location.href.endsWith(%s)`, quote(suffix)))
}

// Text is what the first matching element shows.
func (b *Browser) Text(selector string) string {
	b.t.Helper()
	b.WaitFor(selector)
	return Eval[string](b, fmt.Sprintf(`document.querySelector(%s).innerText`, quote(selector)))
}

// Click clicks the first matching element with the mouse.
func (b *Browser) Click(selector string) {
	b.t.Helper()
	b.WaitFor(selector)
	run(b, "clicking "+selector, chromedp.Click(chromedp.CSS(selector)))
}

// Type replaces the text of a field, key by key, and leaves the focus in it.
func (b *Browser) Type(selector, text string) {
	b.t.Helper()
	b.WaitFor(selector)
	Eval[bool](b, fmt.Sprintf(`(field => (field.focus(), field.select(), true))(document.querySelector(%s))`, quote(selector)))
	b.Press(text)
}

// Upload chooses a file in a file field.
func (b *Browser) Upload(selector, path string) {
	b.t.Helper()
	run(b, "uploading "+path, chromedp.SetUploadFiles(chromedp.CSS(selector), []string{path}))
}

// Keys with names, for Press.
const (
	Enter  = kb.Enter
	Escape = kb.Escape
	Tab    = kb.Tab
	Left   = kb.ArrowLeft
	Right  = kb.ArrowRight
	Down   = kb.ArrowDown
)

// Press sends each character of keys to whatever has the focus.
func (b *Browser) Press(keys string) {
	b.t.Helper()
	for _, key := range keys {
		// chromedp sends a key's text as an event of its own, which a page cannot cancel. From a
		// keyboard it comes with the key going down.
		events := kb.Encode(key)
		if len(events) == 3 {
			events[0].Text, events[0].UnmodifiedText = events[1].Text, events[1].UnmodifiedText
			events = slices.Delete(events, 1, 2)
		}
		for _, event := range events {
			_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, *event)
			require.NoError(b.t, err, "pressing %q", key)
		}
	}
}

// PressCtrl is Press with Ctrl held.
func (b *Browser) PressCtrl(keys string) {
	b.t.Helper()
	run(b, "pressing keys", chromedp.KeyEvent(keys, chromedp.KeyModifiers(chromedp.ModifierCtrl)))
}
