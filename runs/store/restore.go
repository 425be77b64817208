package store

import (
	"context"

	"github.com/dizgin/dizgin/internal/audit"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/runs/kernel"
)

// NoteRestore is the first thing done with a database. If that is a restored backup, it marks the tasks that may have
// gone on after it was taken, so that none of their writes is sent unchecked. It reports how many of them are open.
func (s *Store) NoteRestore(ctx context.Context) (restored bool, open int, err error) {
	err = s.db.Adopt(ctx, func(tx *db.Tx) error {
		restored = true
		// A stopped or failed task can have been resumed, and more traffic reopens a guarded one.
		if _, err := tx.Exec(ctx, `
			INSERT INTO restored_tasks (id, at) SELECT id, CAST($1 AS BIGINT) FROM runs
			WHERE root_id = '' AND status <> 'cancelled' AND (status <> 'succeeded' OR kind = 'guarded')
			ON CONFLICT (id) DO UPDATE SET at = excluded.at`, s.now().UnixMilli()); err != nil {
			return err
		}
		if err := tx.QueryRow(ctx, `SELECT count(*) FROM runs WHERE root_id = '' AND `+StatusIn(kernel.Status.Open)).Scan(&open); err != nil {
			return err
		}
		return audit.Record(ctx, tx, audit.Entry{At: s.now(), By: auth.Dizgin(), Action: "database.restore", After: map[string]int{"open_runs": open}})
	})
	return restored, open, err
}
