package db

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"modernc.org/sqlite"
)

const (
	sqliteReaders  = 16
	readerSettings = "mode=ro&_pragma=busy_timeout(5000)&_pragma=cache_size(-512)" // any commit empties a reader's cache
	// fullfsync makes a sync reach the disk on macOS. Checkpoints are keepLog's.
	writerSettings = "_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)" +
		"&_pragma=foreign_keys(1)&_pragma=cache_size(-16384)&_pragma=temp_store(MEMORY)" +
		"&_pragma=wal_autocheckpoint(0)&_pragma=journal_size_limit(33554432)"
)

// sqliteFile is a SQLite database that this process holds.
type sqliteFile struct {
	path string
	lock *flock.Flock
	// written tells keepLog of a commit.
	written chan struct{}
}

func (d *DB) openSQLite(ctx context.Context, path string) (err error) {
	if scheme, _, isURL := strings.Cut(path, "://"); isURL {
		return fmt.Errorf("the database must be a file's path or a postgres:// URL, not %s://", scheme)
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("open the database %s: %w", path, err)
		}
	}()
	d.dialect = sqliteDialect
	if d.file, err = holdFile(path); err != nil {
		return err
	}
	// As durable as fsync, without the file's timestamps. Where there is no such call, fsync stays.
	_, _ = sqlite.Fdatasync(true)
	if d.reader, err = sqlitePool(sqliteURI(d.file.path, readerSettings), sqliteReaders); err != nil {
		return err
	}
	if d.writer, err = sqlitePool(sqliteURI(d.file.path, writerSettings), 1); err != nil {
		return err
	}
	migrator, err := d.dialect.migrator(d.writer)
	if err != nil {
		return err
	}
	var foreign bool
	err = d.QueryRow(ctx, `SELECT count(*) > 0 AND sum(name = $1) = 0 FROM sqlite_schema`, versionTable).Scan(&foreign)
	if err != nil {
		return err
	}
	if foreign {
		return errors.New("it holds another program's tables and has been left untouched: choose another path")
	}
	behind, err := d.behind(ctx, migrator)
	if err != nil {
		return err
	}
	if behind {
		if _, err := migrator.Up(ctx); err != nil {
			return err
		}
	}
	if d.checkpointer, err = sqlitePool(sqliteURI(d.file.path, writerSettings), 1); err != nil {
		return err
	}
	d.background.Go(d.keepLog)
	return d.writer.PingContext(ctx)
}

// holdFile creates the file if need be, for its owner alone, and locks it against other processes.
func holdFile(path string) (*sqliteFile, error) {
	// An existing file is never opened here: closing it would drop SQLite's own locks on it.
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return nil, err
		}
		created, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
		if err != nil {
			return nil, err
		}
		created.Close()
	}
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	if path, err = filepath.Abs(path); err != nil {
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

// ErrInUse is returned by Open for a SQLite database that another process holds.
var ErrInUse = errors.New("another Dizgin process is using it: stop that one, reach it through DIZGIN_URL, " +
	"or use PostgreSQL to run several nodes")

func sqliteURI(path, settings string) string {
	path = "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")
	return (&url.URL{Scheme: "file", Path: path, RawQuery: settings}).String()
}

func sqlitePool(uri string, size int) (*sql.DB, error) {
	connector, err := sqlite.NewConnector(uri)
	if err != nil {
		return nil, err
	}
	return sized(sql.OpenDB(sqliteConnector{connector}), size), nil
}

// sized keeps a pool's connections, and with them their prepared statements.
func sized(pool *sql.DB, size int) *sql.DB {
	pool.SetMaxOpenConns(size)
	pool.SetMaxIdleConns(size)
	return pool
}
