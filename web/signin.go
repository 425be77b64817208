package web

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/dizgin/dizgin/internal/auth/access"
	"github.com/dizgin/dizgin/internal/httpx/door"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/web/ui"
)

const (
	linkPath     = ui.SignInPath + "/link"
	ssoPath      = ui.SignInPath + "/sso"
	callbackPath = ui.SignInPath + "/callback"

	// ssoCookie holds a sign-in attempt while the browser is at the identity provider.
	ssoCookie = "dizgin_sso"
	ssoTime   = 10 * time.Minute
)

// signInPages let people in and out.
type signInPages struct {
	*site
	access *access.Service
}

func (s signInPages) routes() {
	s.router.Get(ui.SignInPath, s.anyone(s.showSignIn))
	s.router.Post(ui.SignInPath, s.anyone(withForm(s.signInByKey)))
	s.router.Get(linkPath, s.anyone(s.openLink))
	s.router.Post(linkPath, s.anyone(s.redeemLink))
	s.router.Get(ssoPath, s.anyone(s.beginSSO))
	s.router.Get(callbackPath, s.anyone(s.finishSSO))
	s.router.Post(ui.SignOutPath, s.anyone(s.signOut))
}

// signInURL is the sign-in page, which then leads to next.
func signInURL(next string) string {
	if next == "/" {
		return ui.SignInPath
	}
	return pathWith(ui.SignInPath, "next", next)
}

// returnTo is the page to come back to after signing in. A form's own address is no page, so it is the one that held the form.
func (v *visit) returnTo() string {
	if v.r.Method != http.MethodPost {
		return v.r.URL.RequestURI()
	}
	from, err := url.Parse(v.r.Referer())
	if err != nil {
		return "/"
	}
	return from.RequestURI()
}

func (s signInPages) showSignIn(v *visit) error {
	return v.render(signInPage(localPath(v.query("next")), s.access.HasSSO(), ""))
}

func (s signInPages) signInByKey(v *visit, form url.Values) error {
	session, err := s.access.SignIn(v.ctx, strings.TrimSpace(form.Get("key")))
	return s.finishSignIn(v, session, form.Get("next"), err)
}

// openLink uses a link up only when a person opens it. A preview or a prefetch gets a button, which does nothing until pressed.
func (s signInPages) openLink(v *visit) error {
	h := v.r.Header
	if v.r.Method == http.MethodGet && h.Get("Sec-Fetch-User") == "?1" && h.Get("Sec-Purpose") == "" {
		return s.redeemLink(v)
	}
	return v.render(linkPage(v.r.URL.RequestURI()))
}

func (s signInPages) redeemLink(v *visit) error {
	session, err := s.access.RedeemLink(v.ctx, v.query("token"))
	if problem.Is(err, problem.Unauthorized) {
		// The usual second use is by the browser that made the first.
		if _, err := s.access.Session(v.ctx, door.SessionToken(v.r)); err == nil {
			return v.redirect(localPath(v.query("next")), "")
		}
	}
	return s.finishSignIn(v, session, v.query("next"), err)
}

func (s signInPages) beginSSO(v *visit) error {
	next := localPath(v.query("next"))
	provider, attempt, err := s.access.BeginSSO(v.ctx, s.PublicURL+callbackPath)
	if err != nil {
		return s.finishSignIn(v, access.Session{}, next, err)
	}
	s.Door.SetCookie(v.w, v.r, ssoCookie, url.Values{"attempt": {attempt}, "next": {next}}.Encode(), time.Now().Add(ssoTime))
	return v.redirect(provider, "")
}

func (s signInPages) finishSSO(v *visit) error {
	var kept url.Values
	if cookie, err := v.r.Cookie(ssoCookie); err == nil {
		if kept, err = url.ParseQuery(cookie.Value); err != nil {
			kept = nil // A damaged attempt is refused below, like a missing one.
		}
	}
	s.Door.SetCookie(v.w, v.r, ssoCookie, "", time.Time{})
	if refusal := v.query("error"); refusal != "" {
		return s.finishSignIn(v, access.Session{}, kept.Get("next"),
			problem.New(problem.Unauthorized, "sso_refused", "The identity provider did not sign you in: %.40q.", refusal))
	}
	session, err := s.access.FinishSSO(v.ctx, s.PublicURL+callbackPath, kept.Get("attempt"), v.query("state"), v.query("code"))
	return s.finishSignIn(v, session, kept.Get("next"), err)
}

// finishSignIn ends an attempt to sign in, by any means.
func (s signInPages) finishSignIn(v *visit, session access.Session, next string, err error) error {
	err = s.Door.Attempted(v.r, err)
	if refusal, ok := errors.AsType[*problem.Problem](err); ok {
		v.status = int(refusal.Kind)
		return v.render(signInPage(localPath(next), s.access.HasSSO(), refusal.Message))
	}
	if err != nil {
		return err
	}
	s.Door.SetSession(v.w, v.r, session)
	return v.redirect(localPath(next), "")
}

func (s signInPages) signOut(v *visit) error {
	if err := s.access.SignOut(v.ctx, door.SessionToken(v.r)); err != nil {
		return err
	}
	s.Door.SetSession(v.w, v.r, access.Session{})
	return v.redirect(ui.SignInPath, "")
}
