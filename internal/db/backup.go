package db

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dizgin/dizgin/internal/problem"
)

// BackUp writes one consistent moment of the database at location to a new SQLite file. It only
// reads, so a server may be using the database meanwhile. To restore, open the file as the
// database, or Move it into PostgreSQL. The file knows that it is a backup: see Adopt.
func BackUp(ctx context.Context, location, path string) error {
	if _, err := os.Lstat(path); err == nil {
		return problem.New(problem.Conflict, "file_exists", "%s exists, and a backup never replaces a file. Choose another name.", path)
	}
	d, err := openToRead(ctx, location)
	if err != nil {
		return fmt.Errorf("back up: %w", err)
	}
	defer d.Close()
	// A backup gets its name only once it is whole.
	draft, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+partial)
	if err != nil {
		return fmt.Errorf("back up to %s: %w", path, err)
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	if err = d.backUpInto(ctx, draft.Name()); err == nil {
		err = markAsCopy(ctx, draft.Name())
	}
	if err != nil {
		return fmt.Errorf("back up to %s: %w", path, err)
	}
	return renameDurably(draft, path)
}

// Move copies a SQLite database into an empty one at target, and returns the number of rows. The file is not migrated.
// It is marked as a copy, so that serving it again by mistake repeats no write.
func Move(ctx context.Context, path, target string) (rows int64, err error) {
	held, err := lockFile(path)
	if err != nil {
		return 0, err
	}
	defer held.lock.Close()
	if err := CheckFile(ctx, path); err != nil {
		return 0, fmt.Errorf("read the database %s: %w", path, err)
	}
	folder, err := os.MkdirTemp("", "dizgin-move-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(folder)
	source, err := openToRead(ctx, path)
	if err != nil {
		return 0, err
	}
	current := filepath.Join(folder, "dizgin.db")
	if err := errors.Join(source.backUpInto(ctx, current), source.Close()); err != nil {
		return 0, fmt.Errorf("read %s: %w", path, err)
	}
	from, err := Open(ctx, current)
	if err != nil {
		return 0, fmt.Errorf("read a copy of %s: %w", path, err)
	}
	defer from.Close()
	to, err := Open(ctx, target)
	if err != nil {
		return 0, err
	}
	defer to.Close()
	if rows, err = Copy(ctx, from, to); err != nil {
		return 0, err
	}
	if home, err := readHome(ctx, from); err != nil || home == copyMark {
		return rows, err
	}
	return rows, markAsCopy(ctx, path)
}

func (d *DB) backUpInto(ctx context.Context, path string) error {
	if !d.Shared() {
		path, err := filepath.Abs(path)
		if err == nil {
			_, err = d.reader.ExecContext(ctx, `VACUUM INTO $1`, path)
		}
		return err
	}
	defer os.Remove(path + ".lock")
	file, err := Open(ctx, path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := Copy(ctx, d, file); err != nil {
		return err
	}
	// Close would copy the log into the file too, but would not say if the disk were full.
	return file.finalCheckpoint(ctx)
}

// openToRead neither locks, creates nor migrates the database.
func openToRead(ctx context.Context, location string) (_ *DB, err error) {
	d := newDB()
	defer func() {
		if err != nil {
			d.Close()
		}
	}()
	if IsPostgres(location) {
		if err := d.connectPostgres(location); err != nil {
			return nil, err
		}
		// Its tables are copied as this build knows them, so they must be exactly those.
		behind, err := d.needsMigration(ctx)
		if err == nil && behind {
			err = errors.New("the database is empty or was written by an older Dizgin: use that version, or pg_dump")
		}
		return d, err
	}
	if location, err = filepath.Abs(location); err != nil {
		return nil, err
	}
	if _, err := os.Stat(location); err != nil {
		return nil, err
	}
	d.reader, err = sqlitePool(sqliteURI(location, readerSettings), 1)
	return d, err
}
