package hub

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/wake"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
)

const (
	// usageEvery is how often a run is reported while only its usage changes.
	usageEvery = 500 * time.Millisecond
	// keptChanges is how far a viewer may lag, and maxChanged how many runs may wait for the reader.
	keptChanges = 4096
	maxChanged  = 50_000
	// The reader rests this long for each message to each viewer, up to usageEvery. A run's changes in that time become one.
	restPerDelivery = 2 * time.Microsecond
)

// overview is the reader of all root runs.
type overview struct {
	audience
	hub  *Hub
	tail *tail
	wake chan struct{}

	mu sync.Mutex
	// A task waits in one of these, with its root run, or with nil if another node changed it last.
	statuses, usages map[string]*view.Run
	lost             bool
}

// Overview joins the changes, from now on, to the root runs that the caller sees. Each message is a run without its output or detail.
func (h *Hub) Overview(who auth.Principal) (*Viewer, error) {
	if err := who.Require(auth.ReadFigures); err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.admit(who); err != nil {
		return nil, err
	}
	if h.overview == nil {
		h.overview = &overview{
			hub: h, tail: newTail(0, keptChanges), wake: make(chan struct{}, 1),
			statuses: map[string]*view.Run{}, usages: map[string]*view.Run{},
		}
		h.startReader(&h.overview.audience, h.overview.read)
	}
	o := h.overview
	o.viewers++
	return &Viewer{
		who: who, tail: o.tail, cursor: o.tail.end(),
		stored: func(context.Context, int64) ([]message, error) { return nil, ErrMissed },
		Leave:  func() { h.leave(who, &o.audience, func() { h.overview = nil }) },
	}, nil
}

func isRoot(r *kernel.Run) bool { return r.ID == view.TaskOf(r.ID) }

func (o *overview) changed(task string, root *view.Run, statusChanged bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	waiting := o.usages
	earlier, waits := o.usages[task]
	if was, urgent := o.statuses[task]; urgent {
		waiting, earlier, waits = o.statuses, was, true
	} else if statusChanged {
		waiting = o.statuses
		delete(o.usages, task)
		wake.Up(o.wake)
	}
	// Hints and commits arrive in no common order, so after a hint only the database knows the latest.
	if waits && earlier == nil {
		root = nil
	}
	if waiting[task] = root; len(waiting) > maxChanged {
		clear(waiting)
		o.lost = true
	}
}

func (o *overview) lose() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lost = true
	wake.Up(o.wake)
}

func (o *overview) read(ctx context.Context) {
	usageDue := time.Tick(usageEvery)
	for {
		withUsages := false
		select {
		case <-ctx.Done():
			return
		case <-usageDue:
			withUsages = true
		case <-o.wake:
		}
		changed, lost := o.take(withUsages)
		messages, err := o.encode(ctx, changed)
		if err != nil && ctx.Err() == nil {
			o.hub.log.Warn("the stream of all runs missed changes", "error", err)
		}
		if lost || err != nil {
			o.tail.skip()
		}
		o.tail.add(messages)
		o.hub.mu.RLock()
		deliveries := len(messages) * o.viewers
		o.hub.mu.RUnlock()
		wake.Sleep(ctx, max(o.hub.rest(), min(time.Duration(deliveries)*restPerDelivery, usageEvery)))
	}
}

func (o *overview) take(withUsages bool) (changed []map[string]*view.Run, lost bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	changed, lost = append(changed, o.statuses), o.lost
	o.statuses, o.lost = map[string]*view.Run{}, false
	if withUsages {
		changed, o.usages = append(changed, o.usages), map[string]*view.Run{}
	}
	return changed, lost
}

func (o *overview) encode(ctx context.Context, changed []map[string]*view.Run) ([]message, error) {
	var roots []view.Run
	var elsewhere []string
	for _, tasks := range changed {
		for task, root := range tasks {
			if root == nil {
				elsewhere = append(elsewhere, task)
			} else {
				roots = append(roots, *root)
			}
		}
	}
	read, err := o.hub.store.Roots(ctx, elsewhere)
	if err != nil {
		return nil, err
	}
	messages := make([]message, 0, len(roots)+len(read))
	for _, root := range append(roots, read...) {
		root.Detail, root.Output = "", nil
		text, err := json.Marshal(root)
		if err != nil {
			return nil, err
		}
		messages = append(messages, message{figures: text, tenant: root.Tenant})
	}
	return messages, nil
}
