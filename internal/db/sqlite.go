package db

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"
)

const (
	sqliteReaders  = 16
	readerSettings = "mode=ro&_pragma=busy_timeout(5000)&_pragma=cache_size(-512)" // any commit empties a reader's cache
	// fullfsync makes a sync reach the disk on macOS. Checkpoints are left to runCheckpoints.
	writerSettings = "_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)" +
		"&_pragma=foreign_keys(1)&_pragma=cache_size(-16384)&_pragma=temp_store(MEMORY)" +
		"&_pragma=wal_autocheckpoint(0)&_pragma=journal_size_limit(33554432)"
)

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
	if d.file, err = lockFile(path); err != nil {
		return err
	}
	// As durable as fsync, without the file's timestamps. Where there is no such call, fsync stays.
	_, _ = sqlite.Fdatasync(true)
	if err := d.file.checkOrCreate(ctx); err != nil {
		return err
	}
	opened, err := os.Stat(d.file.path)
	if err != nil {
		return err
	}
	if d.reader, err = d.filePool(readerSettings, sqliteReaders); err != nil {
		return err
	}
	if d.writer, err = d.filePool(writerSettings, 1); err != nil {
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
	behind, err := d.needsMigration(ctx)
	if err == nil && behind {
		err = d.dialect.migrate(ctx, d.writer)
	}
	if err != nil {
		return err
	}
	if d.checkpointer, err = d.filePool(writerSettings, 1); err != nil {
		return err
	}
	d.background.Go(d.runCheckpoints)
	d.background.Go(func() { d.watchFile(opened) })
	return d.writer.PingContext(ctx)
}

func sqliteURI(path, settings string) string {
	path = "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")
	return (&url.URL{Scheme: "file", Path: path, RawQuery: settings}).String()
}

func (d *DB) filePool(settings string, size int) (*sql.DB, error) {
	return watchedPool(sqliteURI(d.file.path, settings), size, d.Notice)
}

func sqlitePool(uri string, size int) (*sql.DB, error) { return watchedPool(uri, size, func(error) {}) }

// watchedPool tells notice of every error of its connections.
func watchedPool(uri string, size int, notice func(error)) (*sql.DB, error) {
	connector, err := sqlite.NewConnector(uri)
	if err != nil {
		return nil, err
	}
	return withPoolSize(sql.OpenDB(sqliteConnector{connector, notice}), size), nil
}

// withPoolSize keeps a pool's connections, and with them their prepared statements.
func withPoolSize(pool *sql.DB, size int) *sql.DB {
	pool.SetMaxOpenConns(size)
	pool.SetMaxIdleConns(size)
	return pool
}
