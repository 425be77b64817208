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

// followHandoff reports how control reached the agent that makes this request, whose name is given if it is known.
func (d *decider) followHandoff(r *Run, q *ModelRequest, named string, returned *Event) {
	s := d.task.Session
	before := s.Agent
	if handed := s.Handed; handed != nil {
		if edge := handed.Edge; named != "" && folded(named) == folded(edge.Target) {
			edge.Target = named
		}
		s.Handed, s.Agent = nil, handed.Edge.Target
		d.arriveBy(r, *handed, q)
		if handed.Edge.Via == ViaTransfer {
			d.book(r, Usage{Handoffs: 1})
		}
	} else if returned == nil && named != "" && before != "" && folded(named) != folded(before) && !r.has(isRelayed) {
		d.arriveBy(r, Event{Type: Handoff, Edge: &Edge{Source: before, Target: named, Via: ViaNext}}, q)
	}
	if returned != nil {
		if edge := returned.Edge; folded(edge.Source) == folded(s.Agent) {
			edge.Source = s.Agent
		}
		s.Agent = cmp.Or(named, returned.Edge.Target)
		returned.Edge.Target = cmp.Or(s.Agent, unnamedAgent)
		d.arriveBy(r, *returned, q)
	}
	s.Agent = cmp.Or(named, s.Agent)
}

// isRelayed is true of a model call in flight. An agent that starts beside one did not follow it.
func isRelayed(op *Op) bool { return op.Kind == ModelOp && op.Phase == Open }

// maxAgents bounds the state, since traffic chooses the names.
const maxAgents = 64

func (d *decider) arriveBy(r *Run, event Event, q *ModelRequest) {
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

// folded is the same for a name and a framework's spelling of it: "Billing Agent" and billing_agent.
func folded(name string) string {
	return strings.Map(func(c rune) rune {
		if strings.ContainsRune(" _-.'", c) {
			return -1
		}
		return c
	}, strings.ToLower(clip(name)))
}
