// Package docs checks the manual against the built binary. It has only tests.
package docs
