package door_test

import (
	"bytes"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth/access"
	"github.com/dizgin/dizgin/internal/httpx/door"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
)

const adminKey = "test-admin-key-0123456789"

type fixture struct {
	*door.Door
	session access.Session
	log     *bytes.Buffer
}

func open(t *testing.T) fixture {
	keys, err := access.New(dbtest.Open(t, dbtest.SQLite(t)), access.Options{Getenv: func(string) string { return adminKey }})
	require.NoError(t, err)
	t.Cleanup(keys.Close)
	f := fixture{log: &bytes.Buffer{}}
	f.session, err = keys.SignIn(t.Context(), adminKey)
	require.NoError(t, err)
	f.Door, err = door.New(door.Options{
		Access: keys, PublicURL: "https://dizgin.example", Log: slog.New(slog.NewTextHandler(f.log, nil)),
		TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")},
	})
	require.NoError(t, err)
	return f
}

// request is from that peer, with headers as names and values in turn. It is never sent.
func request(method, peer string, headers ...string) *http.Request {
	r := httptest.NewRequest(method, "http://node.internal/", nil)
	r.RemoteAddr = peer + ":1234"
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	return r
}

func serve(handler http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, r)
	return w
}

func nothing() http.Handler { return http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}) }

func TestOnlyTrustedProxiesAreBelieved(t *testing.T) {
	d := open(t)
	for _, c := range []struct{ peer, forwarded, client string }{
		{"192.0.2.1", "198.51.100.7", "192.0.2.1"},
		{"10.0.0.1", "198.51.100.7", "198.51.100.7"},
		{"10.0.0.1", "203.0.113.9, 198.51.100.7, 10.0.0.2", "198.51.100.7"},
		{"10.0.0.1", "unknown", "10.0.0.1"},
		{"[::ffff:10.0.0.1]", "2001:db8::1", "2001:db8::1"},
	} {
		require.Equal(t, c.client, d.Client(request("GET", c.peer, "X-Forwarded-For", c.forwarded)).String(), c)
	}
	for peer, secure := range map[string]bool{"10.0.0.1": true, "192.0.2.1": false} {
		w := httptest.NewRecorder()
		d.SetSession(w, request("POST", peer, "X-Forwarded-Proto", "https"), d.session)
		cookie := w.Result().Cookies()[0]
		require.Equal(t, secure, cookie.Secure)
		require.True(t, cookie.HttpOnly)
		require.Equal(t, http.SameSiteLaxMode, cookie.SameSite)
	}
}

func TestAnotherSiteCannotUseASession(t *testing.T) {
	d := open(t)
	for origin, status := range map[string]int{"http://node.internal": 200, "https://dizgin.example": 200, "https://other.example": 403, "null": 403} {
		headers := []string{"Cookie", door.SessionCookie + "=" + d.session.Token, "Origin", origin}
		require.Equal(t, status, serve(d.Require(nothing()), request("POST", "192.0.2.1", headers...)).Code, origin)
		require.Equal(t, status, serve(d.Pages(nothing()), request("POST", "192.0.2.1", headers...)).Code, origin)
		require.Equal(t, status == 200, d.SameOrigin(request("GET", "192.0.2.1", headers...)) == nil, origin)
	}
}

func TestWrongKeysAreLimitedAndRightOnesNever(t *testing.T) {
	d := open(t)
	try := func(peer, key string) int {
		return serve(d.Require(nothing()), request("GET", peer, "Authorization", "bearer "+key)).Code
	}
	for range door.MaxFailures {
		require.Equal(t, 401, try("192.0.2.1", "wrong"))
	}
	require.Equal(t, 429, try("192.0.2.1", "wrong"))
	require.Equal(t, 200, try("192.0.2.1", adminKey))
	require.Equal(t, 401, try("192.0.2.1", ""))
	require.Equal(t, 401, try("192.0.2.2", "wrong"))
	require.Equal(t, 1, strings.Count(d.log.String(), "192.0.2.1"))
}

func TestAnInternalCauseIsLoggedOnceAndNotShown(t *testing.T) {
	d := open(t)
	for cause, handler := range map[string]http.HandlerFunc{
		"a failed query": func(w http.ResponseWriter, r *http.Request) { d.Fail(w, r, errors.New("a failed query")) },
		"a bug":          func(http.ResponseWriter, *http.Request) { panic("a bug") },
	} {
		w := serve(d.Every(handler), request("GET", "192.0.2.1"))
		require.Equal(t, 500, w.Code)
		require.Contains(t, w.Body.String(), `"code":"internal"`)
		require.NotContains(t, w.Body.String(), cause)
		require.Equal(t, 1, strings.Count(d.log.String(), cause))
	}
}

func TestAConflictCarriesTheCurrentThing(t *testing.T) {
	w := httptest.NewRecorder()
	open(t).Fail(w, request("POST", "192.0.2.1"), &problem.Problem{Kind: problem.Conflict, Code: "stale", Message: "It changed.", Current: map[string]int{"version": 2}})
	require.JSONEq(t, `{"title": "Conflict", "status": 409, "code": "stale", "detail": "It changed.", "current": {"version": 2}}`, w.Body.String())
}
