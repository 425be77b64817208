package kernel

import (
	"slices"
	"strconv"

	"github.com/dizgin/dizgin/runs/guard"
)

// maxRemembered bounds each list of outcomes that a run or task keeps.
const maxRemembered = 64

// spawn starts the child of a delegation or a parallel branch, once there is a place for it.
func (d *decider) spawn(r *Run, op *Op) {
	delegating := r.Conversation != nil
	if result, failed := lookUp(r.FailedDelegations, op.signature()); failed && delegating {
		d.answerLocally(r, op, AnsweredByEarlierCall, result, true)
		return
	}
	open := 0
	for _, sibling := range r.Ops {
		if sibling.Phase == Spawned {
			if open++; sibling.Child.endedEarly() {
				return
			}
		}
	}
	if open >= d.task.Limits.Children || !d.admit(r, op, false, 0) {
		return
	}
	if !delegating {
		child := d.startChild(r, op, &Run{Kind: Branch, Label: op.Name, Step: op.Name, Depth: r.Depth})
		if r.CameBy != nil {
			child.CameBy = new(*r.CameBy)
		}
	} else {
		if d.trip(d.task.Root, guard.Ceiling(guard.DelegationDepth, r.Depth, d.task.Limits.Depth)) {
			return
		}
		child := d.startChild(r, op, &Run{Kind: Delegate, Label: op.Name, Step: r.Step, Depth: r.Depth + 1, Input: op.Args})
		child.CameBy = &Edge{Source: op.Agent, Via: ViaDelegate}
		d.startConversation(child, d.workflow.Agents[op.Name], op.Args)
	}
	d.advanceChild(r, op)
}

// startChild makes a run the child of an op.
func (d *decider) startChild(r *Run, op *Op, child *Run) *Run {
	d.task.Runs++
	child.ID, child.Status, child.parent = d.task.ID+"-"+strconv.Itoa(d.task.Runs), Running, r
	op.Phase, op.Child = Spawned, child
	d.emit(child, Event{Type: RunStarted, Kind: string(child.Kind), Parent: r.ID, Label: child.Label, Step: child.Step, Input: child.Input})
	return child
}

// advanceChild advances an op's child and takes its result once it is over.
func (d *decider) advanceChild(r *Run, op *Op) {
	child := op.Child
	d.advance(child)
	if !child.Status.Over() || child.has(isUnsettled) {
		return
	}
	switch {
	case child.Status == Succeeded:
		op.finish(child.Output, false)
		op.FieldWrites = child.FieldWrites
	case child.Kind == Delegate && !r.halted():
		op.finish(d.errorResult(child.Why.Reason, child.Why.Message, child.Why.Reason == ReasonModelFailed), true)
		d.keepWrites(child, r) // its parent may well delegate the same work in other words
		r.FailedDelegations = appendBounded(r.FailedDelegations, maxRemembered, Outcome{op.signature(), op.Result})
		d.emit(child, Event{Type: Handoff, Step: r.Step, Input: op.Result, IsError: true, Edge: &Edge{
			Source: op.Name, Target: op.Agent, Via: ViaReturn, Reason: child.Why.Reason,
		}})
	default:
		return // It stays in the tree, for a resume.
	}
	op.Child, op.Since = nil, d.in.At
}

// endedEarly reports whether a shard or branch ended without a result, so that its parent cannot finish.
func (r *Run) endedEarly() bool {
	return r.Kind != Delegate && r.Status.Over() && r.Status != Succeeded
}

// giveUpOnChildren reports whether a child ended early. If so, it stops the run with that child's status and reason.
func (d *decider) giveUpOnChildren(r *Run) bool {
	i := slices.IndexFunc(r.Ops, func(op *Op) bool { return op.Child != nil && op.Child.endedEarly() })
	if i >= 0 {
		d.stop(r, r.Ops[i].Child.Status, r.Ops[i].Child.Why)
	}
	return i >= 0
}
