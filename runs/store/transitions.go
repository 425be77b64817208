package store

import (
	"context"
	"fmt"
	"iter"
	"strconv"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/format/stored"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
)

// Transition is a stored decision: its input and its events, as JSON.
type Transition struct {
	LastSeq, StateVersion, At int64
	Input, Events             []byte
}

const transitionsPerRead = 256

// transitions yields a task's transitions in order, from the one that has the event after that seq.
// It reads them a few at a time, so it holds neither all of them nor a connection.
func (s *Store) transitions(ctx context.Context, task string, afterSeq int64, withInput bool) iter.Seq2[Transition, error] {
	input := "NULL"
	if withInput {
		input = "input"
	}
	return func(yield func(Transition, error) bool) {
		last := Transition{LastSeq: afterSeq + 1}
		for {
			rows, err := db.All(ctx, s.db, db.Into(func(r *Transition) []any {
				return []any{&r.LastSeq, &r.StateVersion, &r.At, &r.Input, &r.Events}
			}), `SELECT last_seq, state_version, at, `+input+`, events FROM transitions
			    WHERE task_id = $1 AND last_seq >= $2 AND state_version > $3 ORDER BY last_seq, state_version LIMIT `+strconv.Itoa(transitionsPerRead),
				task, last.LastSeq, last.StateVersion)
			if err != nil {
				yield(Transition{}, fmt.Errorf("read the transitions of task %s: %w", task, err))
				return
			}
			for _, last = range rows {
				if !yield(last, nil) {
					return
				}
			}
			if len(rows) < transitionsPerRead {
				return
			}
		}
	}
}

// Events yields a task's events after that seq.
func (s *Store) Events(ctx context.Context, task string, after int64) iter.Seq2[view.Event, error] {
	return func(yield func(view.Event, error) bool) {
		for r, err := range s.transitions(ctx, task, after, false) {
			var events []kernel.Event
			if err == nil {
				err = stored.Decode(r.Events, &events)
			}
			if err != nil {
				yield(view.Event{}, err)
				return
			}
			for _, e := range view.Numbered(task, events, r.LastSeq, r.At) {
				if e.Seq > after && !yield(e, nil) {
					return
				}
			}
		}
	}
}

// EachInput passes a task's transitions, in order and with their inputs decoded, to a function until it fails or returns false.
func (s *Store) EachInput(ctx context.Context, task string, take func(Transition, *kernel.Input) (more bool, err error)) error {
	for t, err := range s.transitions(ctx, task, 0, true) {
		var in kernel.Input
		if err == nil {
			err = stored.Decode(t.Input, &in)
		}
		if err != nil {
			return err
		}
		if more, err := take(t, &in); err != nil || !more {
			return err
		}
	}
	return nil
}
