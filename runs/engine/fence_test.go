package engine

import (
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAWriteDoesNotLeaveIfTheLeaseEndsWhileItConnects(t *testing.T) {
	var arrived atomic.Int64
	tool := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrived.Add(1) }))
	send := func(lapses bool) error {
		var lapsed atomic.Bool
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{ConnectDone: func(string, string, error) { lapsed.Store(lapses) }})
		request, err := http.NewRequestWithContext(fenced(ctx, func() bool { return !lapsed.Load() }), http.MethodPost, tool.URL, strings.NewReader(`{}`))
		require.NoError(t, err)
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		if err == nil {
			response.Body.Close()
		}
		return err
	}
	require.NoError(t, send(false))
	require.Error(t, send(true))
	tool.Close()
	require.EqualValues(t, 1, arrived.Load())
}
