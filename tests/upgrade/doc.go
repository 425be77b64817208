// Package upgrade opens databases that earlier releases stored. It has only tests.
//
// Each folder of testdata holds one, with simulated runs in every state, and what the API said of them.
// dumps has the same runs as that release stored them on PostgreSQL.
// programs has guarded runs that format 1 stored halfway, and the requests that their programs send next.
// A release that changes the format adds a folder, and never rewrites an older one:
//
//	go test ./tests/upgrade -run Record -record format-2
package upgrade
