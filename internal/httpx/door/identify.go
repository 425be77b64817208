package door

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/auth/access"
	"github.com/dizgin/dizgin/internal/problem"
)

// SessionCookie holds the token of a signed-in browser.
const SessionCookie = "dizgin_session"

// Identify says who sent a request: the holder of its Bearer key or else, unless another site sent it, of its session.
func (d *Door) Identify(r *http.Request) (auth.Principal, error) {
	key, token := Bearer(r), SessionToken(r)
	if key != "" || token == "" {
		return d.Key(r, key)
	}
	if err := d.checkOrigin(r); err != nil {
		return auth.Principal{}, err
	}
	return d.access.Session(r.Context(), token)
}

// Bearer is the key in a request's Authorization header, or "".
func Bearer(r *http.Request) string {
	if scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return key
	}
	return ""
}

// Key says who holds a key, from wherever in the request it came.
func (d *Door) Key(r *http.Request, key string) (auth.Principal, error) {
	who, err := d.access.Authenticate(r.Context(), key)
	if key != "" {
		err = d.Attempted(r, err)
	}
	return who, err
}

// Recheck gives a function that fails once a key which was let in has been revoked, for a request that waits.
func (d *Door) Recheck(r *http.Request, key string) func() error {
	return func() error {
		_, err := d.access.Authenticate(r.Context(), key)
		return err
	}
}

// Require is middleware that answers with a problem unless it can identify the caller, whom Who then gives.
func (d *Door) Require(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		who, err := d.Identify(r)
		if err != nil {
			d.Fail(w, r, err)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, who)))
	})
}

type callerKey struct{}

// Who is the caller that Require identified, or else the zero Principal, who may do nothing.
func Who(ctx context.Context) auth.Principal {
	who, _ := ctx.Value(callerKey{}).(auth.Principal)
	return who
}

func (d *Door) checkOrigin(r *http.Request) error {
	if d.origins.Check(r) != nil {
		return problem.New(problem.Forbidden, "cross_origin",
			"This request came from another site's page, so it was refused. If the server is behind a proxy, set public_url in dizgin.yaml.")
	}
	return nil
}

// SameOrigin refuses a request that another site's page sent, even a GET, which is how a websocket opens.
func (d *Door) SameOrigin(r *http.Request) error {
	unsafe := *r
	unsafe.Method = http.MethodPost
	return d.checkOrigin(&unsafe)
}

// SessionToken is the value of a request's session cookie, or "".
func SessionToken(r *http.Request) string {
	if cookie, err := r.Cookie(SessionCookie); err == nil {
		return cookie.Value
	}
	return ""
}

// SetSession signs a browser in.
func (d *Door) SetSession(w http.ResponseWriter, r *http.Request, session access.Session) {
	d.SetCookie(w, r, SessionCookie, session.Token, session.ExpiresAt)
}

// SetCookie sets a cookie that scripts cannot read and other sites' forms do not send. An empty value removes it.
func (d *Door) SetCookie(w http.ResponseWriter, r *http.Request, name, value string, expires time.Time) {
	cookie := &http.Cookie{Name: name, Value: value, Path: "/", Expires: expires, HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: d.Secure(r)}
	if value == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(w, cookie)
}
