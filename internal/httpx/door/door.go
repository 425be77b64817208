// Package door is the HTTP plumbing that the API, the gateway and the pages share: who is asking and
// from where, the session cookie, security headers, bounded bodies, and errors as RFC 9457 problems.
package door

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/dizgin/dizgin/internal/auth/access"
)

// Options configures a Door.
type Options struct {
	Access *access.Service
	// TrustedProxies are the peers whose X-Forwarded headers are believed.
	TrustedProxies []netip.Prefix
	// PublicURL is the address that people use. Its origin counts as the server's own, whatever Host a proxy sends.
	PublicURL string
	Log       *slog.Logger
}

// Door is the middleware that a node puts in front of its API, gateway and pages.
type Door struct {
	access   *access.Service
	proxies  []netip.Prefix
	log      *slog.Logger
	origins  *http.CrossOriginProtection
	failures *failures
}

// New returns a Door. It fails if PublicURL is not a valid origin.
func New(o Options) (*Door, error) {
	d := &Door{access: o.Access, proxies: o.TrustedProxies, log: o.Log, origins: http.NewCrossOriginProtection(), failures: newFailures()}
	public, err := url.Parse(o.PublicURL)
	if err == nil {
		err = d.origins.AddTrustedOrigin(public.Scheme + "://" + public.Host)
	}
	if err != nil {
		return nil, fmt.Errorf("read public_url: %w", err)
	}
	return d, nil
}

// Every is the outermost middleware. It bounds the time that a body may take, and makes a panic one request's failure.
func (d *Door) Every(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			cause := recover()
			if err, _ := cause.(error); errors.Is(err, http.ErrAbortHandler) {
				panic(cause)
			} else if cause != nil {
				d.Fail(w, r, fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
			}
		}()
		limitReadTime(w, r)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		next.ServeHTTP(w, r)
	})
}

// The Content-Security-Policy of pages, and of all other answers.
const (
	PagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; font-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	dataPolicy = "default-src 'none'; frame-ancestors 'none'; sandbox allow-downloads allow-same-origin"
)

// Pages is the middleware of everything that a browser renders, the sign-in page included.
// Its policy allows no inline script or style attribute, and it refuses a form that another site sent.
func (d *Door) Pages(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", PagePolicy)
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		if d.Secure(r) {
			h.Set("Strict-Transport-Security", "max-age=31536000")
		}
		if err := errors.Join(d.checkOrigin(r), checkURL(r.URL)); err != nil {
			d.Fail(w, r, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Data is the middleware of answers that a browser must never run or keep.
func (d *Door) Data(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", dataPolicy)
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// Secure reports whether the client reached the server, or a trusted proxy, over TLS.
func (d *Door) Secure(r *http.Request) bool {
	if r.TLS != nil {
		return true
	}
	scheme, _, _ := strings.Cut(r.Header.Get("X-Forwarded-Proto"), ",")
	return strings.EqualFold(strings.TrimSpace(scheme), "https") && d.trusts(peer(r))
}

// Client is the address nearest to the server that is not a trusted proxy's. Anything further out could be made up.
func (d *Door) Client(r *http.Request) netip.Addr {
	client := peer(r)
	for _, hop := range slices.Backward(strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")) {
		address, err := netip.ParseAddr(strings.TrimSpace(hop))
		if err != nil || !d.trusts(client) {
			break
		}
		client = address.Unmap()
	}
	return client
}

func peer(r *http.Request) netip.Addr {
	address, _ := netip.ParseAddrPort(r.RemoteAddr) // The server listens on TCP, so it wrote an address and a port.
	return address.Addr().Unmap()
}

func (d *Door) trusts(address netip.Addr) bool {
	return slices.ContainsFunc(d.proxies, func(p netip.Prefix) bool { return p.Contains(address) })
}
