package view

import (
	"time"

	"github.com/dizgin/dizgin/runs/kernel"
)

// Event is one line of a trace. A root run's trace includes its children's events.
type Event struct {
	Seq int64     `json:"seq" doc:"Counts from 1, with no gaps."`
	At  time.Time `json:"at"`
	kernel.Event
}

// Numbered gives the events of one transition their places in the task's trace, which end at lastSeq.
func Numbered(task string, events []kernel.Event, lastSeq, at int64) []Event {
	trace := make([]Event, len(events))
	for i, e := range events {
		if e.Run == "" {
			e.Run = task
		}
		trace[i] = Event{Seq: lastSeq - int64(len(events)-1-i), At: TimeOf(at), Event: e}
	}
	return trace
}
