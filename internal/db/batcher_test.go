package db_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/db"
)

var errTurnedAway = errors.New("turned away")

// insertIDs inserts a thing for each id; the ids "refused" and "panic" do what they say.
func insertIDs(ctx context.Context, tx *db.Tx, ids []string) error {
	rows, refused := make([][]any, len(ids)), db.Refused{}
	for i, id := range ids {
		switch rows[i] = []any{id, 1, true, make([]byte, 1000)}; id {
		case "refused":
			refused[i] = errTurnedAway
		case "panic":
			panic("a bug")
		}
	}
	if err := tx.Insert(ctx, insertThing, rows); err != nil || len(refused) == 0 {
		return err
	}
	return refused
}

// together commits ids in one batch, by holding up the batch before it, and counts transactions.
func together(t *testing.T, d *db.DB, ids ...string) (results map[string]error, commits int64) {
	t.Helper()
	var counted atomic.Int64
	d.OnCommit(func(time.Duration) { counted.Add(1) })
	held, release := make(chan struct{}), make(chan struct{})
	b := db.NewBatcher(d, func(ctx context.Context, tx *db.Tx, ids []string) error {
		if ids[0] == "hold" {
			close(held)
			<-release
			return nil
		}
		return insertIDs(ctx, tx, ids)
	})
	var wg sync.WaitGroup
	b.Stir()
	wg.Go(func() { _ = b.Commit("hold") })
	<-held
	errs := make([]error, len(ids))
	for i, id := range ids {
		wg.Go(func() { errs[i] = b.Commit(id) })
	}
	eventually(t, func() bool { return b.Queued() == len(ids) })
	close(release)
	b.Close()
	wg.Wait()
	require.ErrorIs(t, b.Commit("late"), db.ErrClosed)
	results = map[string]error{}
	for i, err := range errs {
		if err != nil {
			results[ids[i]] = err
		}
	}
	return results, counted.Load() - 1
}

func numbered(prefix string, n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprintf("%s%05d", prefix, i)
	}
	return ids
}

func TestItemsShareACommitAndARefusalSparesTheRest(t *testing.T) {
	withThings(t, func(t *testing.T, d *db.DB) {
		failed, commits := together(t, d, append(numbered("a", 40), "refused")...)
		require.Equal(t, map[string]error{"refused": errTurnedAway}, failed)
		require.EqualValues(t, 1, commits)
		require.Len(t, things(t, d), 40)
	})
}

func TestABadItemFailsAlone(t *testing.T) {
	withThings(t, func(t *testing.T, d *db.DB) {
		addThings(t, d, []any{"taken", 1, true, nil})
		failed, _ := together(t, d, append(numbered("a", 40), "taken", "panic", "refused")...)
		require.Len(t, failed, 3)
		require.True(t, db.IsDuplicate(failed["taken"]))
		require.ErrorContains(t, failed["panic"], "a bug")
		require.ErrorIs(t, failed["refused"], errTurnedAway)
		require.Len(t, things(t, d), 41)
		require.True(t, d.Healthy())
	})
}
