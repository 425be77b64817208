// Package simulation drives the real kernel and store through seeded schedules of faults. It has only tests.
//
//	go test ./tests/simulation -schedules 10000
//	go test ./tests/simulation -seed 4711 -schedules 1 -v
package simulation
