package server

import (
	"context"
	"time"

	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/cluster"
)

// join takes this process's place among those that share the database.
func (s *Server) join(ctx context.Context) (runs.Node, error) {
	if !s.DB.Shared() {
		return runs.NewSolo(), nil
	}
	node, err := cluster.Join(ctx, cluster.Options{DB: s.DB, Location: s.Config.Database, Log: s.Log, Lease: s.Lease, Idle: s.Idle})
	if err != nil {
		return nil, err
	}
	s.onClose(node.Leave)
	s.work(func(ctx context.Context) { node.Work(ctx, s.Runs) })
	s.every(time.Second, "count queued runs", func(ctx context.Context) error { return s.Runs.CountQueued(ctx) })
	return node, nil
}
