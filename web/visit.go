package web

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/a-h/templ"
	"github.com/go-chi/chi/v5"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/web/ui"
)

// visit is one request for a page, and the means to answer it.
type visit struct {
	site   *site
	w      http.ResponseWriter
	r      *http.Request
	ctx    context.Context
	who    auth.Principal
	status int
}

// param is a {name} of the route's pattern.
func (v *visit) param(name string) string {
	value := chi.URLParam(v.r, name)
	// The router matches the escaped path only when there is one.
	if plain, err := url.PathUnescape(value); err == nil && v.r.URL.RawPath != "" {
		return plain
	}
	return value
}

// query is a parameter of the address, without the spaces that come along when a name is pasted.
func (v *visit) query(name string) string { return strings.TrimSpace(v.r.URL.Query().Get(name)) }

// paging is the page of a list that ui.Pager asked for.
func (v *visit) paging() listing.Paging { return listing.Paging{After: v.query("after")} }

// nextOf is the cursor for ui.Pager.
func nextOf[T any](page listing.Page[T]) string {
	if page.Next == nil {
		return ""
	}
	return *page.Next
}

// background reports whether a script asked, and not a person.
func (v *visit) background() bool { return v.r.Header.Get(ui.BackgroundHeader) != "" }

// page answers with body inside the shell. The caller gives the frame its Title, Section, Live and Scripts.
func (v *visit) page(frame ui.Frame, body templ.Component) (err error) {
	if frame.OpenReviews, err = v.site.openReviews.CountOpen(v.ctx, v.who); err != nil {
		return err
	}
	for _, s := range v.site.activeSwitches.Active(v.who) {
		frame.Switches = append(frame.Switches, ui.Switch{Scope: s.Describe(), Stops: s.Stops(), Reason: s.Reason, Expires: s.ExpiresAt})
	}
	if !v.who.Can(auth.ReadAudit) {
		frame.Hidden = append(frame.Hidden, ui.Audit)
	}
	if !v.who.Can(auth.StartRuns) {
		frame.Hidden = append(frame.Hidden, ui.Connect)
	}
	frame.Viewer = ui.Viewer{Name: v.who.Name, Role: string(v.who.Role), Tenant: v.who.Tenant}
	frame.Simulated, frame.Flash = v.site.Simulated, v.takeFlash()
	return v.render(framed(frame, body))
}

// render answers with HTML as it is. Nothing is sent unless all of it could be made.
func (v *visit) render(content templ.Component) error {
	var html bytes.Buffer
	if err := content.Render(v.ctx, &html); err != nil {
		return err
	}
	return v.send("text/html; charset=utf-8", html.Bytes())
}

func (v *visit) send(mediaType string, body []byte) error {
	v.w.Header().Set("Content-Type", mediaType)
	v.w.WriteHeader(v.status)
	_, _ = v.w.Write(body) // A browser that has gone cannot be told.
	return nil
}

// download answers with a file to save.
func (v *visit) download(name, mediaType string, body []byte) error {
	v.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	return v.send(mediaType, body)
}

// refused gives the message of an error that the sender of a form can put right, and gives the
// answer its status. For any other error it gives "": return that one.
func (v *visit) refused(err error) string {
	known, ok := errors.AsType[*problem.Problem](err)
	if !ok || known.Kind == problem.Forbidden || known.Kind == problem.Unauthorized {
		return ""
	}
	v.status = int(known.Kind)
	return known.Message
}

func (v *visit) fail(err error) {
	p := v.site.Door.Explain(v.ctx, v.r.Method+" "+chi.RouteContext(v.ctx).RoutePattern(), err)
	v.status = p.Status
	maps.Copy(v.w.Header(), p.GetHeaders())
	title := failureTitle(p.Status)
	if v.who.ID == "" || v.page(ui.Frame{Title: title}, failurePage(title, p.Detail)) != nil {
		_ = v.render(ui.ErrorPage(title, p.Detail)) // It fails only if the browser has gone.
	}
}

func failureTitle(status int) string {
	switch {
	case status == http.StatusNotFound:
		return "Not found"
	case status == http.StatusForbidden || status == http.StatusUnauthorized:
		return "Not allowed"
	case status >= http.StatusInternalServerError:
		return "The server could not do that"
	}
	return "That did not work"
}

const (
	flashCookie = "dizgin_flash"
	// longestFlash keeps the cookie within the 4 KB that browsers store.
	longestFlash = 500
)

// redirect ends a POST. The page that it leads to shows flash, if there is one, as a toast.
func (v *visit) redirect(to, flash string) error {
	if flash != "" {
		value := base64.RawURLEncoding.EncodeToString([]byte(clipText(flash, longestFlash)))
		v.site.Door.SetCookie(v.w, v.r, flashCookie, value, time.Now().Add(time.Minute))
	}
	http.Redirect(v.w, v.r, to, http.StatusSeeOther)
	return nil
}

func (v *visit) takeFlash() string {
	cookie, err := v.r.Cookie(flashCookie)
	if err != nil || v.background() {
		return ""
	}
	v.site.Door.SetCookie(v.w, v.r, flashCookie, "", time.Time{})
	text, err := base64.RawURLEncoding.DecodeString(cookie.Value)
	if err != nil {
		return "" // A damaged message is not worth an error page.
	}
	return string(text)
}
