package db

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dizgin/dizgin/internal/problem"
)

const (
	// maxBatch keeps one transaction, and so its locks, short.
	maxBatch = 512
	// After a batch of busyBatch, the next gathers for up to gatherTime. On a disk that syncs quickly a busy node
	// would otherwise spend its cores on many small commits.
	busyBatch  = 8
	gatherTime = 2 * time.Millisecond
	// closeGrace is how long Close waits for a database that does not answer.
	closeGrace = 5 * time.Second
)

// ErrClosed is returned by Commit after Close.
var ErrClosed = problem.New(problem.Unavailable, "shutting_down", "The server is shutting down. Try again shortly.")

// Refused is the error by which an apply function turns items away, by their index in its slice.
// The transaction rolls back, those items get their errors, and the rest are applied again.
type Refused map[int]error

func (r Refused) Error() string { return fmt.Sprintf("%d items were refused", len(r)) }

// Refuse turns away the items that match, for that cause. It gives nil if none does.
func Refuse[T any](items []T, cause error, matches func(T) bool) error {
	refused := Refused{}
	for i, item := range items {
		if matches(item) {
			refused[i] = cause
		}
	}
	if len(refused) == 0 {
		return nil
	}
	return refused
}

// Batcher is group commit: the items that arrive during one transaction share the next.
// An item that arrives alone is committed at once.
type Batcher[T any] struct {
	// Callers says how many may commit soon. Set it before the first Commit; by default it is more than a batch holds.
	Callers func() int

	db    *DB
	apply func(context.Context, *Tx, []T) error

	mu      sync.RWMutex // held for writing to close queue
	queue   chan pending[T]
	closing chan struct{}
	close   func()
	done    chan struct{}
	life    context.Context

	// turn is held while a batch is written, and lastSize is the size of the latest.
	turn     sync.Mutex
	lastSize atomic.Int64
}

type pending[T any] struct {
	item   T
	result chan error
}

// NewBatcher starts a Batcher. apply must be safe to run again: an error or a panic is traced to
// its item by splitting the batch, and an outage is retried until it ends or Close is called.
func NewBatcher[T any](d *DB, apply func(context.Context, *Tx, []T) error) *Batcher[T] {
	b := &Batcher[T]{
		db: d, apply: apply, Callers: func() int { return 2 * maxBatch },
		queue: make(chan pending[T], maxBatch), closing: make(chan struct{}), done: make(chan struct{}),
	}
	ctx, abandon := context.WithCancel(d.life)
	b.close = sync.OnceFunc(func() {
		defer abandon()
		defer time.AfterFunc(closeGrace, abandon).Stop()
		close(b.closing)
		b.mu.Lock()
		close(b.queue)
		b.mu.Unlock()
		<-b.done
	})
	b.life = ctx
	go b.run(ctx)
	return b
}

// Commit returns nil once item is durable.
func (b *Batcher[T]) Commit(item T) error {
	result := make(chan error, 1)
	b.mu.RLock()
	select {
	case <-b.closing:
		result <- ErrClosed
	default:
		// On a quiet node the caller writes for itself, which saves waking another thread and being woken by it.
		if b.lastSize.Load() <= 1 && len(b.queue) == 0 && b.turn.TryLock() {
			b.settle(b.life, []pending[T]{{item, result}})
			b.turn.Unlock()
		} else {
			b.queue <- pending[T]{item, result}
		}
	}
	b.mu.RUnlock()
	return <-result
}

// Close commits what is queued, without waiting out an outage, and refuses what comes later.
func (b *Batcher[T]) Close() { b.close() }

func (b *Batcher[T]) run(ctx context.Context) {
	defer close(b.done)
	batch := make([]pending[T], 0, maxBatch)
	for first := range b.queue {
		// Goroutines that are ready to run may be about to commit too. With none, this returns at once.
		runtime.Gosched()
		batch = append(batch[:0], first)
		if b.lastSize.Load() >= busyBatch {
			batch = b.gather(batch)
		}
		b.turn.Lock()
		for range min(len(b.queue), maxBatch-len(batch)) {
			batch = append(batch, <-b.queue)
		}
		b.lastSize.Store(int64(len(batch)))
		b.settle(ctx, batch)
		b.turn.Unlock()
		clear(batch)
	}
}

// gather waits a moment for half of the callers. The other half keeps the cores busy during the commit.
func (b *Batcher[T]) gather(batch []pending[T]) []pending[T] {
	timeout := time.After(gatherTime)
	for wanted := min(b.Callers()/2, maxBatch); len(batch) < wanted; {
		select {
		case next, open := <-b.queue:
			if !open {
				return batch
			}
			batch = append(batch, next)
		case <-timeout:
			return batch
		}
	}
	return batch
}

// settle gives every item of the batch its result.
func (b *Batcher[T]) settle(ctx context.Context, batch []pending[T]) {
	for len(batch) > 0 {
		err := b.write(ctx, batch)
		refused, _ := errors.AsType[Refused](err)
		if rest := answerRefused(batch, refused); len(rest) < len(batch) {
			batch = rest
			continue
		}
		if err != nil && len(batch) > 1 && ctx.Err() == nil && !errors.Is(err, errOutage) && !errors.Is(err, ErrOutcomeUnknown) {
			b.settle(ctx, batch[:len(batch)/2])
			batch = batch[len(batch)/2:]
			continue
		}
		for _, p := range batch {
			p.result <- err
		}
		return
	}
}

// answerRefused gives the refused items their errors and returns the others.
func answerRefused[T any](batch []pending[T], refused Refused) []pending[T] {
	if len(refused) == 0 {
		return batch
	}
	rest := batch[:0]
	for i, p := range batch {
		if err, ok := refused[i]; ok {
			p.result <- err
		} else {
			rest = append(rest, p)
		}
	}
	return rest
}

// write tries the batch until it meets anything but an outage.
func (b *Batcher[T]) write(ctx context.Context, batch []pending[T]) error {
	attempt := func(t *Tx) (err error) {
		defer func() {
			if r := recover(); r != nil {
				err = fmt.Errorf("panic in a transaction: %v\n%s", r, debug.Stack())
			}
		}()
		items := make([]T, len(batch))
		for i, p := range batch {
			items[i] = p.item
		}
		if !b.db.Shared() {
			return b.apply(context.Background(), t, items) // SQLite has no network to wait for
		}
		return b.apply(ctx, t, items)
	}
	err := b.db.Write(ctx, attempt)
	if !errors.Is(err, errOutage) {
		return err
	}
	b.db.stalled.Add(1)
	defer b.db.stalled.Add(-1)
	var wait backoff
	for errors.Is(err, errOutage) && wait.sleep(b.closing) {
		err = b.db.Write(ctx, attempt)
	}
	return err
}
