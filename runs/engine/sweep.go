package engine

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	// SweepEvery is how often a node should Sweep. The first one is how a restart recovers.
	SweepEvery = time.Second
	// sweepBatch tasks are woken at once, enough to fill a few group commits.
	sweepBatch = 256
	// sharedWindow is how many of the oldest due tasks a node draws its batch from, so that nodes which
	// work through one backlog seldom pick the same.
	sharedWindow = 16 * sweepBatch
)

// Sweep wakes every task that is due now. A task that stays due, because it cannot be decided, is tried once.
func (e *Engine) Sweep(ctx context.Context) error {
	stuck := map[string]bool{}
	var woken map[string]bool
	window := sweepBatch
	if e.store.Shared() {
		window = sharedWindow
	}
	for ctx.Err() == nil && e.store.MayCall() {
		due, err := e.store.Due(ctx, window+len(stuck))
		if err != nil {
			return err
		}
		rand.Shuffle(len(due), func(i, j int) { due[i], due[j] = due[j], due[i] })
		var group sync.WaitGroup
		next := map[string]bool{}
		for _, task := range due {
			if woken[task] {
				stuck[task] = true
			}
			if !stuck[task] && !next[task] && len(next) < sweepBatch {
				next[task] = true
				group.Go(func() { e.wakeTask(task) })
			}
		}
		group.Wait()
		if woken = next; len(due) < sweepBatch || len(next) == 0 {
			break
		}
	}
	return nil
}
