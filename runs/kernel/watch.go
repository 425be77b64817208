package kernel

import (
	"slices"

	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/runs/guard"
)

// Watch is what the loop rules know of one run.
type Watch struct {
	Memory guard.Memory `json:"memory"`
	// Stuck is a trip that takes effect at the run's next admission, so a run that is about to finish does.
	Stuck *guard.Trip `json:"stuck,omitempty"`
	// Suspect lists the model calls that a trip would mark as waste: from StallFrom, those since a step last
	// made progress, and before it, those since the projection last did.
	Suspect   []Spent `json:"suspect,omitempty"`
	StallFrom int     `json:"stall_from,omitempty"`
	// Lap lists the places visited since the projection was last judged.
	Lap        []string `json:"lap,omitempty"`
	Projection Ref      `json:"projection,omitempty"`
}

// Spent is what one model call took.
type Spent struct {
	Call   int          `json:"call"`
	At     int64        `json:"at"`
	Place  string       `json:"place,omitempty"`
	Model  string       `json:"model"`
	Input  int64        `json:"input"`
	Output int64        `json:"output"`
	Cost   money.Micros `json:"cost"`
}

const maxSuspects = 256

func (w *Watch) suspect(c Charge) {
	if len(w.Suspect) == maxSuspects {
		w.StallFrom = max(0, w.StallFrom-1)
	}
	w.Suspect = recent(w.Suspect, maxSuspects, Spent{c.Call, c.At, c.Place(), c.Model, c.Tokens.Input, c.Tokens.Output, c.Cost})
}

func (w *Watch) forgive() {
	w.Memory.Forgive()
	w.Stuck = nil
}

// judge takes the loop rules' verdict on a step.
func (d *decider) judge(r *Run, verdict guard.Verdict) {
	w := &r.Watch
	switch streak := w.Memory.Streak(); {
	case !verdict.Progress && (streak > 0 || verdict.Trip != nil):
		d.emit(r, Event{Type: Stalled, Number: r.Steps, Count: streak})
	case len(w.Lap) > 0 || w.Projection != "":
		w.StallFrom = len(w.Suspect)
	default:
		w.Suspect, w.StallFrom = nil, 0
	}
	d.notice(r, verdict.Trip)
}

// notice keeps a loop rule's trip for the next admission. In observe mode nothing is refused, so it counts the waste now.
func (d *decider) notice(r *Run, trip *guard.Trip) {
	switch {
	case trip == nil:
	case d.task.Observe:
		d.trip(r, trip)
		d.waste(r)
	case r.Watch.Stuck == nil:
		r.Watch.Stuck = trip
	}
}

func (d *decider) raiseStuck(r *Run) bool {
	trip := r.Watch.Stuck
	if trip == nil {
		return false
	}
	r.Watch.Stuck = nil
	if trip.Reason.IsLoop() {
		d.waste(r)
	}
	return d.trip(r, trip)
}

// visit notes a place in the workflow. Reaching one again closes a lap, and the projection is judged.
func (d *decider) visit(r *Run, place string) {
	if d.workflow.Progress == nil {
		return
	}
	if slices.Contains(r.Watch.Lap, place) {
		r.Watch.Lap = nil
		if projection, ok := d.eval(r, "progress", d.workflow.Progress); ok {
			d.project(r, projection)
		}
	}
	r.Watch.Lap = append(r.Watch.Lap, place)
}

func (d *decider) project(r *Run, projection []byte) {
	w := &r.Watch
	verdict := w.Memory.Project(r.Steps, projection, d.task.Limits)
	w.Projection = d.payloads.Put(projection)
	d.emit(r, Event{Type: Projected, Output: w.Projection, Progress: verdict.Progress})
	if verdict.Progress {
		w.Suspect, w.StallFrom = nil, 0
	}
	if verdict.Trip != nil {
		w.StallFrom = 0
	}
	d.notice(r, verdict.Trip)
}

// wasteStall counts the waste of a run that something other than a loop rule ends in a stall.
func (d *decider) wasteStall(r *Run) {
	if r.Watch.Memory.Streak() > 0 {
		d.waste(r)
	}
}

// waste marks the model calls since the last progress, each once.
func (d *decider) waste(r *Run) {
	w := &r.Watch
	event := Event{Type: Wasted, Tokens: &money.Tokens{}}
	for _, s := range w.Suspect[w.StallFrom:] {
		event.Calls, d.Wasted = append(event.Calls, s.Call), append(d.Wasted, s)
		event.Tokens.Input += s.Input
		event.Tokens.Output += s.Output
		event.Cost += s.Cost
	}
	if w.Suspect = w.Suspect[:w.StallFrom]; len(event.Calls) > 0 {
		d.book(r, Usage{WastedTokens: event.Tokens.Total(), WastedCost: event.Cost})
		d.emit(r, event)
	}
}
