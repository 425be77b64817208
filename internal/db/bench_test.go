package db_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
)

// BenchmarkTransition commits one conditional update of 400 bytes and three inserts of 200 bytes
// for each item, as runs of ten steps would.
func BenchmarkTransition(b *testing.B) {
	for _, inFlight := range []int{1, 100} {
		b.Run(fmt.Sprint("sqlite/", inFlight), func(b *testing.B) { benchmarkTransitions(b, dbtest.SQLite(b), inFlight) })
		b.Run(fmt.Sprint("postgres/", inFlight), func(b *testing.B) { benchmarkTransitions(b, dbtest.Postgres(b), inFlight) })
	}
}

func BenchmarkOpen(b *testing.B) {
	for name, location := range map[string]func(testing.TB) string{"sqlite": dbtest.SQLite, "postgres": dbtest.Postgres} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				empty := location(b)
				b.StartTimer()
				require.NoError(b, dbtest.Open(b, empty).Close())
			}
		})
	}
}

func benchmarkTransitions(b *testing.B, location string, inFlight int) {
	type transition struct {
		run     string
		version int64
	}
	d := openThings(b, location)
	exec(b, d, d.Translate(`CREATE TABLE history (run TEXT, seq BIGINT, body BLOB, PRIMARY KEY (run, seq)) WITHOUT ROWID`))
	insertHistory := db.NewInsert("history", []string{"run TEXT", "seq BIGINT", "body BLOB"}, "")
	var state, event any = make([]byte, 400), make([]byte, 200)
	batcher := db.NewBatcher(d, func(ctx context.Context, tx *db.Tx, batch []transition) error {
		var started, updates, history [][]any
		for _, t := range batch {
			if t.version == 0 {
				started = append(started, []any{t.run, 0, true, state})
			}
			updates = append(updates, []any{t.run, t.version, t.version + 1, state})
			for i := range int64(3) {
				history = append(history, []any{t.run, 3*t.version + i, event})
			}
		}
		if err := tx.Insert(ctx, insertThing, started); err != nil {
			return err
		}
		if missed, err := tx.Update(ctx, updateThing, updates); err != nil || len(missed) > 0 {
			return fmt.Errorf("missed %v: %w", missed, err)
		}
		return tx.Insert(ctx, insertHistory, history)
	})
	defer batcher.Close()
	var runs, steps atomic.Int64
	var workers sync.WaitGroup
	b.ReportAllocs()
	b.ResetTimer()
	for range inFlight {
		workers.Go(func() {
			for t := (transition{}); steps.Add(1) <= int64(b.N); t.version = (t.version + 1) % 10 {
				if t.version == 0 {
					t.run = fmt.Sprintf("run_%020d", runs.Add(1))
				}
				require.NoError(b, batcher.Commit(t))
			}
		})
	}
	workers.Wait()
}
