package runs

import (
	"context"
	"os"
	"path/filepath"

	"github.com/dizgin/dizgin/internal/audit"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/problem"
)

// BackUp copies the whole database to a temporary SQLite file, audits that, and passes the file to deliver.
func (s *Service) BackUp(ctx context.Context, who auth.Principal, deliver func(*os.File) error) error {
	if who.Role != auth.Admin || who.Tenant != "" {
		return problem.New(problem.Forbidden, "forbidden", "A backup holds everything of every tenant. Use an admin's key without a tenant.")
	}
	folder, err := os.MkdirTemp("", "dizgin-backup-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	path := filepath.Join(folder, "dizgin.db")
	if err := db.BackUp(ctx, s.Config.Database, path); err != nil {
		s.DB.Notice(err)
		return err
	}
	if err := s.DB.Write(ctx, func(tx *db.Tx) error {
		return audit.Record(ctx, tx, audit.Entry{At: s.Now(), By: who, Action: "database.backup"})
	}); err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return deliver(file)
}

// NoteRestore is the first thing done with a database. If that is a restored backup, it marks the tasks that may have
// gone on after it was taken, so that none of their writes is sent unchecked. It reports how many of them are open.
func (s *Service) NoteRestore(ctx context.Context) (restored bool, open int, err error) {
	err = s.DB.Adopt(ctx, func(tx *db.Tx) error {
		restored = true
		// A stopped or failed task can have been resumed, and more traffic reopens a guarded one.
		if _, err := tx.Exec(ctx, `
			INSERT INTO restored_tasks (id, at) SELECT id, CAST($1 AS BIGINT) FROM runs
			WHERE root_id = '' AND status <> 'cancelled' AND (status <> 'succeeded' OR kind = 'guarded')
			ON CONFLICT (id) DO UPDATE SET at = excluded.at`, s.Now().UnixMilli()); err != nil {
			return err
		}
		if err := tx.QueryRow(ctx, `SELECT count(*) FROM runs WHERE root_id = '' AND status IN ('queued', 'running', 'waiting')`).Scan(&open); err != nil {
			return err
		}
		return audit.Record(ctx, tx, audit.Entry{At: s.Now(), By: auth.Dizgin(), Action: "database.restore", After: map[string]int{"open_runs": open}})
	})
	return restored, open, err
}
