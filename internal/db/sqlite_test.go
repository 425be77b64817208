package db_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
)

func openThings(t testing.TB, location string) *db.DB {
	t.Helper()
	d := dbtest.Open(t, location)
	createThings(t, d)
	return d
}

func TestOneProcessHoldsAFileThatOnlyItsOwnerReads(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new folder", "100% #1 é.db")
	d := openThings(t, path)
	_, err := db.Open(t.Context(), path)
	require.ErrorIs(t, err, db.ErrInUse)
	if runtime.GOOS != "windows" {
		for _, suffix := range []string{"", "-wal", "-shm"} {
			info, err := os.Stat(path + suffix)
			require.NoError(t, err)
			require.Equal(t, os.FileMode(0o600), info.Mode())
		}
		alias := filepath.Join(t.TempDir(), "alias.db")
		require.NoError(t, os.Symlink(path, alias))
		_, err = db.Open(t.Context(), alias)
		require.ErrorIs(t, err, db.ErrInUse)
	}
	require.NoError(t, d.Write(t.Context(), func(tx *db.Tx) error {
		var settings string
		err := tx.QueryRow(t.Context(), `SELECT journal_mode || ' ' || synchronous FROM pragma_journal_mode, pragma_synchronous`).Scan(&settings)
		require.Equal(t, "wal 2", settings) // 2 is FULL
		return err
	}))
	require.NoError(t, d.Close())
	require.NoFileExists(t, path+"-wal")
	require.Empty(t, things(t, dbtest.Open(t, path)))
}

func TestSomethingElsesFileIsLeftUntouched(t *testing.T) {
	text, foreign := dbtest.SQLite(t), dbtest.SQLite(t)
	require.NoError(t, os.WriteFile(text, []byte("listen: 127.0.0.1:7420\n"), 0o600))
	other, err := sql.Open("sqlite", foreign)
	require.NoError(t, err)
	_, err = other.Exec(`CREATE TABLE recipes (name)`)
	require.NoError(t, err)
	require.NoError(t, other.Close())
	for path, want := range map[string]string{text: "not a database", foreign: "another program's tables"} {
		before, _ := os.ReadFile(path)
		_, err := db.Open(t.Context(), path)
		require.ErrorContains(t, err, want)
		after, _ := os.ReadFile(path)
		require.Equal(t, before, after)
	}
}

func TestStatementsAreParsedOnceAndKeptWithinABound(t *testing.T) {
	ctx, d := t.Context(), openThings(t, dbtest.SQLite(t))
	parsed := 0
	work := func(n int) int {
		parsed = 0
		require.NoError(t, d.Write(ctx, func(tx *db.Tx) error {
			id := fmt.Sprint(n)
			require.NoError(t, tx.Insert(ctx, insertThing, [][]any{{id, 1, true, nil}}))
			_, err := tx.Update(ctx, updateThing, [][]any{{id, 1, 2, "x"}})
			require.NoError(t, err)
			_, err = db.All(ctx, tx, db.Value[string], `SELECT id FROM things WHERE id >= $1 ORDER BY id LIMIT $2`, id, n)
			return err
		}))
		return parsed
	}
	require.NoError(t, d.Write(ctx, func(tx *db.Tx) error { return tx.OnParse(func() { parsed++ }) }))
	require.Positive(t, work(1))
	require.Zero(t, work(2))
	require.NoError(t, d.Write(ctx, func(tx *db.Tx) error {
		for n := range db.KeptStatements {
			require.NoError(t, tx.QueryRow(ctx, fmt.Sprint("SELECT ", n)).Scan(new(int)))
		}
		return nil
	}))
	require.Positive(t, work(3))
}

func TestLogStaysBoundedWhileReadersOverlap(t *testing.T) {
	path := dbtest.SQLite(t)
	d := openThings(t, path)
	addThings(t, d, []any{"a", 0, true, nil})
	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	readers.Go(func() {
		// The next read starts before the last one ends, so there is never a moment without a reader.
		var last *sql.Rows
		for ctx.Err() == nil {
			rows, err := d.Query(ctx, `SELECT id FROM things`) //nolint:rowserrcheck // only its snapshot matters
			if last != nil {
				last.Close()
			}
			if err != nil {
				return
			}
			last = rows
			time.Sleep(2 * time.Millisecond)
		}
	})
	defer readers.Wait()
	defer stop()
	const written, each = 5 * db.LogLimit, 1 << 20
	var largest int64
	for n := range written / each {
		exec(t, d, `UPDATE things SET body = $1`, make([]byte, each+n))
		log, err := os.Stat(path + "-wal")
		require.NoError(t, err)
		largest = max(largest, log.Size())
	}
	require.Less(t, largest, int64(3*db.LogLimit))
}

func TestAFullDiskIsWaitedOut(t *testing.T) {
	d := openThings(t, dbtest.SQLite(t))
	b := db.NewBatcher(d, insertIDs)
	defer b.Close()
	exec(t, d, `PRAGMA max_page_count = 1`) // no more pages than it has
	err := d.Write(t.Context(), func(tx *db.Tx) error { return insertIDs(t.Context(), tx, numbered("lost", 100)) })
	require.True(t, problem.Is(err, problem.Unavailable), err)

	ids := numbered("kept", 100)
	results := make(chan error, len(ids))
	for _, id := range ids {
		go func() { results <- b.Commit(id) }()
	}
	eventually(t, func() bool { return !d.Healthy() })
	require.Less(t, len(results), len(ids))
	exec(t, d, `PRAGMA max_page_count = 1000000`)
	for range ids {
		require.NoError(t, <-results)
	}
	require.Len(t, things(t, d), len(ids))
	eventually(t, d.Healthy)
}

func TestCloseEndsTheWaitForAnOutage(t *testing.T) {
	d := openThings(t, dbtest.SQLite(t))
	b := db.NewBatcher(d, func(ctx context.Context, tx *db.Tx, _ []int) error { return insertIDs(ctx, tx, numbered("a", 100)) })
	exec(t, d, `PRAGMA max_page_count = 1`)
	result := make(chan error)
	go func() { result <- b.Commit(0) }()
	eventually(t, func() bool { return !d.Healthy() })
	b.Close()
	require.True(t, problem.Is(<-result, problem.Unavailable))
	require.Empty(t, things(t, d))
}

func TestZerosThatAreOnlyInTheLogAreNotDamage(t *testing.T) {
	path, crashed := dbtest.SQLite(t), dbtest.SQLite(t)
	addThings(t, openThings(t, path), []any{"zeros", 1, true, make([]byte, 1<<20)})
	for _, suffix := range []string{"", "-wal"} {
		file, err := os.ReadFile(path + suffix)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(crashed+suffix, file, 0o600))
	}
	require.Len(t, things(t, dbtest.Open(t, crashed)), 1)
}

func TestADatabaseIsMadeWhereALinkLeads(t *testing.T) {
	path, link := dbtest.SQLite(t), dbtest.SQLite(t)
	if err := os.Symlink(path, link); err != nil {
		t.Skip("this system makes no links:", err)
	}
	dbtest.Open(t, link)
	require.FileExists(t, path)
}
