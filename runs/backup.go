package runs

import (
	"context"
	"os"
	"path/filepath"

	"github.com/dizgin/dizgin/internal/audit"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/store"
)

// Backups hands out copies of the database.
type Backups struct {
	db       *db.DB
	location string
	store    *store.Store
}

// Take copies the whole database to a temporary SQLite file, audits that, and passes the file to deliver.
func (b *Backups) Take(ctx context.Context, who auth.Principal, deliver func(*os.File) error) error {
	if who.Role != auth.Admin || who.Tenant != "" {
		return problem.New(problem.Forbidden, "forbidden", "A backup holds everything of every tenant. Use an admin's key without a tenant.")
	}
	folder, err := os.MkdirTemp("", "dizgin-backup-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	path := filepath.Join(folder, "dizgin.db")
	if err := db.BackUp(ctx, b.location, path); err != nil {
		b.db.Notice(err)
		return err
	}
	if err := b.db.Write(ctx, func(tx *db.Tx) error {
		return audit.Record(ctx, tx, audit.Entry{At: b.store.Now(), By: who, Action: "database.backup"})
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
