package db_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
)

func TestUpdateProbesTheKeyEvenIfPlannedOnAnEmptyTable(t *testing.T) {
	ctx, d := t.Context(), openThings(t, dbtest.Postgres(t))
	exec(t, d, `CREATE INDEX things_by_version ON things (version)`)
	exec(t, d, `ANALYZE things`)
	exec(t, d, `DO $$ BEGIN EXECUTE $q$PREPARE bulk AS `+updateThing.Postgres()+`$q$; END $$`)
	require.NoError(t, d.Write(ctx, func(tx *db.Tx) error {
		plan, err := db.All(ctx, tx, db.Value[string], `EXPLAIN (COSTS OFF) EXECUTE bulk ('{a}', '{1}', '{2}', '{x}')`)
		require.Regexp(t, `(?s)Nested Loop.*Function Scan on u.*Index Scan using things_pkey.*Index Cond: \(id = ANY`, strings.Join(plan, "\n"))
		return err
	}))
}

// wire is a proxy that counts round trips and can lose one COMMIT, or its answer.
type wire struct {
	trips               atomic.Int64
	loseCommit, loseAck atomic.Bool
}

func (w *wire) before(t *testing.T, location string) string {
	t.Helper()
	u, err := url.Parse(location)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func(target string) {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if server, err := net.Dial("tcp", target); err == nil {
				go w.relay(client, server, false)
				go w.relay(server, client, true)
			}
		}
	}(u.Host)
	u.Host, u.RawQuery = listener.Addr().String(), "sslmode=disable"
	return u.String()
}

func (w *wire) relay(from, to net.Conn, answers bool) {
	defer from.Close()
	defer to.Close()
	buffer := make([]byte, 1<<20)
	for {
		n, err := from.Read(buffer)
		data := buffer[:n]
		if err != nil || answers && bytes.Contains(data, []byte("COMMIT\x00")) && w.loseAck.Swap(false) ||
			!answers && bytes.Contains(data, []byte("last words")) && w.loseCommit.Swap(false) {
			return
		}
		if !answers {
			w.trips.Add(1)
		}
		if _, err := to.Write(data); err != nil {
			return
		}
	}
}

func TestACommitInDoubtIsAppliedExactlyOnce(t *testing.T) {
	w := &wire{}
	d := openThings(t, w.before(t, dbtest.Postgres(t)))
	addThings(t, d, []any{"counter", 0, true, nil})
	var applied, hooks atomic.Int64
	b := db.NewBatcher(d, func(ctx context.Context, tx *db.Tx, ids []string) error {
		applied.Add(1)
		tx.AfterCommit(func() { hooks.Add(1) })
		if _, err := tx.Exec(ctx, `UPDATE things SET version = version + 1 WHERE id = 'counter'`); err != nil {
			return err
		}
		return tx.Insert(ctx, insertThing, [][]any{{ids[0], 0, true, "last words"}})
	})
	defer b.Close()
	require.NoError(t, b.Commit("warm"))

	w.trips.Store(0)
	require.NoError(t, b.Commit("usual"))
	require.LessOrEqual(t, w.trips.Load(), int64(3), "two round trips, and a ping after an idle second")

	w.loseAck.Store(true)
	require.NoError(t, b.Commit("landed"))
	require.False(t, w.loseAck.Load())
	require.EqualValues(t, 3, applied.Load())

	w.loseCommit.Store(true)
	require.NoError(t, b.Commit("sent again"))
	require.EqualValues(t, 5, applied.Load())
	require.EqualValues(t, 4, hooks.Load())
	require.EqualValues(t, 4, things(t, d)[0].Version)
	eventually(t, d.Healthy)
}

