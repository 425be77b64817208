package outbound_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/httpx/outbound"
)

func TestRetryAfter(t *testing.T) {
	now := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]time.Duration{
		"": 0, "soon": 0, "-3": 0, "NaN": 0, "7": 7 * time.Second, "0.5": time.Second / 2, "1e300": 365 * 24 * time.Hour,
		"Sun, 01 Mar 2026 12:02:00 GMT": 2 * time.Minute, "Sun, 01 Mar 2026 11:00:00 GMT": 0,
	} {
		require.Equal(t, want, outbound.RetryAfter(http.Header{"Retry-After": {text}}, now), text)
	}
	require.Equal(t, 250*time.Millisecond, outbound.RetryAfter(http.Header{"Retry-After": {"1"}, "Retry-After-Ms": {"250"}}, now))
}
