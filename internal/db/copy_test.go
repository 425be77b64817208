package db_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
)

var (
	insertSession = db.NewInsert("sessions", []string{
		"digest TEXT", "kind TEXT", "proof TEXT", "principal_id TEXT", "name TEXT", "role TEXT", "tenant TEXT", "expires_at BIGINT",
	}, "")
	insertEntry = db.NewInsert("audit_log", []string{
		"id TEXT", "at BIGINT", "actor_id TEXT", "actor_name TEXT", "actor_role TEXT", "tenant TEXT", "action TEXT", "subject TEXT",
		"reason TEXT", "policy BLOB", "value_before BLOB", "value_after BLOB",
	}, "")
)

// signIn adds a row to each of two tables for every id, in one transaction.
func signIn(ctx context.Context, d *db.DB, ids ...string) error {
	var sessions, entries [][]any
	for i, id := range ids {
		sessions = append(sessions, []any{id, "session", "", "k", "Çağrı", "admin", "", 1<<60 + i})
		entries = append(entries, []any{id, i, "k", "Çağrı", "admin", "", "a", "007", "", nil, []byte{}, []byte{0, 0xff, byte(i)}})
	}
	return d.Write(ctx, func(tx *db.Tx) error {
		if err := tx.Insert(ctx, insertSession, sessions); err != nil {
			return err
		}
		return tx.Insert(ctx, insertEntry, entries)
	})
}

// dump is every value of a SQLite database, with its type.
func dump(t *testing.T, d *db.DB) (lines []string) {
	t.Helper()
	tables, err := db.All(t.Context(), d, db.Value[string], `SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'dizgin_schema'`)
	require.NoError(t, err)
	for _, table := range tables {
		columns, err := db.All(t.Context(), d, db.Value[string], `SELECT 'quote("' || name || '")' FROM pragma_table_info($1)`, table)
		require.NoError(t, err)
		rows, err := db.All(t.Context(), d, db.Value[string], `SELECT `+strings.Join(columns, " || ")+` FROM `+table+` ORDER BY 1`)
		require.NoError(t, err)
		lines = append(append(lines, table), rows...)
	}
	return lines
}

func TestCopyToPostgresAndBackChangesNothing(t *testing.T) {
	ctx := t.Context()
	first, server, last := dbtest.Open(t, dbtest.SQLite(t)), dbtest.Open(t, dbtest.Postgres(t)), dbtest.Open(t, dbtest.SQLite(t))
	require.NoError(t, signIn(ctx, first, numbered("s", 4500)...))
	copied, err := db.Copy(ctx, first, server)
	require.NoError(t, err)
	require.GreaterOrEqual(t, copied, int64(9000))
	_, err = db.Copy(ctx, server, last)
	require.NoError(t, err)
	require.Equal(t, dump(t, first), dump(t, last))

	_, err = db.Copy(ctx, first, server)
	require.True(t, problem.Is(err, problem.Conflict), err)
}

func TestBackupUnderLoadRestoresToOneMoment(t *testing.T) {
	dbtest.Locations(t, func(t *testing.T, location string) {
		path := filepath.Join(t.TempDir(), "backup.db")
		require.Error(t, db.BackUp(t.Context(), location, path), "there is nothing to back up yet")
		require.NoFileExists(t, location)
		d := dbtest.Open(t, location)
		require.NoError(t, signIn(t.Context(), d, numbered("before", 3000)...))
		ctx, stop := context.WithCancel(t.Context())
		var load sync.WaitGroup
		load.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				_ = signIn(ctx, d, fmt.Sprint("during", n))
			}
		})
		err := db.BackUp(t.Context(), location, path)
		stop()
		load.Wait()
		require.NoError(t, err)
		files, err := os.ReadDir(filepath.Dir(path))
		require.NoError(t, err)
		require.Len(t, files, 1)
		require.True(t, problem.Is(db.BackUp(t.Context(), location, path), problem.Conflict))
		require.NoError(t, d.Close())
		require.NoError(t, db.BackUp(t.Context(), location, path+".at-rest"))

		restored := dbtest.Open(t, path)
		require.NoError(t, signIn(t.Context(), restored, "after"))
		var sessions, entries int
		err = restored.QueryRow(t.Context(), `SELECT (SELECT count(*) FROM sessions), (SELECT count(*) FROM audit_log)`).Scan(&sessions, &entries)
		require.NoError(t, err)
		require.Greater(t, sessions, 3000)
		require.Equal(t, sessions, entries)
	})
}

func TestABackupThatOutgrowsTheLogIsFoldedWhole(t *testing.T) {
	location, path := dbtest.Postgres(t), filepath.Join(t.TempDir(), "backup.db")
	const size = 20 << 20
	require.NoError(t, dbtest.Open(t, location).Write(t.Context(), func(tx *db.Tx) error {
		return tx.Insert(t.Context(), insertEntry, [][]any{{"large", 0, "", "", "", "", "", "", "", nil, nil, make([]byte, size)}})
	}))
	require.NoError(t, db.BackUp(t.Context(), location, path))
	file, err := os.Stat(path)
	require.NoError(t, err)
	require.Greater(t, file.Size(), int64(size))
}
