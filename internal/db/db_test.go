package db_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
)

var (
	insertThing = db.NewInsert("things", []string{"id TEXT", "version BIGINT", "open BOOLEAN", "body BLOB"}, "")
	updateThing = db.NewUpdate("things", []string{"id TEXT", "version BIGINT"}, []string{"version BIGINT", "body BLOB"})
)

type thing struct {
	ID      string
	Version int64
	Open    bool
	Body    []byte
}

func exec(t testing.TB, d *db.DB, query string, args ...any) {
	t.Helper()
	require.NoError(t, d.Write(t.Context(), func(tx *db.Tx) error {
		_, err := tx.Exec(t.Context(), query, args...)
		return err
	}))
}

func createThings(t testing.TB, d *db.DB) {
	t.Helper()
	exec(t, d, d.Translate(`CREATE TABLE things (id TEXT PRIMARY KEY, version BIGINT NOT NULL, open BOOLEAN NOT NULL, body BLOB) WITHOUT ROWID`))
}

func withThings(t *testing.T, test func(*testing.T, *db.DB)) {
	t.Helper()
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		createThings(t, d)
		test(t, d)
	})
}

func addThings(t testing.TB, d *db.DB, rows ...[]any) {
	t.Helper()
	require.NoError(t, d.Write(t.Context(), func(tx *db.Tx) error { return tx.Insert(t.Context(), insertThing, rows) }))
}

func things(t testing.TB, d *db.DB) []thing {
	t.Helper()
	all, err := db.All(t.Context(), d, func(row db.Scanner) (v thing, err error) {
		err = row.Scan(&v.ID, &v.Version, &v.Open, &v.Body)
		return v, err
	}, `SELECT id, version, open, body FROM things ORDER BY id`)
	require.NoError(t, err)
	return all
}

func eventually(t testing.TB, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, time.Minute, 2*time.Millisecond)
}

func TestValuesComeBackAlikeInByteOrder(t *testing.T) {
	type name string
	withThings(t, func(t *testing.T, d *db.DB) {
		addThings(t, d,
			[]any{"a", 1, true, []byte{0, 0xff}},
			[]any{name("B"), money.Micros(1 << 60), false, nil},
			[]any{[]byte("_"), int64(-1), false, []byte{}},
			[]any{"é", uint8(2), true, "text\x00"},
			[]any{"", 0, true, []byte(nil)},
		)
		require.Equal(t, []thing{
			{"", 0, true, nil}, {"B", 1 << 60, false, nil}, {"_", -1, false, []byte{}},
			{"a", 1, true, []byte{0, 0xff}}, {"é", 2, true, []byte("text\x00")},
		}, things(t, d))
	})
}

func TestBrokenTextIsStoredAndFoundAndStaysDistinct(t *testing.T) {
	withThings(t, func(t *testing.T, d *db.DB) {
		addThings(t, d, []any{"caf\xe9", 1, true, nil}, []any{"caf\xe8", 2, true, nil})
		exec(t, d, `INSERT INTO things VALUES ($1, $2, $3, NULL)`, "caf\x00é", 3, true)
		for version, id := range []string{"caf\xe9", "caf\xe8", "caf\x00é"} {
			var found int
			require.NoError(t, d.QueryRow(t.Context(), `SELECT version FROM things WHERE id = $1`, id).Scan(&found))
			require.Equal(t, version+1, found)
		}
		require.Equal(t, `caf\x00é`, things(t, d)[0].ID)
	})
}

func TestPlaceholdersMayRepeatAndComeInAnyOrder(t *testing.T) {
	withThings(t, func(t *testing.T, d *db.DB) {
		addThings(t, d, []any{"a", 1, true, nil}, []any{"b", 2, true, nil}, []any{"c", 3, true, nil})
		found, err := db.All(t.Context(), d, db.Value[string], `SELECT id || ' costs $1' -- isn't $9
			FROM things WHERE version >= $2 AND version <= $2 + 1 ORDER BY id LIMIT $1`, 1, 2)
		require.NoError(t, err)
		require.Equal(t, []string{"b costs $1"}, found)
	})
}

