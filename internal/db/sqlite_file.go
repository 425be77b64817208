package db

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// sqliteFile is a SQLite database that this process holds.
type sqliteFile struct {
	path string
	lock *flock.Flock
	// written tells runCheckpoints of a commit.
	written chan struct{}
}

// ErrInUse is returned by Open for a SQLite database that another process holds.
var ErrInUse = errors.New("another Dizgin process is using it: stop that one, reach it through DIZGIN_URL, " +
	"or use PostgreSQL to run several nodes")

// lockFile locks a database's name against other processes, whether or not the file exists.
func lockFile(path string) (*sqliteFile, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	path, err := realPath(path)
	if err != nil {
		return nil, err
	}
	lock := flock.New(path + ".lock")
	held, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !held {
		return nil, ErrInUse
	}
	return &sqliteFile{path: path, lock: lock, written: make(chan struct{}, 1)}, nil
}

// realPath is absolute and has no links in it. The file need not exist, but its folder must.
func realPath(path string) (string, error) {
	found, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		var folder string
		if folder, err = filepath.EvalSymlinks(filepath.Dir(path)); err != nil {
			return "", err
		}
		found = filepath.Join(folder, filepath.Base(path))
		if target, err := os.Readlink(found); err == nil && filepath.IsAbs(target) {
			return realPath(target)
		} else if err == nil {
			return realPath(filepath.Join(folder, target))
		}
	}
	if err != nil {
		return "", err
	}
	return filepath.Abs(found)
}

// partial is in the name of a database that is still being made, as a backup is. Only such a file may be empty.
const partial = ".partial-"

// checkOrCreate checks the file, or makes it if there is none.
func (f *sqliteFile) checkOrCreate(ctx context.Context) error {
	if info, err := os.Stat(f.path); err == nil && info.Size() == 0 && strings.Contains(filepath.Base(f.path), partial) {
		return nil
	}
	if err := CheckFile(ctx, f.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return f.create(ctx)
}

// create gives a new database its name only once it is whole, so that no crash leaves a file which looks damaged.
func (f *sqliteFile) create(ctx context.Context) error {
	draft := f.path + partial + "new"
	defer os.Remove(draft)
	// It is for its owner alone, and SQLite gives its other files the same mode.
	file, err := os.OpenFile(draft, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := writeSchema(ctx, draft); err != nil {
		return err
	}
	return renameDurably(file, f.path)
}

// renameDurably closes a draft that is whole, and durably gives it its name.
func renameDurably(draft *os.File, path string) error {
	if err := errors.Join(draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		_ = folder.Sync() // Windows cannot sync a folder.
		folder.Close()
	}
	return nil
}

// writeSchema turns the log on last, so that everything is in the file itself.
func writeSchema(ctx context.Context, path string) error {
	pool, err := sqlitePool(sqliteURI(path, "_pragma=journal_mode(MEMORY)&_pragma=synchronous(OFF)"), 1)
	if err != nil {
		return err
	}
	if err = sqliteDialect.migrate(ctx, pool); err == nil {
		_, err = pool.ExecContext(ctx, `PRAGMA journal_mode = WAL`)
	}
	return errors.Join(err, pool.Close())
}
