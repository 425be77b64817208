package runs

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/wake"
)

// changesTopic carries the tasks that a node has just changed, separated by spaces.
// A "!" after one says that a status changed.
const changesTopic = "changes"

// watchers tells readers that a task has changed, here or on another node. A signal is only a hint to read again.
type watchers struct {
	mu     sync.Mutex
	byTask map[string]map[*watcher]struct{}
	remote []func(task string, statusChanged bool)
}

type watcher struct {
	signal     chan struct{}
	statusOnly bool
	whole      atomic.Pointer[Run]
}

// Watch signals after each change of a task. Signals that are not taken merge into one, so a slow reader holds nothing up.
func (s *Service) Watch(task string) (changed <-chan struct{}, stop func()) {
	added, stop := s.watchers.add(task, false)
	return added.signal, stop
}

// OnRemote adds a function that hears of the tasks that other nodes change, and of "" when some may have been missed. It must not block.
func (s *Service) OnRemote(hear func(task string, statusChanged bool)) {
	s.watchers.mu.Lock()
	defer s.watchers.mu.Unlock()
	s.watchers.remote = append(s.watchers.remote, hear)
}

func (w *watchers) add(task string, statusOnly bool) (*watcher, func()) {
	added := &watcher{signal: make(chan struct{}, 1), statusOnly: statusOnly}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byTask == nil {
		w.byTask = map[string]map[*watcher]struct{}{}
	}
	if w.byTask[task] == nil {
		w.byTask[task] = map[*watcher]struct{}{}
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

func (w *watchers) tell(c *Commit) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for one := range w.byTask[c.ID] {
		one.whole.Store(c.whole)
	}
	w.signal(c.ID, len(c.Runs) > 0)
}

func (w *watchers) signal(task string, statusChanged bool) {
	for one := range w.byTask[task] {
		if statusChanged || !one.statusOnly {
			wake.Up(one.signal)
		}
	}
}

func (w *watchers) hear(payload string) {
	w.mu.Lock()
	remote := w.remote
	if payload == "" {
		for task := range w.byTask {
			w.signal(task, true)
		}
	}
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
	for ; len(batch) > 0; batch = batch[min(len(batch), tasksPerHint):] {
		entries := make([]string, min(len(batch), tasksPerHint))
		for i := range entries {
			if entries[i] = batch[i].ID; len(batch[i].Runs) > 0 {
				entries[i] += "!"
			}
		}
		if err := tx.Notify(ctx, changesTopic, strings.Join(entries, " ")); err != nil {
			return err
		}
	}
	return nil
}
