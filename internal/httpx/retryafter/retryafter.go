// Package retryafter reads the header by which a server asks for a pause.
package retryafter

import (
	"net/http"
	"strconv"
	"time"
)

// longestRetryAfter keeps an absurd header from overflowing a Duration.
const longestRetryAfter = 365 * 24 * time.Hour

// Of reads how long a response asks its caller to wait: `retry-after-ms`, which model
// providers send, or else `Retry-After` as seconds or a date. It is zero when the response does not say.
func Of(h http.Header, now time.Time) time.Duration {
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
