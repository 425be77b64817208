// Package leaktest fails a package's tests if they leave a goroutine running.
package leaktest

import (
	"testing"

	"go.uber.org/goleak"
)

// Main is the TestMain of a package whose code or tests start goroutines.
// It looks once, after the last test, since parallel tests would see each other's.
func Main(m *testing.M) {
	goleak.VerifyTestMain(m)
}
