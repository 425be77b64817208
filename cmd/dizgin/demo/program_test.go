package demo_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/cmd/dizgin/demo"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestTheOutsideProgramsRefundWaitsThroughHoldsThatEnd(t *testing.T) {
	t.Parallel()
	world := httptest.NewServer(demo.World(0))
	t.Cleanup(world.Close)
	app := apptest.Start(t, apptest.Options{Config: string(demo.Config(world.URL)) + "gateway: {hold: 1ms}"})
	server, err := url.Parse(app.URL)
	require.NoError(t, err)
	var holdsEnded atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.Transport = &http.Transport{DisableKeepAlives: true}
	proxy.ModifyResponse = func(r *http.Response) error {
		for name := range r.Request.Header {
			assert.False(t, strings.HasPrefix(name, "X-Dizgin"), "the program sent %s", name)
		}
		if r.Header.Get("X-Dizgin-Waiting") != "" {
			holdsEnded.Add(1)
		}
		return nil
	}
	front := httptest.NewServer(proxy)
	t.Cleanup(front.Close)

	desk := demo.HelpDesk{URL: front.URL, Key: app.As(auth.Runner, "support").Key, Log: slog.New(slog.NewTextHandler(t.Output(), nil))}
	opening, err := desk.StartRefunds(t.Context())
	require.NoError(t, err)
	apptest.Eventually(t, "two holds have ended", func() bool { return holdsEnded.Load() >= 2 })

	list := func(path string) gjson.Result {
		return app.Do(http.MethodGet, "/api/v1"+path+"run="+opening.Run, nil).OK().JSON("items")
	}
	item := list("/reviews?").Get("0")
	require.Contains(t, item.Get("evidence.conversation").Raw, "I would like my money back.")
	require.Empty(t, list("/effects?").Array())
	app.Do(http.MethodPost, "/api/v1/reviews/"+item.Get("id").Str+"/approve", `{"version": 1}`).OK()

	apptest.Eventually(t, "the customer is answered", func() bool { return len(app.Events(opening.Run, kernel.ModelAnswered)) == 3 })
	require.JSONEq(t, `["succeeded"]`, list("/effects?").Get("#.status").Raw)
	require.Len(t, list("/reviews?status=all&").Array(), 1)
}
