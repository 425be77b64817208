package ui_test

import (
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/a-h/templ"
	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/httpx/door"
	"github.com/dizgin/dizgin/internal/testkit/browsertest"
	"github.com/dizgin/dizgin/static"
	"github.com/dizgin/dizgin/web/ui"
	"github.com/dizgin/dizgin/web/ui/internal/gallery"
)

// site serves the gallery under the real policy, with a stream that the test speaks through.
type site struct {
	url                       string
	reversed, down, signedOut atomic.Bool
	sockets                   chan *websocket.Conn
	streamQuery, posted       atomic.Value
}

func newSite(t *testing.T) *site {
	s := &site{sockets: make(chan *websocket.Conn, 64)}
	mux := http.NewServeMux()
	mux.Handle(static.Prefix, static.Handler())
	mux.Handle("/{$}", templ.Handler(gallery.Overview()))
	mux.Handle(ui.SignInPath, templ.Handler(ui.ErrorPage("Signed out", "Your session has ended.")))
	mux.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "<p>Asked for %s</p>", html.EscapeString(r.URL.RawQuery))
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if s.signedOut.Load() {
			http.Redirect(w, r, ui.SignInPath, http.StatusSeeOther)
			return
		}
		if r.Method == http.MethodPost {
			s.posted.Store(r.FormValue("action") + ": " + r.FormValue("reason"))
		}
		runs := gallery.Runs()
		if s.reversed.Load() {
			slices.Reverse(runs)
		}
		templ.Handler(gallery.List(r.URL, runs, ui.Live{Run: "r1", After: 7})).ServeHTTP(w, r)
	})
	mux.HandleFunc("/api/v1/stream", func(w http.ResponseWriter, r *http.Request) {
		if s.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if socket, err := new(websocket.Upgrader).Upgrade(w, r, nil); err == nil {
			s.streamQuery.Store(r.URL.RawQuery)
			s.sockets <- socket
		}
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", door.PagePolicy)
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func TestGalleryIsAccessibleAtEverySizeAndScheme(t *testing.T) {
	t.Parallel()
	s, b := newSite(t), browsertest.New(t)
	b.Go(s.url + "/runs")
	b.WaitText(gallery.Markup)
	b.WaitText("3m ago")
	require.NotRegexp(t, "dagre|uPlot", browsertest.Eval[string](b, `performance.getEntriesByType("resource").map(r => r.name).join()`))
	b.Inspect("runs")

	b.Go(s.url)
	b.WaitFor(".graph svg")
	b.Inspect("overview")
	b.Press("x")
	b.WaitText("Asked for workflow=research")
	b.Screenshot("dialog")
	require.Empty(t, b.Violations())

	b.Go(s.url + ui.SignInPath)
	b.Screenshot("bare")
	require.Empty(t, b.Violations())
	browsertest.Eval[any](b, `document.querySelector("img").removeAttribute("alt") ?? true`)
	require.NotEmpty(t, b.Violations(), "the check can fail")
}

func TestKeysFiguresAndForms(t *testing.T) {
	t.Parallel()
	s, b := newSite(t), browsertest.New(t)
	const picture = `document.querySelector(".graph svg").outerHTML`
	b.Go(s.url)
	b.WaitFor(".graph svg")
	first := browsertest.Eval[string](b, picture)
	require.Contains(t, first, html.EscapeString(gallery.Markup))
	require.Contains(t, first, "handoff ×4")
	b.Click("[data-copy]")
	b.WaitFor(".toast")
	b.Click("#bars .u-over")
	b.WaitURL("/runs?from=chart")

	b.Press("jjjk" + browsertest.Enter)
	b.WaitURL("/runs/r2")
	b.Press("/go" + browsertest.Enter) // typed into the search field, not taken as "go to the overview"
	b.WaitURL("/runs/r2?q=go")
	b.Press("?")
	require.Contains(t, b.Text("#key-help"), "Next page")
	b.Screenshot("keys")
	b.Press(browsertest.Escape + "gt")
	b.Wait(`document.documentElement.dataset.theme === "dark"`)
	b.Press("go")
	b.WaitFor(".graph svg")
	require.Equal(t, "dark", browsertest.Eval[string](b, `document.documentElement.dataset.theme`))
	require.Equal(t, first, browsertest.Eval[string](b, picture))

	b.Press("gx")
	require.False(t, browsertest.Eval[bool](b, `document.querySelector("#kill").open`), "a mistyped sequence does nothing")
	b.Press("x2")
	b.Type("#field-reason", "1 bad prompt")
	b.WaitText("reason=1+bad+prompt")
	b.PressCtrl(browsertest.Enter)
	b.WaitURL("/runs")
	require.Equal(t, "stop: 1 bad prompt", s.posted.Load())
}

func TestLiveRegionsKeepTheReadersPlace(t *testing.T) {
	t.Parallel()
	s, b := newSite(t), browsertest.New(t)
	b.AllowErrors("WebSocket")
	b.Go(s.url + "/runs")
	b.WaitText("Live")
	socket := <-s.sockets
	require.Equal(t, "run=r1&after=7", s.streamQuery.Load())
	b.Click(".disclosure > summary")
	b.WaitText("Asked for part=payload")
	b.Type("#field-q", "half a thou")
	b.Press(browsertest.Tab)
	browsertest.Eval[bool](b, `document.querySelector("#r2 a").focus() ?? true`)

	s.reversed.Store(true)
	require.NoError(t, socket.WriteJSON(map[string]int{"seq": 8}))
	b.Wait(`document.querySelector("tbody tr").id === "r8"`)
	require.Equal(t, "r2", browsertest.Eval[string](b, `document.activeElement.closest("tr")?.id ?? ""`))
	require.Equal(t, "half a thou", browsertest.Eval[string](b, `document.querySelector("#field-q").value`))
	require.Equal(t, "Asked for part=payload", b.Text("#payload"))

	s.down.Store(true)
	require.NoError(t, socket.Close())
	b.WaitText("may be out of date")
	s.down.Store(false)
	b.WaitText("Live")
	socket = <-s.sockets
	require.Equal(t, "run=r1&after=8", s.streamQuery.Load())

	const setHidden = `(Object.defineProperty(document, "hidden", {value: %t, configurable: true}), document.dispatchEvent(new Event("visibilitychange")))`
	browsertest.Eval[bool](b, fmt.Sprintf(setHidden, true))
	require.NoError(t, socket.SetReadDeadline(time.Now().Add(time.Minute)))
	_, _, err := socket.ReadMessage()
	require.ErrorAs(t, err, new(*websocket.CloseError), "a hidden tab hangs up")

	// Shown again as a polling region, it catches up at once and then on its interval.
	s.reversed.Store(false)
	browsertest.Eval[bool](b, `document.querySelector("#list").dataset.live = "0.2s", `+fmt.Sprintf(setHidden, false))
	b.Wait(`document.querySelector("tbody tr").id === "r1"`)
	s.signedOut.Store(true)
	b.WaitURL("/signin?next=%2Fruns")
}
