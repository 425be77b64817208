package server

import (
	"context"
	"time"

	"github.com/dizgin/dizgin/runs/cluster"
	"github.com/dizgin/dizgin/runs/store"
)

// join takes this process's place among those that share the database.
func (s *Server) join(ctx context.Context) (store.Node, error) {
	if !s.DB.Shared() {
		return store.NewSingleNode(), nil
	}
	node, err := cluster.Join(ctx, cluster.Options{DB: s.DB, Location: s.Config.Database, Log: s.Log, Lease: s.Lease, Idle: s.Idle})
	if err != nil {
		return nil, err
	}
	s.onClose(node.Leave)
	s.work(func(ctx context.Context) { node.Work(ctx, s.Runs.Store) })
	s.every(time.Second, "count queued runs", func(ctx context.Context) error { return s.Runs.Store.CountQueued(ctx) })
	return node, nil
}
