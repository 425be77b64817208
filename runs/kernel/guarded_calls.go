package kernel

import (
	"cmp"
	"slices"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

// Unless it is gated or has an adapter, a program's tool call is heard of only once it is over: its result comes with the next request.

// resultOf finds a call's result by its id, or where a provider gives none or one id to all, by its place.
func resultOf(call chat.ToolCall, place int, results []RequestMessage) RequestMessage {
	if place < len(results) && (results[place].AskID == call.ID || results[place].AskID == "") {
		return results[place]
	}
	if i := slices.IndexFunc(results, func(result RequestMessage) bool { return result.AskID == call.ID }); i >= 0 {
		return results[i]
	}
	return RequestMessage{Entry: Entry{Role: chat.Tool, AskID: call.ID}}
}

// toolCalled describes the tool of a call that the program has made, and says whether the call was admitted before it was made.
func (d *decider) toolCalled(call chat.ToolCall) (tool ToolFacts, reported bool) {
	if admitted, ok := d.task.Session.takeAdmitted(normalName(d.configName(call.Name)), call.ID); ok {
		return ToolFacts{Poll: admitted.Poll, Writes: admitted.Writes}, true
	}
	return d.toolOf(&Op{Name: clip(call.Name), ProgramCall: &ProgramCall{}}), false
}

func (s *Session) takeAdmitted(name, askID string) (Admitted, bool) {
	i := slices.IndexFunc(s.Admitted, func(a Admitted) bool { return a.Name == name && (a.AskID == "" || a.AskID == askID) })
	if i < 0 {
		return Admitted{}, false
	}
	admitted := s.Admitted[i]
	s.Admitted = slices.Delete(s.Admitted, i, i+1)
	return admitted, true
}

func toolResults(messages []RequestMessage) []RequestMessage {
	return slices.DeleteFunc(slices.Clone(messages), func(sent RequestMessage) bool { return sent.Role != chat.Tool })
}

// reportServedCalls enters in the trace the calls that the provider made itself. Their price is part of the answer's.
func (d *decider) reportServedCalls(at place, answer chat.Message) {
	for _, served := range answer.Served[:min(len(answer.Served), maxCallsPerTurn)] {
		// A result that comes after a pause stands for a call of the answer before.
		if served.Args != "" || served.Result == "" {
			result := RequestMessage{Entry: Entry{Ref: d.payloads.Put([]byte(served.Result))}}
			served.Args = cmp.Or(served.Args, "{}")
			d.reportCall(at.run, &Exchange{Number: at.Number, At: d.in.At}, at.Agent, served.ToolCall, result, ToolFacts{Writes: d.tool(clip(served.Name)).Writes})
		}
	}
}

// reportCall enters in the trace a call that the program has made.
func (d *decider) reportCall(r *Run, x *Exchange, agent string, call chat.ToolCall, result RequestMessage, tool ToolFacts) {
	op := &Op{Kind: ToolOp, Name: clip(call.Name), Agent: agent, Args: d.payloads.Put([]byte(call.Args)), ProgramCall: &ProgramCall{}}
	d.countTool(r, op, tool, tool.Writes)
	d.openCall(op)
	op.Since = x.At
	d.emit(r, op.about(Event{Type: ToolCalled, Number: x.Number, Agent: agent, Input: op.Args, Duplicate: op.Duplicate}))
	d.owe(r, op, tool.Fee)
	c := d.charge(r, op, Charge{Tool: op.Name, Cost: tool.Fee, Duplicate: op.Duplicate})
	d.emit(r, op.about(Event{Type: ToolAnswered, Cost: c.Cost, DurationMs: c.DurationMs, Output: result.Ref, IsError: result.IsError}))
}
