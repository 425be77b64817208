package runs

import (
	"context"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
)

// trustMemory is how long a waiter believes this node that a run is at work. Another node may just have ended it.
const trustMemory = time.Second

// Await is Get, once the run is over or waits on a person, or after that long.
func (s *Service) Await(ctx context.Context, who auth.Principal, id string, patience time.Duration) (Run, error) {
	if patience <= 0 {
		return s.Get(ctx, who, id)
	}
	if s.DB.Damaged() {
		return Run{}, db.ErrDamaged // This node would never see the run go on.
	}
	watcher, stop := s.watchers.add(TaskOf(id), true)
	defer stop()
	until := time.Now().Add(patience)
	for working := s.live.working(id); ; working = nil {
		var origin Origin
		left := time.Until(until)
		if working != nil && who.Sees(working.tenant) {
			origin, left = working.Origin, min(left, trustMemory)
		} else if row, err := s.Summary(ctx, who, id); err != nil || row.Settled() || left <= 0 {
			return s.Get(ctx, who, id)
		} else {
			origin = Origin{By: row.StartedBy, Name: row.Name}
		}
		select {
		case <-watcher.signal:
			if whole := watcher.whole.Load(); whole != nil {
				run := *whole
				run.Name, run.StartedBy, run.owner = origin.Name, origin.By, owner{key: origin.By}
				return run.For(who), nil
			}
		case <-time.After(left):
		case <-ctx.Done():
			return Run{}, ctx.Err()
		}
	}
}
