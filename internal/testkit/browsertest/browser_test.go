package browsertest_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/testkit/browsertest"
)

// witness collects the failures that would have been reported.
type witness struct {
	testing.TB
	failures []string
}

func (w *witness) Errorf(format string, args ...any) {
	w.failures = append(w.failures, fmt.Sprintf(format, args...))
}

func TestConsoleErrorsAndPolicyViolationsFailTheTest(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Security-Policy", "style-src 'none'")
		fmt.Fprint(w, `<!DOCTYPE html><p style="color:red">Hello</p><script>console.error("foreseen"); missing()</script>`)
	}))
	t.Cleanup(server.Close)
	w := &witness{TB: t}
	t.Cleanup(func() { // runs after the browser's own, which reports
		if t.Skipped() {
			return
		}
		failures := strings.Join(w.failures, "\n")
		require.Contains(t, failures, "Content Security Policy")
		require.Contains(t, failures, "missing is not defined")
		require.NotContains(t, failures, "foreseen")
	})
	b := browsertest.New(w)
	b.AllowErrors("foreseen")
	b.Go(server.URL)
	b.WaitText("Hello")
}
