package cluster_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/cluster"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/store"
	"github.com/dizgin/dizgin/tests/apptest"
)

const (
	paying = "name: paying\nsteps: [{id: pay, tool: pay, args: input}]"
	thrice = "name: thrice\nsteps: [{id: one, tool: pay, args: '{\"n\": 1}'}, {id: two, tool: pay, args: '{\"n\": 2}'}, {id: three, tool: pay, args: '{\"n\": 3}'}]"
)

var ctx = context.Background()

// held is a world whose one tool, a write, answers only once it is released.
func held(t *testing.T, o apptest.Options) (_ *apptest.World, release func()) {
	t.Parallel()
	released := make(chan struct{})
	if o.Database == "" {
		o.Database = dbtest.Postgres(t)
	}
	o.Config += "\npools: {wide: {concurrency: 500}}\ntools:\n  pay: {url: $TOOLS/pay, effect: write, timeout: 2m, pool: wide}"
	o.Tools = map[string]http.HandlerFunc{"pay": func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-released:
			fmt.Fprint(w, `{"paid":true}`)
		case <-r.Context().Done():
		}
	}}
	return apptest.NewWorld(t, o), sync.OnceFunc(func() { close(released) })
}

func awaitCalls(t *testing.T, w *apptest.World, calls int) {
	t.Helper()
	apptest.Eventually(t, "the tool is called", func() bool { return len(w.Tools.Calls("pay")) >= calls })
}

func count(t *testing.T, d *db.DB, from string) (n int) {
	t.Helper()
	require.NoError(t, d.QueryRow(ctx, `SELECT count(*) FROM `+from).Scan(&n))
	return n
}

// endLease does what another node does to a lease that is overdue.
func endLease(t *testing.T, d *db.DB, id string) {
	t.Helper()
	require.NoError(t, d.Write(ctx, func(tx *db.Tx) error {
		_, err := tx.Exec(ctx, `DELETE FROM nodes WHERE id = $1`, id)
		return err
	}))
}

func TestACallThatTakesThreeLeasesRunsOnce(t *testing.T) {
	const lease = 2 * time.Second
	w, release := held(t, apptest.Options{Lease: lease})
	a := w.Start()
	id := a.Begin(a.Publish(paying).Name, `{}`)
	awaitCalls(t, w, 1)
	b := w.Start()
	time.AfterFunc(3*lease, release)
	require.Equal(t, kernel.Succeeded, b.Await(id).Status)
	require.Len(t, w.Tools.Calls("pay"), 1)
	b.RequireReplay(id)
}

func TestTheLateResultOfALostLeaseIsRefused(t *testing.T) {
	w, release := held(t, apptest.Options{Lease: 3 * time.Second})
	a, b := w.Start(), w.Start()
	var late atomic.Bool
	a.Runs.Store.OnStale(func(kind store.Stale) { late.CompareAndSwap(false, kind == store.StaleResult) })
	id, old := a.Begin(a.Publish(paying).Name, `{}`), a.Parts.Node.ID()
	awaitCalls(t, w, 1)
	endLease(t, b.DB, old)
	require.Equal(t, kernel.ReasonEffectUnknown, b.Await(id).Reason)

	release()
	apptest.Eventually(t, "the result is refused", late.Load)
	require.Equal(t, kernel.ReasonEffectUnknown, b.Get(id).Reason)
	require.Len(t, w.Tools.Calls("pay"), 1)
	b.RequireReplay(id)
	apptest.Eventually(t, "the node has a new lease", func() bool { return a.Parts.Node.ID() != "" && !a.Parts.Node.Holds(old) })
	require.True(t, a.Parts.Node.Gone(old))
}

func TestNoCallIsCommittedUnderALeaseThatHasEnded(t *testing.T) {
	w, release := held(t, apptest.Options{Lease: time.Hour})
	defer release()
	a := w.Start()
	old := a.Parts.Node.ID()
	endLease(t, a.DB, old)
	require.True(t, a.Parts.Node.Holds(old), "only the database knows")
	a.Begin(a.Publish(paying).Name, `{}`)
	awaitCalls(t, w, 1)
	var owner string
	require.NoError(t, a.DB.QueryRow(ctx, `SELECT owner FROM tasks`).Scan(&owner))
	require.NotEqual(t, old, owner)
	require.Equal(t, a.Parts.Node.ID(), owner)
}

