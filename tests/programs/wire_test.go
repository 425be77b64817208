//go:build unix

package programs_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// capturesVariable names a folder in which to save each request that a program sends, with the gateway's verdict.
const capturesVariable = "DIZGIN_CAPTURES"

// wire stands between a program and the gateway, and watches what passes.
type wire struct {
	URL           string
	sent, refused atomic.Int64
	// failed counts the errors that are the provider's, and not the gateway's.
	failed atomic.Int64
}

func tap(t *testing.T, gateway string) *wire {
	target, err := url.Parse(gateway)
	require.NoError(t, err)
	w := &wire{}
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		number := w.sent.Add(1)
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // the program has left
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.ErrorLog = log.New(t.Output(), "", 0)
		proxy.ModifyResponse = func(answer *http.Response) error {
			if answer.Header.Get("X-Dizgin-Reason") != "" {
				w.refused.Add(1)
			} else if answer.StatusCode >= http.StatusBadRequest && r.Method == http.MethodPost {
				w.failed.Add(1)
			}
			capture(t, number, r, body, answer)
			return nil
		}
		proxy.ServeHTTP(out, r)
	}))
	t.Cleanup(server.Close)
	w.URL = server.URL
	return w
}

func capture(t *testing.T, number int64, r *http.Request, body []byte, answer *http.Response) {
	root := os.Getenv(capturesVariable)
	if root == "" {
		return
	}
	record := map[string]any{
		"request": r.Method + " " + r.URL.String(), "headers": r.Header, "body": string(body),
		"status": answer.StatusCode, "run": answer.Header.Get("X-Dizgin-Run-Id"), "reason": answer.Header.Get("X-Dizgin-Reason"),
	}
	if json.Valid(body) {
		record["body"] = json.RawMessage(body)
	}
	text, err := json.MarshalIndent(record, "", " ")
	assert.NoError(t, err)
	_, scenario, _ := strings.Cut(t.Name(), "/")
	folder := filepath.Join(root, scenario)
	assert.NoError(t, os.MkdirAll(folder, 0o750))
	assert.NoError(t, os.WriteFile(filepath.Join(folder, fmt.Sprintf("%02d.json", number)), text, 0o600))
}

// noNetwork gives the variables that send any request for another host to a proxy, which fails the test.
func noNetwork(t *testing.T) []string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the program tried to reach %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(proxy.Close)
	return []string{"HTTP_PROXY=" + proxy.URL, "HTTPS_PROXY=" + proxy.URL, "NO_PROXY=127.0.0.1,localhost"}
}
