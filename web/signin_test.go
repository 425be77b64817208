package web_test

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/oauth2-proxy/mockoidc"
	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/httpx/door"
	"github.com/dizgin/dizgin/internal/testkit/browsertest"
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

func TestSingleSignOnLeadsBackOrSaysWhyNot(t *testing.T) {
	provider, err := mockoidc.Run()
	require.NoError(t, err)
	t.Cleanup(func() { _ = provider.Shutdown() })
	app := apptest.Start(t, apptest.Options{Env: map[string]string{"SSO_SECRET": provider.ClientSecret}, Config: fmt.Sprintf(
		"oidc: {issuer: %q, client_id: %q, client_secret_env: SSO_SECRET, scopes: [openid, email, groups], groups: [{group: sre, role: operator}]}", provider.Issuer(), provider.ClientID)})
	require.Contains(t, stranger(t, app).get("/signin/callback?error=access_denied").HTML, "did not sign you in")
	require.Equal(t, http.StatusUnauthorized, stranger(t, app).get("/signin/callback?state=s&code=c").Status)

	b := browsertest.New(t)
	b.AllowErrors("status of 403")
	b.Go(app.URL + "/runs?status=failed")
	provider.QueueUser(&mockoidc.MockUser{Subject: "u1", Email: "u1@example.com", Groups: []string{"sales"}})
	b.Click(`a[href^="/signin/sso"]`)
	require.Contains(t, b.Text("[role=alert]"), "group")
	b.Inspect("signin-sso")

	provider.QueueUser(&mockoidc.MockUser{Subject: "u2", Email: "u2@example.com", Groups: []string{"sre"}})
	b.Click(`a[href^="/signin/sso"]`)
	b.WaitURL("/runs?status=failed")
	require.Regexp(t, `u2@example.com\s+operator`, b.Text(".who"))
}
