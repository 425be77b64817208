// Package wake is how loops wait, and how they are told that they have work.
package wake

import (
	"context"
	"time"
)

// Up signals on a channel with room for one. Signals that the loop has not taken merge into one.
func Up(loop chan<- struct{}) {
	select {
	case loop <- struct{}{}:
	default:
	}
}

// Sleep waits, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err() == nil
}