func TestANodeIsNotGoneBeforeItIsHeardOfAndIsGoneOnceItLeaves(t *testing.T) {
	w, _ := held(t, apptest.Options{Lease: time.Hour})
	a, b := w.Start(), w.Start()
	id := b.Parts.Node.ID()
	require.False(t, a.Parts.Node.Gone(id))
	require.False(t, b.Parts.Node.Gone(a.Parts.Node.ID()))
	require.True(t, a.Parts.Node.Gone("never-was"))
	b.Stop()
	apptest.Eventually(t, "the lease is gone", func() bool { return a.Parts.Node.Gone(id) })
}

func TestLeasesOutliveAnOutageOfTheDatabase(t *testing.T) {
	const lease = 4 * time.Second
	server := dbtest.Private(t)
	w, release := held(t, apptest.Options{Database: server.URL, Lease: lease})
	a, b := w.Start(), w.Start()
	before := []string{a.Parts.Node.ID(), b.Parts.Node.ID()}
	name := a.Publish(paying).Name
	ids := []string{a.Begin(name, `{}`), b.Begin(name, `{}`)}
	awaitCalls(t, w, 2)

	require.NoError(t, server.Crash())
	overdue := time.After(lease)
	apptest.Eventually(t, "the nodes stop calling", func() bool { return !a.Parts.Node.Holds(before[0]) && !b.Parts.Node.Holds(before[1]) })
	<-overdue
	require.NoError(t, server.Start())
	apptest.Eventually(t, "the nodes call again", func() bool { return a.Runs.Store.MayCall() && b.Runs.Store.MayCall() })
	require.Equal(t, before, []string{a.Parts.Node.ID(), b.Parts.Node.ID()})
	release()
	for _, id := range ids {
		require.Equal(t, kernel.Succeeded, a.Await(id).Status)
	}
	require.Len(t, w.Tools.Calls("pay"), 2)
}

func TestADrainingNodeHandsOverWithOneJobForTheWholeStretch(t *testing.T) {
	w, release := held(t, apptest.Options{})
	a, b := w.Start(), w.Start()
	id := a.Begin(a.Publish(thrice).Name, `{}`)
	awaitCalls(t, w, 1)
	require.Zero(t, count(t, a.DB, "river_job"))
	a.Runs.Store.Drain()
	release()
	require.Equal(t, kernel.Succeeded, b.Await(id).Status)
	require.Len(t, w.Tools.Calls("pay"), 3)
	require.Equal(t, 1, count(t, a.DB, "river_job"))
	apptest.Eventually(t, "the job is done", func() bool { return count(t, a.DB, "river_job WHERE state = 'completed'") == 1 })
	b.RequireReplay(id)
}

func TestACrowdedNodeSharesNewRuns(t *testing.T) {
	w, release := held(t, apptest.Options{})
	b, a := w.Start(), w.Start()
	name := a.Publish(paying).Name
	var ids []string
	for i := range 100 {
		ids = append(ids, a.Begin(name, fmt.Sprintf(`{"n":%d}`, i)))
	}
	awaitCalls(t, w, len(ids))
	require.Positive(t, b.Runs.Store.AtWork())
	release()
	for _, id := range ids {
		require.Equal(t, kernel.Succeeded, a.Await(id).Status)
	}
	require.Len(t, w.Tools.Calls("pay"), len(ids))
}

func TestQueuedRunsCountTowardsTheLimit(t *testing.T) {
	w, release := held(t, apptest.Options{Config: "max_open_runs: 3"})
	release()
	a := w.Start()
	a.Runs.Store.Drain()
	name := a.Publish(paying).Name
	for range 3 {
		a.Begin(name, `{}`)
		// For a moment a run can count both as queued and as at work.
		apptest.Eventually(t, "it is only queued", func() bool { return a.Runs.Store.AtWork() == 0 })
	}
	require.NoError(t, a.Runs.Store.CountQueued(ctx))
	_, err := a.Runs.Commands.Start(ctx, apptest.Admin, runs.StartRequest{Workflow: name})
	require.True(t, problem.Is(err, problem.Overloaded), "%v", err)
	w.Start()
	apptest.Eventually(t, "there is room again", func() bool { return a.Runs.Store.CheckRoom("default") == nil })
}

func TestAnIdleNodeTakesNoLeaseAndHarmsNobody(t *testing.T) {
	w, release := held(t, apptest.Options{})
	defer release()
	a := w.Start()
	idle, err := cluster.Join(ctx, cluster.Options{DB: dbtest.Open(t, w.Database), Location: w.Database, Log: a.Log, Idle: true})
	require.NoError(t, err)
	require.Empty(t, idle.ID())
	require.False(t, idle.Gone(a.Parts.Node.ID()))
	require.Equal(t, 1, count(t, a.DB, "nodes"))
	idle.Leave()
	require.Equal(t, 1, count(t, a.DB, "nodes"))
}
