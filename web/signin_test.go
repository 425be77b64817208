package web_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/door"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestSignInByKeyLeadsBackAndSignOutEndsTheSession(t *testing.T) {
	app := apptest.Start(t, apptest.Options{})
	v := stranger(t, app)
	require.Equal(t, "/signin?next=%2Fruns%3Fstatus%3Dfailed", v.get("/runs?status=failed").URL)
	require.Equal(t, http.StatusUnauthorized, v.post("/signin", url.Values{"key": {"wrong"}}).Status)

	page := v.post("/signin", url.Values{"key": {" " + apptest.AdminKey + "\n"}, "next": {"/runs?status=failed"}})
	require.Equal(t, "/runs?status=failed", page.URL)
	require.Equal(t, http.StatusOK, page.Status)
	require.Contains(t, page.Header.Get("Content-Security-Policy"), "script-src 'self'")

	require.Equal(t, http.StatusForbidden, v.post("/signout", nil, "Sec-Fetch-Site", "cross-site").Status)
	base, err := url.Parse(app.URL)
	require.NoError(t, err)
	cookies := v.client.Jar.Cookies(base)
	require.Equal(t, "/signin", v.post("/signout", nil).URL)
	v.client.Jar.SetCookies(base, cookies)
	require.Equal(t, "/signin?next=%2Fruns", v.get("/runs").URL)
}

func TestPagesTakeABearerKey(t *testing.T) {
	app := apptest.Start(t, apptest.Options{})
	require.Contains(t, string(app.As(auth.Viewer, "").Do(http.MethodGet, "/runs", nil).OK().Body), "viewer-key")
	require.Equal(t, http.StatusUnauthorized, stranger(t, app).get("/runs", "Authorization", "Bearer wrong").Status)
}

func TestNextStaysOnTheServer(t *testing.T) {
	app := apptest.Start(t, apptest.Options{})
	for _, next := range []string{"//other.invalid", `/\other.invalid`, "https://other.invalid/", "/\t/other.invalid", "javascript:1", `/a/../\other.invalid`} {
		require.Equal(t, "/", stranger(t, app).post("/signin", url.Values{"key": {apptest.AdminKey}, "next": {next}}).URL, next)
	}
}

func TestWrongKeysAreRateLimited(t *testing.T) {
	v := stranger(t, apptest.Start(t, apptest.Options{}))
	for range door.MaxFailures {
		require.Equal(t, http.StatusUnauthorized, v.post("/signin", url.Values{"key": {"wrong"}}).Status)
	}
	require.Equal(t, http.StatusTooManyRequests, v.post("/signin", url.Values{"key": {"wrong"}}).Status)
}

func TestALinkSurvivesPreviewsAndWorksOnce(t *testing.T) {
	app := apptest.Start(t, apptest.Options{})
	link := signInLink(t, app, apptest.Admin) + "&next=/runs"
	require.Contains(t, stranger(t, app).get(link).HTML, "signs you in once")
	require.Contains(t, stranger(t, app).get(link, "Sec-Fetch-User", "?1", "Sec-Purpose", "prefetch").HTML, "signs you in once")

	v := stranger(t, app)
	require.Equal(t, "/runs", v.post(link, nil).URL)
	require.Equal(t, "/runs", v.get(link, "Sec-Fetch-User", "?1").URL, "whoever used it is still signed in")
	require.Equal(t, http.StatusUnauthorized, stranger(t, app).post(link, nil).Status)
}
