package web

import (
	"context"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/runs/analyze/trace"
	"github.com/dizgin/dizgin/runs/query"
	"github.com/dizgin/dizgin/runs/view"
)

// The most that the cache keeps in memory. An event takes under a kilobyte; the trace read last stays whatever its size.
const (
	cachedTraces = 64
	cachedEvents = 100_000
)

// traceCache keeps the traces that people are looking at, so that a refresh reads only the new events.
type traceCache struct {
	reader *query.Reader

	mu     sync.Mutex
	byTask *simplelru.LRU[traceKey, *cachedTrace]
}

// traceKey keeps apart the copies from which the service may have left out different text.
type traceKey struct {
	task     string
	payloads bool
	// reader is set for one who reads only its own runs.
	reader string
}

type cachedTrace struct {
	mu    sync.Mutex
	trace trace.Trace
	// events is guarded by the cache's lock.
	events int64
}

func newTraceCache(reader *query.Reader) *traceCache {
	byTask, _ := simplelru.NewLRU[traceKey, *cachedTrace](cachedTraces, nil) // It fails only for a size below 1.
	return &traceCache{reader: reader, byTask: byTask}
}

// read brings a task's trace up to date and calls look with it under a lock, so look must keep no span.
func (c *traceCache) read(ctx context.Context, who auth.Principal, task string, look func(*trace.Trace) error) error {
	key := traceKey{task: task, payloads: who.Can(auth.ReadPayloads)}
	if view.ReadsOnlyItsOwn(who) {
		key.reader = who.ID
	}
	entry := c.entry(key)
	entry.mu.Lock()
	defer entry.mu.Unlock()
	for e, err := range c.reader.Trace(ctx, who, task, entry.trace.Seq) {
		if err != nil {
			return err
		}
		entry.trace.Add(e.Seq, e.At.UnixMilli(), e.Event)
	}
	c.evictOldest(entry, entry.trace.Seq)
	return look(&entry.trace)
}

func (c *traceCache) entry(key traceKey) *cachedTrace {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, ok := c.byTask.Get(key)
	if !ok {
		entry = &cachedTrace{}
		c.byTask.Add(key, entry)
	}
	return entry
}

// evictOldest notes an entry's size, and drops the traces read longest ago until the cache is within cachedEvents.
func (c *traceCache) evictOldest(entry *cachedTrace, events int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry.events = events
	var total int64
	for _, kept := range c.byTask.Values() {
		total += kept.events
	}
	for total > cachedEvents && c.byTask.Len() > 1 {
		_, oldest, _ := c.byTask.RemoveOldest()
		total -= oldest.events
	}
}
