package db

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
)

// A database remembers where it is served. One that turns up elsewhere, or that says it is a copy, has been restored.

const copyMark = "a copy"

// markAsCopy marks a SQLite file and does not migrate it, so that it stays fit for the Dizgin that wrote it.
func markAsCopy(ctx context.Context, path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	file, err := sql.Open("sqlite", sqliteURI(path, ""))
	if err != nil {
		return err
	}
	_, err = file.ExecContext(ctx, `BEGIN; CREATE TABLE IF NOT EXISTS home (place TEXT NOT NULL);
		DELETE FROM home; INSERT INTO home (place) VALUES ('`+copyMark+`'); COMMIT`)
	return errors.Join(err, file.Close())
}

// MarkRestored makes the database count as a restored backup when it is next served.
// It is for copies that cannot know, such as a disk's snapshot.
func (d *DB) MarkRestored(ctx context.Context) error {
	return d.Write(ctx, func(tx *Tx) error { return setHome(ctx, tx, copyMark) })
}

// Adopt records where the database is now served. If it was last served elsewhere or is marked as a copy, it has been
// restored: the function restored then runs in the same transaction, on one node alone.
func (d *DB) Adopt(ctx context.Context, restored func(*Tx) error) error {
	var here string
	if err := d.QueryRow(ctx, d.dialect.place).Scan(&here); err != nil {
		return err
	}
	if home, err := readHome(ctx, d); err != nil || home == here {
		return err
	}
	return d.Exclusively(ctx, func() error {
		return d.Write(ctx, func(tx *Tx) error {
			home, err := readHome(ctx, tx)
			if err == nil && home != "" && home != here {
				err = restored(tx)
			}
			if err != nil {
				return err
			}
			return setHome(ctx, tx, here)
		})
	})
}

func readHome(ctx context.Context, q Querier) (home string, err error) {
	err = q.QueryRow(ctx, `SELECT place FROM home`).Scan(&home)
	return home, Optional(err)
}

func setHome(ctx context.Context, tx *Tx, place string) error {
	if _, err := tx.Exec(ctx, `DELETE FROM home`); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, `INSERT INTO home (place) VALUES ($1)`, place)
	return err
}
