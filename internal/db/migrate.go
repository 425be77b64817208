package db

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"testing/fstest"
	"time"

	"github.com/pressly/goose/v3"

	"github.com/dizgin/dizgin/migrations"
)

const versionTable = "dizgin_schema"

// migrator applies the embedded migrations through pool.
func (d *dialect) migrator(pool *sql.DB) (*goose.Provider, error) {
	names, err := fs.Glob(migrations.Files, "*.sql")
	if err != nil {
		return nil, err
	}
	translated := fstest.MapFS{}
	for _, name := range names {
		text, err := migrations.Files.ReadFile(name)
		if err != nil {
			return nil, err
		}
		translated[name] = &fstest.MapFile{Data: d.translate(text)}
	}
	return goose.NewProvider(d.goose, pool, translated,
		goose.WithTableName(versionTable), goose.WithDisableGlobalRegistry(true))
}

// migrate brings the schema up to date through pool.
func (d *dialect) migrate(ctx context.Context, pool *sql.DB) error {
	migrator, err := d.migrator(pool)
	if err == nil {
		_, err = migrator.Up(ctx)
	}
	return err
}

// needsMigration reports whether the database lacks migrations, and refuses one that has more than this
// build knows. It only reads.
func (d *DB) needsMigration(ctx context.Context) (bool, error) {
	migrator, err := d.dialect.migrator(d.reader)
	if err != nil {
		return false, err
	}
	var tables, version int64
	if err := d.QueryRow(ctx, d.dialect.hasTable, versionTable).Scan(&tables); err != nil || tables == 0 {
		return true, err
	}
	if err := d.QueryRow(ctx, `SELECT coalesce(max(version_id), 0) FROM `+versionTable).Scan(&version); err != nil {
		return false, err
	}
	sources := migrator.ListSources()
	known := sources[len(sources)-1].Version
	if version > known {
		return false, fmt.Errorf("it was written by a newer Dizgin (schema %d; this one knows up to %d) and has been left untouched: "+
			"upgrade Dizgin, or restore a backup from before the upgrade", version, known)
	}
	return version < known, nil
}

// awaitOlderNodes keeps the schema from changing under nodes that would go on by older rules.
// The lease of one that has died runs out; one that is renewed meanwhile belongs to a node at work.
func (d *DB) awaitOlderNodes(ctx context.Context) error {
	var tables int64
	if err := d.QueryRow(ctx, d.dialect.hasTable, "nodes").Scan(&tables); err != nil || tables == 0 {
		return err
	}
	for first := int64(0); ; time.Sleep(200 * time.Millisecond) {
		var latest int64
		err := d.QueryRow(ctx, `SELECT coalesce(max(expires_at), 0) FROM nodes WHERE expires_at > extract(epoch FROM clock_timestamp()) * 1000`).Scan(&latest)
		switch {
		case err != nil || latest == 0:
			return err
		case first == 0:
			first = latest
		case latest > first:
			return errors.New("an older Dizgin is still serving it, so it has been left untouched: stop every node, and then start the new version")
		}
	}
}
