// Package outbound is for requests to other servers. Post serves those that watch Dizgin: alert receivers and trace collectors.
// Such an address may be a secret, so no error quotes it, and no redirect carries a request elsewhere.
package outbound

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

const (
	// Timeout bounds one request, with its answer.
	Timeout    = 10 * time.Second
	mostAnswer = 64 << 10
)

// Refusal is an answer that was not 2xx.
type Refusal struct {
	Status     int
	RetryAfter time.Duration
}

func (r *Refusal) Error() string { return fmt.Sprintf("it answered with status %d", r.Status) }

// Post makes one attempt and gives the start of the answer.
func Post(ctx context.Context, address string, header http.Header, body []byte) (answer []byte, err error) {
	defer func() {
		if quoting, ok := errors.AsType[*url.Error](err); ok {
			err = quoting.Err
		}
	}()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	client := http.Client{Timeout: Timeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	// The status says whether it was accepted, however the body ends.
	answer, _ = io.ReadAll(io.LimitReader(response.Body, mostAnswer))
	if response.StatusCode/100 != 2 {
		return nil, &Refusal{response.StatusCode, RetryAfter(response.Header, time.Now())}
	}
	return answer, nil
}

// Lingering gives a context that ends that long after ctx does, so that a shutdown lets a request finish.
func Lingering(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	late, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return late, func() { stop(); cancel() }
}

// longestRetryAfter keeps an absurd header from overflowing a Duration.
const longestRetryAfter = 365 * 24 * time.Hour

// RetryAfter reads how long a response asks its caller to wait: `retry-after-ms`, which model
// providers send, or else `Retry-After` as seconds or a date. It is zero when the response does not say.
func RetryAfter(h http.Header, now time.Time) time.Duration {
	if wait := amount(h.Get("Retry-After-Ms"), time.Millisecond); wait > 0 {
		return wait
	}
	text := h.Get("Retry-After")
	if at, err := http.ParseTime(text); err == nil {
		return min(max(at.Sub(now), 0), longestRetryAfter)
	}
	return amount(text, time.Second)
}

func amount(text string, unit time.Duration) time.Duration {
	if n, err := strconv.ParseFloat(text, 64); err == nil && n > 0 {
		return time.Duration(min(n*float64(unit), float64(longestRetryAfter)))
	}
	return 0
}
