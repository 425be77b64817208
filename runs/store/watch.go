package store

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/wake"
	"github.com/dizgin/dizgin/runs/view"
)

// changesTopic carries the tasks that a node has just changed, separated by spaces.
// A "!" after one says that a status changed.
const changesTopic = "changes"

// watchers tells those who wait that a status in a task has changed, here or on another node. A signal is only a hint to read again.
type watchers struct {
	mu     sync.Mutex
	byTask map[string]map[*Watcher]struct{}
	remote []func(task string, statusChanged bool)
}

// Watcher is one who waits on a task.
type Watcher struct {
	// Changed gets a signal after a run of the task changes its status. Signals that are not taken merge into one.
	Changed chan struct{}
	// Succeeded holds the run with its output, if the commit that ended it had that at hand.
	Succeeded atomic.Pointer[view.Run]
}

// Watch adds a Watcher, until stop is called.
func (s *Store) Watch(task string) (added *Watcher, stop func()) {
	w, added := &s.watchers, &Watcher{Changed: make(chan struct{}, 1)}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byTask[task] == nil {
		w.byTask[task] = map[*Watcher]struct{}{}
	}
	w.byTask[task][added] = struct{}{}
	return added, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(w.byTask[task], added); len(w.byTask[task]) == 0 {
			delete(w.byTask, task)
		}
	}
}

// OnRemote adds a function that hears of the tasks that other nodes change, and of "" when some may have been missed. It must not block.
func (s *Store) OnRemote(hear func(task string, statusChanged bool)) {
	s.watchers.mu.Lock()
	defer s.watchers.mu.Unlock()
	s.watchers.remote = append(s.watchers.remote, hear)
}

func (w *watchers) tell(c *Commit) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for one := range w.byTask[c.ID] {
		one.Succeeded.Store(c.whole)
	}
	w.signal(c.ID, len(c.Runs) > 0)
}

func (w *watchers) signal(task string, statusChanged bool) {
	if statusChanged {
		for one := range w.byTask[task] {
			wake.Up(one.Changed)
		}
	}
}

func (w *watchers) signalAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for task := range w.byTask {
		w.signal(task, true)
	}
}

func (w *watchers) hear(payload string) {
	if payload == "" {
		w.signalAll()
	}
	w.mu.Lock()
	remote := w.remote
	for entry := range strings.FieldsSeq(payload) {
		w.signal(strings.CutSuffix(entry, "!"))
	}
	w.mu.Unlock()
	for _, hear := range remote {
		for entry := range strings.SplitSeq(payload, " ") {
			hear(strings.CutSuffix(entry, "!"))
		}
	}
}

// tasksPerHint keeps a hint under PostgreSQL's limit on a notification.
const tasksPerHint = 300

func announce(ctx context.Context, tx *db.Tx, batch []*Commit) error {
	for some := range slices.Chunk(batch, tasksPerHint) {
		entries := make([]string, len(some))
		for i, c := range some {
			if entries[i] = c.ID; len(c.Runs) > 0 {
				entries[i] += "!"
			}
		}
		if err := tx.Notify(ctx, changesTopic, strings.Join(entries, " ")); err != nil {
			return err
		}
	}
	return nil
}
