package kernel

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dizgin/dizgin/runs/guard"
)

// maxMoves bounds one decision. Only a cycle of steps that make no call can reach it.
const maxMoves = 100_000

// advance takes a run as far as it can go. It acts on the state alone, never on what has just
// happened, so it is safe to call at any time and nothing is missed after a restart.
func (d *decider) advance(r *Run) {
	for {
		for _, op := range r.Ops {
			d.advanceOp(r, op)
		}
		if r.Ending != nil && !r.has(isOpen) {
			d.end(r, r.Ending.Status, r.Ending.Why)
			continue
		}
		if r.halted() {
			return
		}
		if d.moves++; d.moves > maxMoves {
			d.stop(r, Failed, &Why{Reason: string(guard.StepLimit), Message: fmt.Sprintf(
				"Step %s is in a cycle that never calls a model or a tool.", r.Step)})
		} else if !d.move(r) && !r.halted() {
			return
		}
	}
}

// move takes the run's next step if its ops allow, and reports whether it did.
func (d *decider) move(r *Run) bool {
	switch {
	case r.FanOut != nil:
		return d.moveFanOut(r)
	case slices.ContainsFunc(r.Ops, isPending):
		d.giveUpOnChildren(r)
		return false
	case r.Conversation != nil:
		d.moveConversation(r)
	case len(r.Ops) > 0:
		d.collectStep(r)
	default:
		d.beginStep(r)
	}
	return true
}

// advanceOp starts an op that is ready and due, or advances its child.
func (d *decider) advanceOp(r *Run, op *Op) {
	if op.Phase == Ready || op.Phase == Held {
		if block := d.blockOf(op); block.Stop && !d.task.Root.Status.Over() {
			d.kill(block)
		}
	}
	switch {
	case op.Phase == Spawned:
		d.advanceChild(r, op)
	case op.Phase != Ready, r.halted() && !op.unknown():
	case op.Until > d.in.At:
		d.wake(op.Until)
	case d.in.Node == "":
		op.Why = nil
		d.wake(d.in.At)
	default:
		op.Why, op.Until = nil, 0
		d.attempt(r, op)
	}
}

func (d *decider) attempt(r *Run, op *Op) {
	switch {
	case op.unknown():
		d.resolveEffect(r, op)
	case op.Kind == ModelOp:
		d.callModel(r, op)
	case op.Kind == ToolOp:
		d.callTool(r, op)
	case op.Kind == ReviewOp:
		d.askApproval(r, op, &Why{Reason: ReasonReview, Message: fmt.Sprintf("Step %s needs a person's approval.", r.Step)})
	default:
		d.spawn(r, op)
	}
}

// updateStatus sets the status of each open run from its ops, children first, and reports the changes.
// held is set when an ancestor's trip waits for a person.
func (d *decider) updateStatus(r *Run, held *Why) {
	if r.Status.Over() {
		return
	}
	if r.Hold != nil {
		held = r.Hold.Why
	}
	why, working := held, false
	if r.FanOut != nil && r.FanOut.Open > 0 {
		why = cmp.Or(why, r.FanOut.waiting())
	}
	for _, op := range r.Ops {
		opWhy := op.Why
		if child := op.Child; child != nil {
			d.updateStatus(child, held)
			// A program's sub-agent is at work only during a call, since its next one is admitted like any other.
			working, opWhy = working || child.Status == Running && (d.task.Session == nil || child.has(isOpen)), child.waiting()
		}
		if held != nil && op.Phase == Ready && !op.unknown() {
			opWhy = nil // whatever it waited for, it is not tried until the trip is decided
		}
		working = working || op.Phase == Open
		if opWhy != nil && (why == nil || urgency(opWhy.On) < urgency(why.On)) {
			why = opWhy
		}
	}
	switch {
	case why != nil && !working:
		d.setStatus(r, Waiting, why)
	case r.Status != Queued || d.in.Node != "":
		d.setStatus(r, Running, nil)
	}
}

// waiting says why a child keeps its parent waiting: it waits itself, or it is over and has left an effect unknown.
func (r *Run) waiting() *Why {
	if !r.Status.Over() {
		return r.Why
	}
	for descendant := range r.Tree() {
		if i := slices.IndexFunc(descendant.Ops, (*Op).unknown); i >= 0 {
			return descendant.Ops[i].Why
		}
	}
	return nil
}

// urgency ranks the waits of one run. Those that end by themselves come first:
// a run waits on a person only when there is nothing else that it will do.
func urgency(w Wait) int {
	return slices.Index([]Wait{OnRetry, OnBudget, OnSwitch, OnPerson, OnEffect}, w)
}

func (d *decider) setStatus(r *Run, status Status, why *Why) {
	was, wasWhy := r.Status, r.Why
	r.Status, r.Why = status, why
	switch {
	case status == Waiting && (was != Waiting || *wasWhy != *why):
		if was != Waiting || wasWhy.Reason != why.Reason {
			d.emit(r, Event{Type: RunWaiting}.because(why))
		}
		d.touch(r)
	case status == Running && was == Waiting:
		d.emit(r, Event{Type: RunContinued})
	case status != was:
		d.touch(r)
	}
}
