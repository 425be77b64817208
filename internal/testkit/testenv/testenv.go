// Package testenv finds the optional programs that some tests need. A missing one skips the test
// and names what to install; with CI=true it fails the test, so that no suite goes unrun there.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// SkipLog is the variable that names a file to which each skip adds a line. make test prints it.
const SkipLog = "DIZGIN_TEST_SKIPS"

// Find returns the first candidate that is installed, or "". A candidate is a name on PATH or a
// glob of absolute paths, of which the last match wins.
func Find(candidates ...string) string {
	for _, candidate := range candidates {
		paths := []string{candidate}
		if filepath.IsAbs(candidate) {
			paths, _ = filepath.Glob(candidate)
		}
		for _, path := range slices.Backward(paths) {
			if found, err := exec.LookPath(path); err == nil {
				return found
			}
		}
	}
	return ""
}

// Program is Find for a test that cannot go on without the program called what.
func Program(t testing.TB, what string, candidates ...string) string {
	t.Helper()
	path := Find(candidates...)
	if path == "" {
		Missing(t, what)
	}
	return path
}

// Chromium returns the path of a browser that chromedp can drive.
func Chromium(t testing.TB) string {
	t.Helper()
	return Program(t, "Chromium", "chromium", "chromium-browser", "google-chrome",
		"/Applications/Google Chrome.app/Contents/MacOS/Google Chrome")
}

// Missing ends a test that needs something that is not installed.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is not installed, and CI must run every test", what)
	}
	if log, err := os.OpenFile(os.Getenv(SkipLog), os.O_APPEND|os.O_WRONLY, 0); err == nil {
		fmt.Fprintf(log, "Skipped the tests that need %s, which is not installed.\n", what)
		log.Close()
	}
	t.Skipf("%s is not installed", what)
}