func TestNothingIsLostOrRepeatedWhenTheServerCrashes(t *testing.T) {
	t.Parallel()
	server := dbtest.Private(t)
	d := openThings(t, server.URL)
	var resyncs, done atomic.Int64
	defer d.Listen("topic", func(string) { resyncs.Add(1) })()
	b := db.NewBatcher(d, insertIDs)
	defer b.Close()
	ctx, stop := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	for _, worker := range numbered("w", 20) {
		workers.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				if err := b.Commit(fmt.Sprint(worker, n)); err != nil { // a repeat would be a duplicate key
					t.Error(err)
					return
				}
				done.Add(1)
			}
		})
	}
	for round, fault := range []func() error{server.Crash, server.Stop, server.Crash} {
		mark := done.Load()
		eventually(t, func() bool { return done.Load() > mark+100 && d.Healthy() && resyncs.Load() > int64(round) })
		require.NoError(t, fault())
		eventually(t, func() bool { return !d.Healthy() })
		require.NoError(t, server.Start())
	}
	stop()
	workers.Wait()
	eventually(t, d.Healthy)
	require.Len(t, things(t, dbtest.Open(t, server.URL)), int(done.Load())) // a reader of d may not have met the crash yet
}

func TestADeadlockIsRetried(t *testing.T) {
	t.Parallel()
	d := openThings(t, dbtest.Postgres(t))
	addThings(t, d, []any{"a", 0, true, nil}, []any{"b", 0, true, nil})
	var holding sync.WaitGroup
	holding.Add(2)
	results := make(chan error)
	for _, order := range [][]string{{"a", "b"}, {"b", "a"}} {
		meet := sync.OnceFunc(func() { holding.Done(); holding.Wait() })
		go func() {
			results <- d.Write(t.Context(), func(tx *db.Tx) error {
				for _, id := range order {
					if _, err := tx.Exec(t.Context(), `UPDATE things SET version = version + 1 WHERE id = $1`, id); err != nil {
						return err
					}
					meet()
				}
				return nil
			})
		}()
	}
	require.NoError(t, <-results)
	require.NoError(t, <-results)
	require.Equal(t, []thing{{"a", 2, true, nil}, {"b", 2, true, nil}}, things(t, d))
}

func TestAFrozenNodeLosesItsLocks(t *testing.T) {
	t.Parallel()
	location := dbtest.Postgres(t)
	frozen, other := openThings(t, location), dbtest.Open(t, location)
	addThings(t, frozen, []any{"a", 1, true, nil})
	err := frozen.Write(t.Context(), func(tx *db.Tx) error {
		_, err := tx.Update(t.Context(), updateThing, [][]any{{"a", 1, 2, "frozen"}})
		exec(t, other, `UPDATE things SET version = 7`) // waits until the server ends this transaction
		return err
	})
	require.Error(t, err)
	require.Equal(t, []thing{{"a", 7, true, nil}}, things(t, other))
	eventually(t, frozen.Healthy)
}

func TestHintsReachOtherNodesOnCommit(t *testing.T) {
	location := dbtest.Postgres(t)
	a, b := dbtest.Open(t, location), dbtest.Open(t, location)
	heard := make(chan string, 10)
	defer b.Listen("runs", func(payload string) { heard <- payload })()
	require.Empty(t, <-heard, "the first call says that listening has begun")
	notify := func(d *db.DB, topic, payload string, outcome error) {
		require.Equal(t, outcome, d.Write(t.Context(), func(tx *db.Tx) error {
			require.NoError(t, tx.Notify(t.Context(), topic, payload))
			return outcome
		}))
	}
	notify(b, "runs", "its own", nil)
	notify(a, "switches", "another topic", nil)
	notify(a, "runs", "rolled back", errTurnedAway)
	notify(a, "runs", "r1 r2", nil)
	notify(a, "runs", strings.Repeat("x", 9000), nil)
	require.Equal(t, []string{"r1 r2", ""}, []string{<-heard, <-heard})
}

func TestOpenNeverShowsThePassword(t *testing.T) {
	u, err := url.Parse(dbtest.Postgres(t))
	require.NoError(t, err)
	u.User = url.UserPassword("nobody", "hunter2")
	for _, location := range []string{u.String(), "postgres://me:hunter2%zz@127.0.0.1/x", "mysql://me:hunter2@127.0.0.1/x"} {
		_, err := db.Open(t.Context(), location)
		require.Error(t, err)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
