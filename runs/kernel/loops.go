package kernel

import (
	"slices"

	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/runs/guard"
)

// LoopState is what the loop rules know of one run.
type LoopState struct {
	Memory guard.Memory `json:"memory"`
	// PendingTrip is a trip that takes effect at the run's next admission, so a run that is about to finish does.
	PendingTrip *guard.Trip `json:"stuck,omitempty"`
	// Suspect lists the model calls that a trip would mark as waste. Those from index StallFrom on came after the last step
	// that made progress. The earlier ones came after the projection last changed, and count only if that rule trips.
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

func (w *LoopState) addSuspect(c Charge) {
	if len(w.Suspect) == maxSuspects {
		w.StallFrom = max(0, w.StallFrom-1)
	}
	w.Suspect = appendBounded(w.Suspect, maxSuspects, Spent{c.Call, c.At, c.Place(), c.Model, c.Tokens.Input, c.Tokens.Output, c.Cost})
}

func (w *LoopState) forgive() {
	w.Memory.Forgive()
	w.PendingTrip = nil
}

// trackProgress acts on the loop rules' judgement of a step: it reports a stall, or clears the calls suspected of waste,
// and defers any trip.
func (d *decider) trackProgress(r *Run, judgement guard.Judgement) {
	w := &r.Loop
	switch streak := w.Memory.Streak(); {
	case !judgement.Progress && (streak > 0 || judgement.Trip != nil):
		d.emit(r, Event{Type: Stalled, Number: r.Steps, Count: streak})
	case len(w.Lap) > 0 || w.Projection != "":
		w.StallFrom = len(w.Suspect)
	default:
		w.Suspect, w.StallFrom = nil, 0
	}
	d.deferTrip(r, judgement.Trip)
}

// deferTrip keeps a loop rule's trip until the run next wants to make a call. Observe mode refuses no call, so there it is reported now.
func (d *decider) deferTrip(r *Run, trip *guard.Trip) {
	switch {
	case trip == nil:
	case d.task.Observe:
		d.trip(r, trip)
		d.markWaste(r)
	case r.Loop.PendingTrip == nil:
		r.Loop.PendingTrip = trip
	}
}

// raisePendingTrip acts on the deferred trip, if there is one, and reports whether the call is refused.
func (d *decider) raisePendingTrip(r *Run) bool {
	trip := r.Loop.PendingTrip
	if trip == nil {
		return false
	}
	r.Loop.PendingTrip = nil
	if trip.Reason.IsLoop() {
		d.markWaste(r)
	}
	return d.trip(r, trip)
}

// visit notes a place in the workflow. Reaching one again closes a lap, and the projection is judged.
func (d *decider) visit(r *Run, place string) {
	if d.workflow.Progress == nil {
		return
	}
	if slices.Contains(r.Loop.Lap, place) {
		r.Loop.Lap = nil
		if projection, ok := d.eval(r, "progress", d.workflow.Progress); ok {
			d.project(r, projection)
		}
	}
	r.Loop.Lap = append(r.Loop.Lap, place)
}

func (d *decider) project(r *Run, projection []byte) {
	w := &r.Loop
	judgement := w.Memory.Project(r.Steps, projection, d.task.Limits)
	w.Projection = d.payloads.Put(projection)
	d.emit(r, Event{Type: Projected, Output: w.Projection, Progress: judgement.Progress})
	if judgement.Progress {
		w.Suspect, w.StallFrom = nil, 0
	}
	if judgement.Trip != nil {
		w.StallFrom = 0
	}
	d.deferTrip(r, judgement.Trip)
}

// markStallAsWaste counts the waste of a run that was in a stall when something other than a loop rule ended it.
func (d *decider) markStallAsWaste(r *Run) {
	if r.Loop.Memory.Streak() > 0 {
		d.markWaste(r)
	}
}

// markWaste marks the model calls since the last progress, each once.
func (d *decider) markWaste(r *Run) {
	w := &r.Loop
	event := Event{Type: Wasted, Tokens: &money.Tokens{}}
	for _, s := range w.Suspect[w.StallFrom:] {
		event.Calls, d.Wasted = append(event.Calls, s.Call), append(d.Wasted, s)
		event.Tokens.Input += s.Input
		event.Tokens.Output += s.Output
		event.Cost += s.Cost
	}
	if w.Suspect = w.Suspect[:w.StallFrom]; len(event.Calls) > 0 {
		d.addUsage(r, Usage{WastedTokens: event.Tokens.Total(), WastedCost: event.Cost})
		d.emit(r, event)
	}
}
