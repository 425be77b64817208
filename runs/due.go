package runs

import (
	"context"

	"github.com/rs/xid"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/runs/kernel"
)

// Due lists up to that many tasks whose wait is over, and as many for each lease that ended with calls open.
func (s *Service) Due(ctx context.Context, limit int) ([]string, error) {
	due, err := db.All(ctx, s.DB, db.Value[string],
		`SELECT id FROM tasks WHERE available_at > 0 AND available_at <= $1 ORDER BY available_at LIMIT $2`, s.Now().UnixMilli(), limit)
	if err != nil {
		return nil, err
	}
	owners, err := db.All(ctx, s.DB, db.Value[string], `SELECT DISTINCT owner FROM tasks WHERE owner <> ''`)
	if err != nil {
		return nil, err
	}
	for _, owner := range owners {
		if !s.Node.Gone(owner) {
			continue
		}
		orphans, err := db.All(ctx, s.DB, db.Value[string], `SELECT id FROM tasks WHERE owner <> '' AND owner = $1 LIMIT $2`, owner, limit)
		if err != nil {
			return nil, err
		}
		due = append(due, orphans...)
	}
	return due, nil
}

// IsOver reports whether a task has ended.
func (s *Service) IsOver(ctx context.Context, task string) (bool, error) {
	var status kernel.Status
	err := s.DB.QueryRow(ctx, `SELECT status FROM runs WHERE root_id = '' AND id = $1`, task).Scan(&status)
	return status.Over(), err
}

// Solo is the Node of a process that has its database to itself: any other lease is an earlier life of its own.
type Solo struct{ id string }

// NewSolo begins a life.
func NewSolo() Solo { return Solo{xid.New().String()} }

// ID implements Node.
func (s Solo) ID() string { return s.id }

// Holds implements Node.
func (s Solo) Holds(id string) bool { return id == s.id }

// Gone implements Node.
func (s Solo) Gone(id string) bool { return id != s.id }

// Crowded implements Node.
func (Solo) Crowded(int) bool { return false }

// Dispatch implements Node. There is nobody to fence off, and the engine hears of a wake-up as it commits.
func (Solo) Dispatch(context.Context, *db.Tx, []*Commit) error { return nil }