func TestUpdateReportsMissesAndChainsOneKey(t *testing.T) {
	withThings(t, func(t *testing.T, d *db.DB) {
		addThings(t, d, []any{"a", 1, true, nil}, []any{"b", 1, true, nil}, []any{"c", 1, true, nil})
		require.NoError(t, d.Write(t.Context(), func(tx *db.Tx) error {
			missed, err := tx.Update(t.Context(), updateThing, [][]any{
				{"c", 1, 2, "first"}, {"absent", 1, 2, "x"}, {"b", 7, 8, "stale"},
				{"c", 2, 3, "second"}, {"a", 1, 2, "only"}, {"a", 1, 2, "late"},
			})
			require.Equal(t, []int{1, 2, 5}, missed)
			return err
		}))
		require.Equal(t, []thing{{"a", 2, true, []byte("only")}, {"b", 1, true, nil}, {"c", 3, true, []byte("second")}}, things(t, d))
	})
}

func TestTransactionSeesItsOwnInserts(t *testing.T) {
	withThings(t, func(t *testing.T, d *db.DB) {
		require.NoError(t, d.Write(t.Context(), func(tx *db.Tx) error {
			require.NoError(t, tx.Insert(t.Context(), insertThing, [][]any{{"a", 1, true, make([]byte, 1<<20)}}))
			var size int
			require.NoError(t, tx.QueryRow(t.Context(), `SELECT length(body) FROM things WHERE id = 'a'`+tx.ForUpdate()).Scan(&size))
			require.Equal(t, 1<<20, size)
			require.Empty(t, things(t, d))
			return nil
		}))
	})
}

func TestFailedTransactionLeavesNothing(t *testing.T) {
	withThings(t, func(t *testing.T, d *db.DB) {
		ctx, own := t.Context(), errors.New("own")
		commits := 0
		d.OnCommit(func(time.Duration) { commits++ })
		write := func(then func(*db.Tx) error) error {
			return d.Write(ctx, func(tx *db.Tx) error {
				tx.AfterCommit(func() { t.Error("a hook ran without a commit") })
				require.NoError(t, tx.Insert(ctx, insertThing, [][]any{{"a", 1, true, nil}}))
				return then(tx)
			})
		}
		require.ErrorIs(t, write(func(*db.Tx) error { return own }), own)
		require.Panics(t, func() { _ = write(func(*db.Tx) error { panic("bug") }) })
		require.True(t, db.IsDuplicate(write(func(tx *db.Tx) error {
			_ = tx.Insert(ctx, insertThing, [][]any{{"a", 1, true, nil}}) // ignoring an error does not save the rest
			return nil
		})))
		require.ErrorContains(t, write(func(tx *db.Tx) error {
			return tx.Insert(ctx, insertThing, [][]any{{"b", "one", true, nil}})
		}), "column version is BIGINT and cannot hold a string")
		require.Empty(t, things(t, d))
		require.True(t, d.Healthy())
		addThings(t, d, []any{"a", 1, true, nil})
		require.Equal(t, 1, commits)
	})
}

func TestAnUnmetExpectationUndoesTheTransaction(t *testing.T) {
	withThings(t, func(t *testing.T, d *db.DB) {
		ctx, unmet := t.Context(), errors.New("unmet")
		addThings(t, d, []any{"a", 1, true, nil})
		bumpIfThere := func(id string) error {
			return d.Write(ctx, func(tx *db.Tx) error {
				_, err := tx.Exec(ctx, `UPDATE things SET version = version + 1`)
				_ = tx.Expect(ctx, func() error { return unmet }, `SELECT 1 FROM things WHERE id = $1`, id) // the commit must know by itself
				return err
			})
		}
		require.ErrorIs(t, bumpIfThere("absent"), unmet)
		require.NoError(t, bumpIfThere("a"))
		require.Equal(t, []thing{{"a", 2, true, nil}}, things(t, d))
	})
}
