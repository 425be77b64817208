package runs

import (
	"context"
	"fmt"
	"iter"
	"strconv"
	"time"

	json "github.com/goccy/go-json"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/runs/kernel"
)

// Event is one line of a trace. A root run's trace includes its children's events.
type Event struct {
	Seq int64     `json:"seq" doc:"Counts from 1, with no gaps."`
	At  time.Time `json:"at"`
	kernel.Event
}

func numbered(task string, events []kernel.Event, lastSeq, at int64) []Event {
	trace := make([]Event, len(events))
	for i, e := range events {
		if e.Run == "" {
			e.Run = task
		}
		trace[i] = Event{Seq: lastSeq - int64(len(events)-1-i), At: timeOf(at), Event: e}
	}
	return trace
}

// Trace gives the transition's events as readers get them.
func (c *Commit) Trace() []Event { return numbered(c.ID, c.Events, c.LastSeq, c.At) }

// record is one stored transition.
type record struct {
	lastSeq, version, at int64
	input, events        []byte
}

const recordsPerRead = 256

// records yields a task's transitions in order, from the one that has the event after that seq.
// It reads them a few at a time, so it holds neither the whole record nor a connection.
func (s *Service) records(ctx context.Context, task string, afterSeq int64, withInput bool) iter.Seq2[record, error] {
	input := "NULL"
	if withInput {
		input = "input"
	}
	return func(yield func(record, error) bool) {
		last := record{lastSeq: afterSeq + 1}
		for {
			rows, err := db.All(ctx, s.DB, func(row db.Scanner) (r record, err error) {
				err = row.Scan(&r.lastSeq, &r.version, &r.at, &r.input, &r.events)
				return r, err
			}, `SELECT last_seq, state_version, at, `+input+`, events FROM transitions
			    WHERE task_id = $1 AND last_seq >= $2 AND state_version > $3 ORDER BY last_seq, state_version LIMIT `+strconv.Itoa(recordsPerRead),
				task, last.lastSeq, last.version)
			if err != nil {
				yield(record{}, fmt.Errorf("read the record of task %s: %w", task, err))
				return
			}
			for _, last = range rows {
				if !yield(last, nil) {
					return
				}
			}
			if len(rows) < recordsPerRead {
				return
			}
		}
	}
}

// TaskEvents yields a task's events after that seq, unfiltered. The caller has authorised the read.
func (s *Service) TaskEvents(ctx context.Context, task string, after int64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for r, err := range s.records(ctx, task, after, false) {
			var events []kernel.Event
			if err == nil {
				err = json.Unmarshal(r.events, &events)
			}
			if err != nil {
				yield(Event{}, err)
				return
			}
			for _, e := range numbered(task, events, r.lastSeq, r.at) {
				if e.Seq > after && !yield(e, nil) {
					return
				}
			}
		}
	}
}

// Trace yields a run's events after that seq. A child's trace is its own and its descendants' part of the task's, numbered from 1.
func (s *Service) Trace(ctx context.Context, who auth.Principal, id string, after int64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		run, err := s.Summary(ctx, who, id)
		if err != nil {
			yield(Event{}, err)
			return
		}
		events := s.TaskEvents(ctx, run.Task, after)
		if run.ID != run.Task {
			events = s.childEvents(ctx, run, after)
		}
		grant := run.owner.grant(who)
		for e, err := range events {
			if !yield(e.For(grant), err) {
				return
			}
		}
	}
}

func (s *Service) childEvents(ctx context.Context, run Run, after int64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		family, seq := map[string]bool{run.ID: true}, int64(0)
		for e, err := range s.TaskEvents(ctx, run.Task, run.firstSeq-1) {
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
			// Nothing follows a success, so the rest of a large task need not be read.
			if e.Run == run.ID && e.Type == kernel.RunEnded && e.Status == string(kernel.Succeeded) {
				return
			}
		}
	}
}

// Events is one page of Trace. Its cursor is a seq.
func (s *Service) Events(ctx context.Context, who auth.Principal, id string, after int64, limit int) (listing.Page[Event], error) {
	paging := listing.Paging{Limit: limit}
	var events []Event
	for e, err := range s.Trace(ctx, who, id, after) {
		if err != nil {
			return listing.Page[Event]{}, err
		}
		if events = append(events, e); len(events) > paging.Size() {
			break
		}
	}
	return listing.Of(events, paging, func(e Event) string { return strconv.FormatInt(e.Seq, 10) }), nil
}
