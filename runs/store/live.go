package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
)

// liveTask is a task in memory. Its lock puts one node's transitions of the task in order;
// the version check in the commit does the same between nodes.
type liveTask struct {
	sync.Mutex
	id    string
	users int // guarded by liveTasks.mu

	// task is nil until it is loaded. The other fields are its row as last stored.
	task             *kernel.Task
	state            []byte
	tally            []byte
	version, lastSeq int64
	owner            string
	wakeAt           int64
	payloads         *Payloads
	// restored is when the task was found in a restored backup, or zero.
	restored int64
	// busy is set while a result is expected from this node. Otherwise the task holds no memory.
	busy bool
	// counted is set while liveTasks.busy includes it, under that tenant.
	counted bool
	tenant  string
	// working is set from the task's start on this node until it first pauses or ends.
	working atomic.Pointer[WorkingRun]
}

// WorkingRun is what a caller who waits for a task must know of it.
type WorkingRun struct {
	Tenant string
	Origin
}

type liveTasks struct {
	mu   sync.Mutex
	byID map[string]*liveTask
	busy tenantCounts
}

func (l *liveTasks) acquire(id string) *liveTask {
	l.mu.Lock()
	live := l.byID[id]
	if live == nil {
		live = &liveTask{id: id}
		l.byID[id] = live
	}
	live.users++
	l.mu.Unlock()
	live.Lock()
	return live
}

func (l *liveTasks) release(live *liveTask) {
	if live.busy && !live.counted {
		l.busy.add(live.tenant, 1)
	} else if live.counted && !live.busy {
		l.busy.add(live.tenant, -1)
	}
	live.counted = live.busy
	l.mu.Lock()
	if live.users--; live.users == 0 && !live.busy {
		delete(l.byID, live.id)
	}
	l.mu.Unlock()
	live.Unlock()
}

func (s *Store) load(ctx context.Context, live *liveTask, starting bool) error {
	if live.task != nil {
		return nil
	}
	live.payloads = s.Payloads(ctx, live.id)
	if starting {
		live.task, live.payloads.packing = &kernel.Task{}, true
		return nil
	}
	if live.state == nil {
		err := s.db.QueryRow(ctx, `SELECT state_version, last_seq, owner, available_at, tally, state,
			COALESCE((SELECT at FROM restored_tasks WHERE id = $1), 0) FROM tasks WHERE id = $1`, live.id).
			Scan(&live.version, &live.lastSeq, &live.owner, &live.wakeAt, &live.tally, &live.state, &live.restored)
		if errors.Is(err, sql.ErrNoRows) {
			return view.ErrNoRun(live.id)
		} else if err != nil {
			return fmt.Errorf("load task %s: %w", live.id, err)
		}
	}
	var err error
	live.task, err = kernel.Decode(live.state)
	return err
}

// rollBack drops a decision that was not stored. The next one starts from the last stored state.
func (l *liveTask) rollBack() { l.task = nil }

// forget drops the stored state too, since another writer may have replaced it.
func (l *liveTask) forget() {
	l.task, l.state, l.busy = nil, nil, false
	l.working.Store(nil)
}

func (l *liveTask) committed(c *Commit) {
	l.state, l.version, l.lastSeq, l.owner, l.wakeAt = c.state, c.StateVersion, c.LastSeq, c.owner, c.WakeAt
	l.tally, l.tenant = c.tally, c.Tenant
	// A guarded program sends its history again, so its messages would only weigh on every open call.
	if l.payloads.Stored(); c.Root.Kind == kernel.Guarded {
		l.payloads.empty()
	}
	if l.busy = c.calling; !l.busy || c.Root.Settled() {
		l.working.Store(nil)
	} else if origin := c.change.Origin; origin != nil {
		l.working.Store(&WorkingRun{c.Tenant, *origin})
	}
}

// Working gives nil unless this node knows the task to be at work.
func (s *Store) Working(id string) *WorkingRun {
	s.live.mu.Lock()
	defer s.live.mu.Unlock()
	if live := s.live.byID[id]; live != nil {
		return live.working.Load()
	}
	return nil
}

// AtWork is how many tasks have a call or a decision under way on this node.
func (s *Store) AtWork() int {
	s.live.mu.Lock()
	defer s.live.mu.Unlock()
	return len(s.live.byID)
}

// TasksAtWork lists those that AtWork counts.
func (s *Store) TasksAtWork() []string {
	s.live.mu.Lock()
	defer s.live.mu.Unlock()
	return slices.Collect(maps.Keys(s.live.byID))
}
