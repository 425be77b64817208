package static_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/static"
)

func get(url, encoding string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(http.MethodGet, url, nil), httptest.NewRecorder()
	request.Header.Set("Accept-Encoding", encoding)
	static.Handler().ServeHTTP(response, request)
	return response
}

func TestOnlyTheCurrentDigestIsCached(t *testing.T) {
	require.Contains(t, get(static.URL("js/app.js"), "").Header().Get("Cache-Control"), "immutable")
	stale := get(static.Prefix+"0123456789ab/js/app.js", "")
	require.Equal(t, http.StatusOK, stale.Code)
	require.Equal(t, "no-store", stale.Header().Get("Cache-Control"))
	require.Equal(t, http.StatusNotFound, get(static.URL("static.go"), "").Code)
}

func TestCompressesForThoseWhoAsk(t *testing.T) {
	plain, packed := get(static.URL(static.Stylesheet), ""), get(static.URL(static.Stylesheet), "gzip, br")
	require.Contains(t, plain.Body.String(), ".shell")
	require.Equal(t, "gzip", packed.Header().Get("Content-Encoding"))
	require.Less(t, packed.Body.Len(), plain.Body.Len())
}
