package kernel

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/guard"
)

// unnamedAgent stands in an edge for an agent that traffic does not name.
const unnamedAgent = "agent"

func (d *decider) handoff(source string, transfer guard.Transfer, call chat.ToolCall) *Event {
	event := &Event{
		Type: Handoff, Input: d.payloads.Put([]byte(call.Args)),
		Edge: &Edge{Source: cmp.Or(source, unnamedAgent), Target: clip(transfer.Target), Via: ViaTransfer},
	}
	if transfer.Returns {
		event.Edge.Via = ViaDelegate
	}
	if !d.task.Session.Digests {
		stated := gjson.GetMany(call.Args, "reason", "task", "question")
		event.Detail = clip(cmp.Or(stated[0].Str, stated[1].Str, stated[2].Str))
	}
	return event
}

// followHandoff emits the handoffs that led to this request. named is its agent, or empty if that is not known,
// and returned is set if a delegate has just answered.
func (d *decider) followHandoff(r *Run, q *ModelRequest, named string, returned *Event) {
	before := r.Speaker
	if handed := r.PendingHandoff; handed != nil {
		if edge := handed.Edge; named != "" && normalName(named) == normalName(edge.Target) {
			edge.Target = named
		}
		r.PendingHandoff, r.Speaker = nil, handed.Edge.Target
		d.emitGuardedArrival(r, *handed, q)
		if handed.Edge.Via == ViaTransfer {
			d.addUsage(r, Usage{Handoffs: 1})
		}
	} else if returned == nil && named != "" && before != "" && normalName(named) != normalName(before) && !r.has(isOpenModelCall) {
		d.emitGuardedArrival(r, Event{Type: Handoff, Edge: &Edge{Source: before, Target: named, Via: ViaNext}}, q)
	}
	if returned != nil {
		if edge := returned.Edge; normalName(edge.Source) == normalName(r.Speaker) {
			edge.Source = r.Speaker
		}
		r.Speaker = cmp.Or(named, returned.Edge.Target)
		returned.Edge.Target = cmp.Or(r.Speaker, unnamedAgent)
		d.emitGuardedArrival(r, *returned, q)
	}
	r.Speaker = cmp.Or(named, r.Speaker)
}

// isOpenModelCall is true of a model call in flight. An agent that starts during one works beside its agent, so that is no handoff.
func isOpenModelCall(op *Op) bool { return op.Kind == ModelOp && op.Phase == Open }

// maxAgents bounds the state, since traffic chooses the names.
const maxAgents = 64

func (d *decider) emitGuardedArrival(r *Run, event Event, q *ModelRequest) {
	edge := event.Edge
	if len(r.Visits) < maxAgents {
		put(&r.Visits, edge.Source, max(1, r.Visits[edge.Source]))
	}
	edge.Round, edge.ContextTokens = r.Visits[edge.Target]+1, q.Demand.Tokens+q.Kept
	if len(r.Visits) < maxAgents || edge.Round > 1 {
		r.Visits[edge.Target] = edge.Round
	}
	d.emit(r, event)
}

// normalName gives the same text for a name and a framework's spelling of it: "Billing Agent" and billing_agent.
func normalName(name string) string {
	return strings.Map(func(c rune) rune {
		if strings.ContainsRune(" _-.'", c) {
			return -1
		}
		return c
	}, strings.ToLower(clip(name)))
}
