// Package cluster lets several nodes share one PostgreSQL database. It owns the leases that say whose
// calls are still in good hands, and the River jobs by which one node leaves a wake-up to the others.
package cluster

import (
	"context"
	"database/sql"
	"log/slog"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/runs/store"
)

type Options struct {
	DB *db.DB
	// Location is the database's URL, for the connection on which River listens.
	Location string
	Log      *slog.Logger
	// Lease is how long a lease lasts unless it is renewed: DefaultLease if zero.
	Lease time.Duration
	// Idle makes a node that takes no lease and no job, and ends nobody's lease.
	Idle bool
}

// Node is the store.Node of a process on a shared database.
type Node struct {
	Options

	// tasks is nil until Work.
	tasks atomic.Pointer[store.Store]
	lease atomic.Pointer[lease]
	// peers has the other leases at the last renewal, with their nodes' tasks at work.
	peers atomic.Pointer[map[string]int]
	ended *lru.Cache[string, struct{}]

	jobs     *river.Client[*sql.Tx]
	listener *pgxpool.Pool

	renewNow     chan struct{}
	stopRenewing func()
}

const (
	// rememberedLeases is how many ended leases are known without asking the database.
	rememberedLeases = 1024
	// askTimeout bounds a question that a decision or a shutdown waits for.
	askTimeout = 2 * time.Second
	// crowd is the lead over another node that is worth the extra commit of handing a new task over.
	crowd = 32
)

// Join prepares the database for jobs and takes a lease, which is renewed until Leave.
func Join(ctx context.Context, o Options) (*Node, error) {
	if o.Lease == 0 {
		o.Lease = DefaultLease
	}
	n := &Node{Options: o, renewNow: make(chan struct{}, 1)}
	n.lease.Store(&lease{})
	n.peers.Store(&map[string]int{})
	n.ended, _ = lru.New[string, struct{}](rememberedLeases)
	if err := n.openJobs(ctx); err != nil {
		return nil, err
	}
	if o.Idle {
		return n, nil
	}
	if err := n.takeLease(ctx); err != nil {
		n.listener.Close()
		return nil, err
	}
	return n, nil
}

// Leave gives up the lease, so that nobody waits for it to expire. The node must have no call in flight.
func (n *Node) Leave() {
	if !n.Idle {
		n.giveUpLease()
	}
	n.listener.Close()
}

func (n *Node) ID() string {
	if l := n.lease.Load(); l.good() {
		return l.id
	}
	return ""
}

func (n *Node) Holds(id string) bool { return id != "" && id == n.ID() }

// Gone implements store.Node. A lease that this node has not heard of may be brand new, so it asks:
// the row is committed before the id is ever used, which makes its absence final.
func (n *Node) Gone(id string) bool {
	if _, live := (*n.peers.Load())[id]; live || id == n.lease.Load().id {
		return false
	}
	if n.ended.Contains(id) {
		return true
	}
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	var gone bool
	if err := n.DB.QueryRow(ctx, `SELECT NOT EXISTS (SELECT FROM nodes WHERE id = $1)`, id).Scan(&gone); err != nil || !gone {
		return false
	}
	n.ended.Add(id, struct{}{})
	return true
}

// Crowded implements store.Node: another node has less than half as much to do.
func (n *Node) Crowded(tasks int) bool {
	for _, theirs := range *n.peers.Load() {
		if tasks > 2*theirs+crowd {
			return true
		}
	}
	return false
}

func (n *Node) Dispatch(ctx context.Context, tx *db.Tx, batch []*store.Commit) error {
	if err := n.fence(ctx, tx, batch); err != nil {
		return err
	}
	return n.handOver(ctx, tx, batch)
}
