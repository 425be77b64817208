package tools

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dizgin/dizgin/internal/fault"
	"github.com/dizgin/dizgin/internal/httpx/outbound"
)

// idleTimeout is below the shortest common keep-alive (Gunicorn's 2 s). A write sent just as the
// server closes an idle connection has an unknown outcome, which costs a person's time; a new
// connection costs a handshake.
const idleTimeout = 1500 * time.Millisecond

func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout:    10 * time.Second,
		ForceAttemptHTTP2:      true,
		DisableCompression:     true,
		MaxIdleConnsPerHost:    1024,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: 1 << 20,
	}
}

// trackConnection gives a flag that says whether a request can have left: until it has a connection, it has not.
func trackConnection(ctx context.Context) (context.Context, *atomic.Bool) {
	connected := new(atomic.Bool)
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}), connected
}

// interrupted classifies a call that got no complete answer.
func interrupted(ctx context.Context, err error, maybeSent bool) *fault.Fault {
	f := &fault.Fault{Retryable: true, Uncertain: maybeSent}
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		f.Code, f.Message = fault.Cut, "was cut off before it answered"
	case !maybeSent:
		f.Code, f.Message = fault.Unreachable, "could not be reached: "+err.Error()
	case ctx.Err() != nil:
		f.Code, f.Message = fault.Timeout, "did not answer in time"
	default:
		f.Code, f.Message = fault.Dropped, "dropped the connection: "+err.Error()
	}
	return f
}

// statusClosedEarly is what nginx and gRPC gateways say of a request that was given up while it ran.
const statusClosedEarly = 499

// refused classifies an answer that is not a 2xx. knowsKeys is set for a tool that keeps track of
// idempotency keys, whose 409 may mean that an earlier attempt is still at work.
func refused(resp *http.Response, detail string, knowsKeys bool) *fault.Fault {
	status := resp.StatusCode
	f := &fault.Fault{Code: fault.Rejected, RetryAfter: outbound.RetryAfter(resp.Header, time.Now())}
	switch {
	case status == http.StatusTooManyRequests || status == http.StatusTooEarly:
		f.Code, f.Retryable = fault.RateLimited, true
	case status == http.StatusRequestTimeout || status == http.StatusGatewayTimeout || status == statusClosedEarly:
		// 408 is meant for a request that never arrived whole, but is also sent when a handler runs too long.
		f.Code, f.Retryable, f.Uncertain = fault.Timeout, true, true
	case status == http.StatusConflict && (knowsKeys || f.RetryAfter > 0):
		f.Code, f.Retryable, f.Uncertain = fault.Unavailable, true, true
	case status == http.StatusNotImplemented || status == http.StatusHTTPVersionNotSupported:
	case status >= http.StatusInternalServerError || status == http.StatusFailedDependency:
		// 503 too: proxies send it when the upstream resets halfway. Only a 500 is the tool's own last word.
		f.Code, f.Retryable, f.Uncertain, f.Ended = fault.Unavailable, true, true, status == http.StatusInternalServerError
	case status < http.StatusBadRequest:
		// Forms redirect after they have acted; only 307 and 308 ask for the request to be made again.
		f.Uncertain = status != http.StatusTemporaryRedirect && status != http.StatusPermanentRedirect
		detail = "redirects are not followed, so put the final address in the tool's url"
	}
	f.Message = strings.TrimSpace(fmt.Sprintf("answered %d %s", status, http.StatusText(status)))
	if detail = strings.TrimSpace(detail); detail != "" {
		f.Message += ": " + detail
	}
	return f
}
