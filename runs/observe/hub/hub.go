// Package hub carries commits to live viewers. Each watched run has one reader, which encodes an event
// once into a tail that all its viewers share. A viewer keeps its own cursor, so nothing ever waits for one.
package hub

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/query"
	"github.com/dizgin/dizgin/runs/store"
)

// How many viewers a node takes, and how many of them may be the keys and people of one tenant.
const (
	MaxViewers       = 10_000
	MaxTenantViewers = 2_000
)

// A reader rests after each delivery, for longer the more viewers there are. Under load several
// events then share one write, and the runs keep most of the processor.
const (
	restPerViewer = 20 * time.Microsecond
	longestRest   = 20 * time.Millisecond
)

// Hub serves the viewers of one node.
type Hub struct {
	store   *store.Store
	reader  *query.Reader
	log     *slog.Logger
	readers sync.WaitGroup
	viewers atomic.Int64

	mu       sync.RWMutex
	byTenant map[string]int
	traces   map[string][]*trace // by task
	overview *overview           // nil while nobody watches it
}

// New attaches a Hub to a store that has had no change yet.
func New(tasks *store.Store, reader *query.Reader, log *slog.Logger) *Hub {
	h := &Hub{store: tasks, reader: reader, log: log, byTenant: map[string]int{}, traces: map[string][]*trace{}}
	tasks.OnCommit(h.committed)
	tasks.OnRemote(h.changedElsewhere)
	return h
}

// Close waits for the readers, which end when their last viewers leave.
func (h *Hub) Close() { h.readers.Wait() }

// Viewers is how many are connected.
func (h *Hub) Viewers() int { return int(h.viewers.Load()) }

func (h *Hub) committed(c *store.Commit) {
	if h.viewers.Load() == 0 {
		return
	}
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, t := range h.traces[c.ID] {
		t.committed(c)
	}
	if h.overview != nil {
		h.overview.changed(c.ID, new(c.Root), slices.ContainsFunc(c.Runs, isRoot))
	}
}

func (h *Hub) changedElsewhere(task string, statusChanged bool) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, t := range h.traces[task] {
		t.hint()
	}
	switch {
	case h.overview == nil:
	case task == "": // Each trace finds what it missed at its next poll.
		h.overview.lose()
	default:
		h.overview.changed(task, nil, statusChanged)
	}
}

// audience is the viewers of one reader. The hub's lock guards it.
type audience struct {
	viewers int
	stop    context.CancelFunc
}

func (h *Hub) startReader(a *audience, read func(context.Context)) {
	ctx, stop := context.WithCancel(context.Background())
	a.stop = stop
	h.readers.Go(func() { read(ctx) })
}

// admit counts a viewer in. The caller holds the lock.
func (h *Hub) admit(who auth.Principal) error {
	if h.viewers.Load() >= MaxViewers {
		return problem.New(problem.Overloaded, "too_many_streams", "This node has %d streams open, which is the most. Try again shortly.", MaxViewers)
	}
	if who.Tenant != "" && h.byTenant[who.Tenant] >= MaxTenantViewers {
		return problem.New(problem.Overloaded, "too_many_streams", "Your tenant has %d streams open on this node, which is the most. Close some.", MaxTenantViewers)
	}
	h.viewers.Add(1)
	h.byTenant[who.Tenant]++
	return nil
}

// leave counts a viewer out. After an audience's last, it stops the reader and calls forget under the lock.
func (h *Hub) leave(who auth.Principal, a *audience, forget func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.viewers.Add(-1)
	h.byTenant[who.Tenant]--
	if a.viewers--; a.viewers == 0 {
		a.stop()
		forget()
	}
}

func (h *Hub) rest() time.Duration {
	return min(time.Duration(h.viewers.Load())*restPerViewer, longestRest)
}
