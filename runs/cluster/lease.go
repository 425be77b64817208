package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rs/xid"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/wake"
	"github.com/dizgin/dizgin/runs/store"
)

// DefaultLease is how long a silent node's calls are waited for.
const DefaultLease = 10 * time.Second

const (
	// A lease is renewed five times in its length.
	renewals = 5
	// leftTopic carries the hint that a node has given up its lease.
	leftTopic = "left"

	databaseNow = `(extract(epoch FROM clock_timestamp()) * 1000)::bigint`
	// The leases of a server that has only just started ran out through no fault of their nodes.
	// A locked row is being renewed or used.
	endOverdue = `DELETE FROM nodes WHERE id IN (SELECT id FROM nodes WHERE expires_at < ` + databaseNow + `
		AND pg_postmaster_start_time() < clock_timestamp() - $1::bigint * interval '1 millisecond' FOR UPDATE SKIP LOCKED) RETURNING id`
)

// lease is this node's own, as last renewed. The zero value is none.
type lease struct {
	id string
	// until is well before the expiry, so that a call which leaves at the last moment
	// reaches its tool before another node can ask what became of it.
	until time.Time
}

// good reads both clocks: the monotonic one stands still while a machine sleeps, and the other can be set back.
func (l *lease) good() bool {
	now := time.Now()
	return now.Before(l.until) && now.Round(0).Before(l.until)
}

// keeper is the state of the loop that renews.
type keeper struct {
	*Node
	period time.Duration
	// renewed is when the last renewal that worked began. Before judgeFrom, this node ends no other's lease.
	renewed, judgeFrom time.Time
}

func (n *Node) takeLease(ctx context.Context) error {
	k := &keeper{Node: n, period: n.Lease / renewals, renewed: time.Now()}
	wait, err := k.renew(ctx)
	if err != nil {
		return fmt.Errorf("take a lease: %w", err)
	}
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	stopListening := n.DB.Listen(leftTopic, func(string) { n.renewSoon() })
	n.stopRenewing = func() {
		stopListening()
		end()
		<-done
	}
	go func() {
		defer close(done)
		k.keep(life, wait)
	}()
	return nil
}

func (n *Node) renewSoon() {
	wake.Up(n.renewNow)
}

func (k *keeper) keep(ctx context.Context, wait time.Duration) {
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-k.renewNow:
		case <-time.After(wait):
		}
		attempt, cancel := context.WithTimeout(ctx, k.Lease/2)
		next, err := k.renew(attempt)
		cancel()
		if wait = next; err != nil && !failing && ctx.Err() == nil {
			k.Log.Error("renew this node's lease", "error", err)
		}
		failing = err != nil
	}
}

// renew extends the lease, or takes a new one if it has ended. It also ends the others' that are overdue,
// and says when to do all that again.
func (k *keeper) renew(ctx context.Context) (wait time.Duration, err error) {
	began, grace, old := time.Now(), 2*k.period, k.lease.Load().id
	if began.Sub(k.renewed) > k.Lease/2 {
		// What kept this node from the database may have kept the others too, so they get time to come back.
		k.judgeFrom = began.Add(grace)
	}
	var id string
	var ended []string
	var others []peer
	err = k.DB.Write(ctx, func(tx *db.Tx) (err error) {
		if id, err = k.extend(ctx, tx, old); err != nil {
			return err
		}
		// This very transaction may have been held up for as long as the others' were.
		if began.After(k.judgeFrom) && time.Since(began) < k.period {
			if ended, err = db.All(ctx, tx, db.Value[string], endOverdue, grace.Milliseconds()); err != nil {
				return err
			}
		}
		others, err = db.All(ctx, tx, scanPeer, `SELECT id, tasks, expires_at - `+databaseNow+` FROM nodes WHERE id <> $1`, id)
		return err
	})
	soonest := k.period / 8
	if err != nil {
		return soonest, err
	}
	k.renewed = began
	k.lease.Store(&lease{id: id, until: began.Add(k.Lease * 7 / 10)})
	if old != "" && id != old {
		k.Log.Warn("this node was silent for too long and has a new lease; the calls of its old one count as lost", "old", old, "new", id)
	}
	for _, other := range ended {
		k.Log.Warn("a node has stopped renewing its lease; taking over its runs", "lease", other)
	}
	peers, wait := make(map[string]int, len(others)), k.period
	for _, p := range others {
		peers[p.id], wait = p.tasks, min(wait, time.Duration(p.leftMs+1)*time.Millisecond)
	}
	k.peers.Store(&peers)
	return max(wait, soonest), nil
}

// extend gives the id of the lease that this node has once the transaction commits.
func (k *keeper) extend(ctx context.Context, tx *db.Tx, id string) (string, error) {
	tasks := 0
	if own := k.tasks.Load(); own != nil {
		tasks = own.AtWork()
	}
	found, err := tx.Exec(ctx, `UPDATE nodes SET expires_at = `+databaseNow+` + $2, tasks = $3 WHERE id = $1`, id, k.Lease.Milliseconds(), tasks)
	if err == nil && found == 0 {
		id = xid.New().String()
		_, err = tx.Exec(ctx, `INSERT INTO nodes (id, expires_at, tasks) VALUES ($1, `+databaseNow+` + $2, $3)`, id, k.Lease.Milliseconds(), tasks)
	}
	return id, err
}

type peer struct {
	id     string
	tasks  int
	leftMs int64
}

func scanPeer(row db.Scanner) (p peer, err error) {
	err = row.Scan(&p.id, &p.tasks, &p.leftMs)
	return p, err
}

func (n *Node) giveUpLease() {
	n.stopRenewing()
	id := n.lease.Swap(&lease{}).id
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	err := n.DB.Write(ctx, func(tx *db.Tx) error {
		if _, err := tx.Exec(ctx, `DELETE FROM nodes WHERE id = $1`, id); err != nil {
			return err
		}
		return tx.Notify(ctx, leftTopic, id)
	})
	if err != nil {
		n.Log.Warn("give up this node's lease; it will expire", "error", err)
	}
}

// fence refuses the commits that were decided under a lease that is no longer good. The lock, which
// renewals do not wait for, keeps the lease from ending before the transaction does.
func (n *Node) fence(ctx context.Context, tx *db.Tx, batch []*store.Commit) error {
	held, leased := n.ID(), func(c *store.Commit) bool { return c.Node != "" }
	err := db.Refuse(batch, store.ErrConflict, func(c *store.Commit) bool { return leased(c) && c.Node != held })
	if err != nil || !slices.ContainsFunc(batch, leased) {
		return err
	}
	return tx.Expect(ctx, func() error {
		n.renewSoon()
		return db.Refuse(batch, store.ErrConflict, leased)
	}, `SELECT FROM nodes WHERE id = $1 FOR KEY SHARE`, held)
}
