package server

import (
	"context"
	"time"

	"github.com/dizgin/dizgin/runs/cost"
)

// control starts what review items, kill switches and cost totals need in the background.
func (s *Server) control(context.Context) error {
	s.work(func(ctx context.Context) { s.Runs.Switches.Follow(ctx, s.Log) })
	s.every(time.Second, "expire review items", func(ctx context.Context) error { return s.Runs.Reviews.Expire(ctx, s.Now()) })
	s.every(cost.TrimEvery, "add up costs", s.Runs.Ledger.Trim)
	return nil
}
