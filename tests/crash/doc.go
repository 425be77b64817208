// Package crash kills the built binary at the worst moments. It has only tests.
package crash
