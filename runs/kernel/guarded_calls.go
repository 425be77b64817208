package kernel

import (
	"slices"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

// Without an adapter, a program's tool call is heard of only once it is over: its result comes with the next request.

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

// toolCalled describes the tool of a call that the program has made, and says whether its adapter has reported the call already.
func (d *decider) toolCalled(call chat.ToolCall) (tool ToolFacts, reported bool) {
	s, name := d.task.Session, normalName(d.configName(call.Name))
	if i := slices.IndexFunc(s.Admitted, func(a Admitted) bool { return a.Name == name }); i >= 0 {
		admitted := s.Admitted[i]
		s.Admitted = slices.Delete(s.Admitted, i, i+1)
		return ToolFacts{Poll: admitted.Poll, Writes: admitted.Writes}, true
	}
	return d.toolOf(&Op{Name: clip(call.Name), ProgramCall: &ProgramCall{}}), false
}

// reportCall enters in the trace a call that the program has made.
func (d *decider) reportCall(r *Run, x *Exchange, agent string, call chat.ToolCall, result RequestMessage, tool ToolFacts) {
	op := &Op{Kind: ToolOp, Name: clip(call.Name), Agent: agent, Args: d.payloads.Put([]byte(call.Args)), ProgramCall: &ProgramCall{}}
	d.countTool(r, op, tool, tool.Writes)
	d.openCall(op)
	op.Since = x.At
	d.emit(r, op.about(Event{Type: ToolCalled, Number: x.Number, Agent: agent, Input: op.Args, Duplicate: op.Duplicate}))
	c := d.charge(r, op, Charge{Tool: op.Name, Duplicate: op.Duplicate})
	d.emit(r, op.about(Event{Type: ToolAnswered, DurationMs: c.DurationMs, Output: result.Ref, IsError: result.IsError}))
}
