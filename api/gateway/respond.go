package gateway

import (
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/dizgin/dizgin/internal/fault"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/kernel"
)

// The gateway's own response headers.
const (
	headerRun     = "X-Dizgin-Run-Id"
	headerReason  = "X-Dizgin-Reason"
	headerWaiting = "X-Dizgin-Waiting"
)

// refusal is an error of Dizgin's own, as the caller's SDK is to see it.
type refusal struct {
	status          int
	reason, message string
	retry           bool
	waiting         kernel.Wait
}

func (r *refusal) Error() string { return "Dizgin: " + r.reason + ": " + r.message }

// refuse makes every SDK raise at once, except for contention, which they retry.
func refuse(why *kernel.Why) *refusal {
	if why.On == kernel.OnBudget {
		return &refusal{status: http.StatusTooManyRequests, reason: why.Reason, message: why.Message, retry: true}
	}
	return &refusal{status: http.StatusForbidden, reason: why.Reason, message: why.Message, waiting: why.On}
}

func (x *exchange) refusalOf(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	if p, ok := errors.AsType[*problem.Problem](err); ok {
		r := &refusal{status: int(p.Kind), reason: p.Code, message: p.Message, retry: p.Kind == problem.Overloaded || p.Kind == problem.Unavailable}
		if p.Kind == problem.Invalid {
			r.status = http.StatusBadRequest
		}
		return r
	}
	if f, ok := errors.AsType[*fault.Fault](err); ok {
		r := &refusal{status: http.StatusBadGateway, reason: f.Code, message: f.Message, retry: f.Retryable}
		switch f.Code {
		case fault.PoolFull:
			r.status = http.StatusTooManyRequests
		case fault.Timeout:
			r.status = http.StatusGatewayTimeout
		case fault.Cut:
			r.status = http.StatusServiceUnavailable
		}
		return r
	}
	if x.r.Context().Err() == nil {
		x.log.Error("serve a gateway request", "error", err)
	}
	return &refusal{status: http.StatusInternalServerError, reason: "internal", message: "Something went wrong; the server's log has the cause.", retry: true}
}

func (x *exchange) fail(err error) {
	r, header := x.refusalOf(err), x.w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("X-Should-Retry", strconv.FormatBool(r.retry))
	header.Set(headerReason, r.reason)
	if r.waiting != "" {
		header.Set(headerWaiting, string(r.waiting))
	}
	if r.status == http.StatusTooManyRequests {
		header.Set("Retry-After", "1")
	}
	x.w.WriteHeader(r.status)
	_, _ = x.w.Write(x.format.ErrorBody(r.status, r.reason, r.Error())) // a caller that has left needs no answer
}

// respond hands on a provider's whole response.
func (x *exchange) respond(response *http.Response, body []byte) {
	body = x.runs.Providers.WithoutKey(x.provider, body)
	x.copyHeader(response)
	x.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	x.w.WriteHeader(response.StatusCode)
	_, _ = x.w.Write(body)
}

func (x *exchange) copyHeader(response *http.Response) {
	header := x.w.Header()
	for name, values := range response.Header {
		switch name {
		case "Connection", "Keep-Alive", "Transfer-Encoding", "Trailer", "Upgrade", "Proxy-Authenticate",
			"Content-Length", "Alt-Svc", "Strict-Transport-Security": // these describe the provider's connection, not ours
		default:
			if !strings.HasPrefix(name, "X-Dizgin-") {
				header[name] = values
			}
		}
	}
}
