package kernel

import (
	"cmp"
	"slices"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/guard"
)

// A guarded program's sub-agent is a Delegate, as a hosted one is. Its op stays after it ends, since it may be asked again.

// startSubAgent starts the child run of a request that opens with the argument of a call.
func (d *decider) startSubAgent(asker place, q *ModelRequest) *Run {
	parent := asker.run
	handoff := &Event{Type: Handoff, Edge: &Edge{Source: cmp.Or(asker.Agent, unnamedAgent), Via: ViaDelegate}}
	if asked := parent.PendingHandoff; asked != nil && asked.Edge.Via == ViaDelegate {
		handoff, parent.PendingHandoff = asked, nil
	}
	for _, sent := range slices.Backward(q.Messages) {
		if sent.Role == chat.User {
			handoff.Input = cmp.Or(handoff.Input, sent.Ref)
		}
	}
	// A header that is set for the whole program names the caller too, and then says nothing of the sub-agent.
	if q.Agent != handoff.Edge.Source {
		handoff.Edge.Target = cmp.Or(q.Agent, handoff.Edge.Target)
	}
	handoff.Edge.Target = cmp.Or(handoff.Edge.Target, q.Tie.Tool, "sub-agent")
	d.attend(asker)
	child := &Run{Kind: Delegate, Label: handoff.Edge.Target, Depth: parent.Depth + 1, PendingHandoff: handoff}
	if !d.task.KeepsDigests() {
		child.Input = handoff.Input
	}
	op := &Op{Kind: ChildOp, Name: child.Label, AskID: q.Tie.AskID, Agent: handoff.Edge.Source}
	parent.Ops = append(parent.Ops, op)
	return d.startChild(parent, op, child)
}

// tooDeep trips when a request would open a sub-agent past the depth limit, and reports whether it is refused.
func (d *decider) tooDeep(a arrival) bool {
	return !a.again && a.kind == Delegated && d.trip(d.task.Root, guard.Ceiling(guard.DelegationDepth, a.from.run.Depth, d.task.Limits.Depth))
}

// op is the op of its parent that holds a child run.
func (r *Run) op() *Op {
	return r.parent.Ops[slices.IndexFunc(r.parent.Ops, func(op *Op) bool { return op.Child == r })]
}

// joinSubAgents ends the run's sub-agents that have finished their turn, or whose call has one of these results.
func (d *decider) joinSubAgents(r *Run, results []RequestMessage) {
	for _, op := range r.Ops {
		child := op.Child
		if child == nil || child.has(isOpen) {
			continue
		}
		returned := slices.ContainsFunc(results, func(result RequestMessage) bool { return result.AskID == op.AskID })
		back := Event{Type: Handoff, Input: child.Output, Edge: &Edge{Source: op.Name, Target: op.Agent, Via: ViaReturn}}
		switch {
		case !child.halted() && (returned || child.Thread().latest().finishedTurn()):
			d.joinSubAgents(child, nil)
			d.emit(child, back)
			d.endGuarded(child, Succeeded, nil)
		case returned && child.Status == Stopped && !op.IsError:
			op.IsError, back.IsError, back.Edge.Reason = true, true, child.Why.Reason
			d.emit(child, back)
		}
	}
}

// HasSubAgent reports whether one of the run's calls opened a child run.
func (r *Run) HasSubAgent(askID string) bool {
	return slices.ContainsFunc(r.Ops, func(op *Op) bool { return op.Child != nil && op.AskID == askID })
}

// dropOldSubAgents keeps the task's sub-agents within their bounds.
func (d *decider) dropOldSubAgents() {
	children := slices.Collect(d.task.Root.Tree())[1:]
	newest := d.task.Session.Requests
	old := oldest(children, func(r *Run) bool { return r.Status.Over() && r.Thread().Stop == nil }, func(r *Run) bool {
		return !r.has(isOpen) && r.Thread().latest().ID != newest && !r.has(func(op *Op) bool { return op.Child != nil && op.Child.Status.Open() })
	})
	if old == nil {
		return
	}
	if old.Status.Open() {
		d.endGuarded(old, Ended, &Why{Reason: ReasonQuiet, Message: "The sub-agent was not heard from while many others began."})
	}
	old.parent.drop(old.op())
}
