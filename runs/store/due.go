package store

import (
	"context"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/runs/kernel"
)

// Due lists up to that many tasks whose wait is over, and as many for each lease that ended with calls open.
func (s *Store) Due(ctx context.Context, limit int) ([]string, error) {
	due, err := db.All(ctx, s.db, db.Value[string],
		`SELECT id FROM tasks WHERE available_at > 0 AND available_at <= $1 ORDER BY available_at LIMIT $2`, s.now().UnixMilli(), limit)
	if err != nil {
		return nil, err
	}
	owners, err := db.All(ctx, s.db, db.Value[string], `SELECT DISTINCT owner FROM tasks WHERE owner <> ''`)
	if err != nil {
		return nil, err
	}
	for _, owner := range owners {
		if !s.node.Gone(owner) {
			continue
		}
		orphans, err := db.All(ctx, s.db, db.Value[string], `SELECT id FROM tasks WHERE owner <> '' AND owner = $1 LIMIT $2`, owner, limit)
		if err != nil {
			return nil, err
		}
		due = append(due, orphans...)
	}
	return due, nil
}

// IsOver reports whether a task has ended.
func (s *Store) IsOver(ctx context.Context, task string) (bool, error) {
	var status kernel.Status
	err := s.db.QueryRow(ctx, `SELECT status FROM runs WHERE root_id = '' AND id = $1`, task).Scan(&status)
	return status.Over(), err
}
