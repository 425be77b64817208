package query

import (
	"context"
	"iter"
	"strconv"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
)

// Trace yields a run's events after that seq. A child's trace is its own and its descendants' part of the task's, numbered from 1.
func (r *Reader) Trace(ctx context.Context, who auth.Principal, id string, after int64) iter.Seq2[view.Event, error] {
	return func(yield func(view.Event, error) bool) {
		run, err := r.Summary(ctx, who, id)
		if err != nil {
			yield(view.Event{}, err)
			return
		}
		events := r.store.Events(ctx, run.Task, after)
		if run.ID != run.Task {
			events = r.childEvents(ctx, run, after)
		}
		grant := run.Owner.Grant(who)
		for e, err := range events {
			if !yield(e.For(grant), err) {
				return
			}
		}
	}
}

func (r *Reader) childEvents(ctx context.Context, run view.Run, after int64) iter.Seq2[view.Event, error] {
	return func(yield func(view.Event, error) bool) {
		root, err := r.store.Row(ctx, run.Task)
		if err != nil {
			yield(view.Event{}, err)
			return
		}
		family, seq := map[string]bool{run.ID: true}, int64(0)
		for e, err := range r.store.Events(ctx, run.Task, run.FirstSeq-1) {
			if err != nil {
				yield(e, err)
				return
			}
			if e.Type == kernel.RunStarted && family[e.Parent] {
				family[e.Run] = true
			}
			if !family[e.Run] {
				continue
			}
			seq++
			if e.Seq = seq; seq > after && !yield(e, nil) {
				return
			}
			// Nothing follows a hosted child's success, so the rest of a large task need not be read. A sub-agent may be asked again.
			if root.Kind == kernel.Hosted && e.Run == run.ID && e.Type == kernel.RunEnded && e.Status == string(kernel.Succeeded) {
				return
			}
		}
	}
}

// Events is one page of Trace. Its cursor is a seq.
func (r *Reader) Events(ctx context.Context, who auth.Principal, id string, after int64, limit int) (listing.Page[view.Event], error) {
	paging := listing.Paging{Limit: limit}
	var events []view.Event
	for e, err := range r.Trace(ctx, who, id, after) {
		if err != nil {
			return listing.Page[view.Event]{}, err
		}
		if events = append(events, e); len(events) > paging.Size() {
			break
		}
	}
	return listing.Of(events, paging, func(e view.Event) string { return strconv.FormatInt(e.Seq, 10) }), nil
}
