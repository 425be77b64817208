package engine

import (
	"context"
	"net"
	"net/http/httptrace"
	"sync/atomic"
)

// fenced makes an HTTP request hang up instead of leaving, if the lease no longer holds once it has its connection.
// Connecting can take longer than a lease, and a process can be frozen meanwhile. By then another node may
// have been told that the write never happened, and have sent it again.
func fenced(ctx context.Context, holds func() bool) context.Context {
	var conn atomic.Pointer[net.Conn]
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(got httptrace.GotConnInfo) { conn.Store(&got.Conn) },
		// This is the last hook before the request is flushed.
		WroteHeaders: func() {
			if c := conn.Load(); c != nil && !holds() {
				(*c).Close()
			}
		},
	})
}
