package hub

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/wake"
	"github.com/dizgin/dizgin/runs/store"
	"github.com/dizgin/dizgin/runs/view"
)

const (
	// keptEvents is how far a viewer may lag before it reads from the database by itself.
	keptEvents = 512
	// pollEvery finds the events whose hint was lost, where other nodes write too.
	pollEvery = 2 * time.Second
	// A child's events are picked from all its task's, so its reader rests this many times as long as it read.
	restPerRead = 3
)

// trace is the reader of one run. Its messages are numbered by seq.
type trace struct {
	audience
	hub  *Hub
	run  string
	tail *tail
	wake chan struct{}

	mu sync.Mutex
	// local is the events that this node has committed since the reader last looked; unread says that the database may have others.
	local  []view.Event
	unread bool
}

// Trace joins a run's events after that seq: the same as the reader's Trace gives the caller, and then those to come.
func (h *Hub) Trace(ctx context.Context, who auth.Principal, run string, after int64) (*Viewer, error) {
	// This read authorises the viewer. It also shows that the cursor is an event's, and so fit for a reader that others will share.
	known := int64(0)
	for e, err := range h.reader.Trace(ctx, who, run, max(after-1, 0)) {
		if err != nil {
			return nil, err
		}
		known = min(e.Seq, after)
		break
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.admit(who); err != nil {
		return nil, err
	}
	task, t := view.TaskOf(run), (*trace)(nil)
	if i := slices.IndexFunc(h.traces[task], func(t *trace) bool { return t.run == run }); i >= 0 {
		t = h.traces[task][i]
	} else {
		t = &trace{hub: h, run: run, tail: newTail(known, keptEvents), wake: make(chan struct{}, 1)}
		h.traces[task] = append(h.traces[task], t)
		t.hint()
		h.startReader(&t.audience, t.read)
	}
	t.viewers++
	forget := func() {
		if h.traces[task] = slices.DeleteFunc(h.traces[task], func(other *trace) bool { return other == t }); len(h.traces[task]) == 0 {
			delete(h.traces, task)
		}
	}
	return &Viewer{
		who: who, tail: t.tail, cursor: after, stored: t.behind,
		grant: func(ctx context.Context) (view.Grant, error) { return h.reader.Grant(ctx, who, task) },
		Leave: func() { h.leave(who, &t.audience, forget) },
	}, nil
}

func (t *trace) committed(c *store.Commit) {
	if len(c.Events) == 0 {
		return
	}
	t.mu.Lock()
	if t.run == c.ID && len(t.local)+len(c.Events) <= keptEvents {
		t.local = append(t.local, c.Trace()...)
	} else {
		t.unread = true
	}
	t.mu.Unlock()
	wake.Up(t.wake)
}

func (t *trace) hint() {
	t.mu.Lock()
	t.unread = true
	t.mu.Unlock()
	wake.Up(t.wake)
}

func (t *trace) read(ctx context.Context) {
	var poll <-chan time.Time
	if t.hub.store.Shared() {
		poll = time.Tick(pollEvery)
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-poll:
			t.hint()
			continue
		case <-t.wake:
		}
		rest, err := t.advance(ctx)
		switch {
		case problem.Is(err, problem.NotFound): // Retention has deleted the run.
			return
		case err != nil && ctx.Err() == nil:
			t.hub.log.Warn("a stream waits for the database", "run", t.run, "error", err)
			t.hint()
			rest = pollEvery
		}
		wake.Sleep(ctx, max(rest, t.hub.rest()))
	}
}

// advance adds what is new to the tail, from memory where that leaves no gap. It gives the rest that its reads call for.
func (t *trace) advance(ctx context.Context) (rest time.Duration, err error) {
	t.mu.Lock()
	local, unread := t.local, t.unread
	t.local, t.unread = nil, false
	t.mu.Unlock()

	var messages []message
	for _, e := range local {
		if next := t.tail.end() + int64(len(messages)) + 1; e.Seq > next {
			unread = true
		} else if e.Seq == next {
			m, err := encodeEvent(e)
			if err != nil {
				return 0, err
			}
			messages = append(messages, m)
		}
	}
	t.tail.add(messages)

	began := time.Now()
	for unread {
		if messages, err = t.stored(ctx, t.tail.end()); err != nil {
			return 0, err
		}
		t.tail.add(messages)
		unread = len(messages) == keptEvents
	}
	if t.run == view.TaskOf(t.run) {
		return 0, nil
	}
	return restPerRead * time.Since(began), nil
}

// stored reads the next events from the database, for any viewer: encodeEvent hides what some may not see.
func (t *trace) stored(ctx context.Context, after int64) (messages []message, err error) {
	events := t.hub.store.Events(ctx, t.run, after)
	if t.run != view.TaskOf(t.run) {
		events = t.hub.reader.Trace(ctx, auth.Principal{Role: auth.Admin}, t.run, after)
	}
	for e, err := range events {
		var m message
		if err == nil {
			m, err = encodeEvent(e)
		}
		if err != nil {
			return nil, err
		}
		if messages = append(messages, m); len(messages) == keptEvents {
			break
		}
	}
	return messages, nil
}

// behind is stored for a viewer that the tail has passed, so events must be there.
func (t *trace) behind(ctx context.Context, after int64) ([]message, error) {
	messages, err := t.stored(ctx, after)
	if err == nil && len(messages) == 0 {
		err = problem.New(problem.NotFound, "run_not_found", "The run has been deleted.")
	}
	return messages, err
}

func encodeEvent(e view.Event) (m message, err error) {
	if m.full, err = json.Marshal(e); err != nil {
		return m, err
	}
	m.at = e.At
	if m.figures, err = json.Marshal(e.For(view.Grant{})); bytes.Equal(m.figures, m.full) {
		m.full = nil
	}
	return m, err
}
