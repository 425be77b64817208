package web_test

import (
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/testkit/browsertest"
	"github.com/dizgin/dizgin/tests/apptest"
)

// browserAs is Chromium, signed in by a one-time link and showing a path.
func browserAs(t *testing.T, app *apptest.App, who auth.Principal, path string) *browsertest.Browser {
	t.Helper()
	b := browsertest.New(t)
	b.Go(signInLink(t, app, who) + "&next=" + url.QueryEscape(path))
	b.WaitFor("#main")
	return b
}

func signInLink(t *testing.T, app *apptest.App, who auth.Principal) string {
	t.Helper()
	token, err := app.Access.NewLink(t.Context(), who)
	require.NoError(t, err)
	return app.URL + "/signin/link?token=" + token
}

// visitor is a browser without scripts: it keeps cookies and follows redirects within the server.
type visitor struct {
	t      *testing.T
	base   string
	client *http.Client
}

// answer is the page that a visitor ends on.
type answer struct {
	Status    int
	URL, HTML string
	Header    http.Header
}

// link is the page's first link that begins like that.
func (a answer) link(prefix string) string {
	return html.UnescapeString(regexp.MustCompile(`href="(` + regexp.QuoteMeta(html.EscapeString(prefix)) + `[^"]*)"`).FindStringSubmatch(a.HTML)[1])
}

// fields are the values of the page's form fields of one name.
func (a answer) fields(name string) (values []string) {
	for _, match := range regexp.MustCompile(`name="`+name+`" value="([^"]*)"`).FindAllStringSubmatch(a.HTML, -1) {
		values = append(values, html.UnescapeString(match[1]))
	}
	return values
}

func stranger(t *testing.T, app *apptest.App) visitor {
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	return visitor{t: t, base: app.URL, client: &http.Client{Jar: jar, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		require.Equal(t, via[0].URL.Host, next.URL.Host, "a redirect left the server")
		return nil
	}}}
}

func visitorAs(t *testing.T, app *apptest.App, role auth.Role, tenant string) visitor {
	t.Helper()
	v := stranger(t, app)
	require.Equal(t, "/runs", v.post("/signin", url.Values{"key": {app.As(role, tenant).Key}, "next": {"/runs"}}).URL)
	return v
}

func (v visitor) get(path string, headers ...string) answer {
	return v.send(http.MethodGet, path, "", headers...)
}

func (v visitor) post(path string, form url.Values, headers ...string) answer {
	return v.send(http.MethodPost, path, form.Encode(), append(headers, "Content-Type", "application/x-www-form-urlencoded")...)
}

func (v visitor) send(method, path, body string, headers ...string) answer {
	v.t.Helper()
	request, err := http.NewRequestWithContext(v.t.Context(), method, v.base+strings.TrimPrefix(path, v.base), strings.NewReader(body))
	require.NoError(v.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := v.client.Do(request)
	require.NoError(v.t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(v.t, err)
	return answer{Status: response.StatusCode, URL: response.Request.URL.RequestURI(), HTML: string(page), Header: response.Header}
}
