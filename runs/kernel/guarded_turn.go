package kernel

import (
	"cmp"
	"slices"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/guard"
)

// A turn of a guarded run is judged once, as soon as all of it is known: at its answer if it is only
// text or a transfer, and otherwise with the request that brings its results.

// answered takes in an answer that the program is about to get.
func (d *decider) answered(r *Run, x *Exchange, ref Ref, answer chat.Message) {
	s, action := d.task.Session, actionOf(answer.Calls)
	if !s.Digests && !r.Status.Over() {
		r.Output = ref
	}
	seen := x.Action == action
	x.Answer, x.At, x.Action, x.AskID, x.Asked = ref, d.in.At, action, "", nil
	for _, call := range answer.Calls[:min(len(answer.Calls), maxCallsPerTurn)] {
		x.AskID = cmp.Or(x.AskID, clip(call.ID))
		if s.Digests {
			x.Asked = append(x.Asked, chat.ToolCall{ID: clip(call.ID), Name: clip(call.Name), Args: string(Digest([]byte(call.Args)))})
		}
		if transfer, ok := guard.TransferOf(call); ok {
			s.Handed = d.handoff(x.Agent, transfer, call)
		}
	}
	answer.Name = x.Agent
	memory, turn := r.Watch.Memory, []chat.Message{answer}
	switch {
	case len(answer.Calls) == 0 || onlyTransfers(answer.Calls):
		verdict := memory.Turn(x.Number, turn, d.task.Limits)
		if x.Excused && !verdict.Progress && len(answer.Calls) == 0 {
			d.weigh(r, guard.Verdict{Progress: true}, "")
			return
		}
		r.Watch.Memory = memory
		d.weigh(r, verdict, action)
	case x.Repeats > 0 && !x.Excused:
		// The program asks the same again, so no result is coming. The first answer was never judged for that reason.
		if x.Repeats == 1 && seen {
			memory.Turn(x.Number-1, turn, d.task.Limits)
		}
		verdict := memory.Turn(x.Number, turn, d.task.Limits)
		r.Watch.Memory = memory
		d.weigh(r, verdict, action)
	case d.task.Observe && action == s.Stalled:
		d.waste(r) // the loop goes on, and this may be its last call
	}
}

// weigh is judge for a turn with that action.
func (d *decider) weigh(r *Run, verdict guard.Verdict, action Ref) {
	if d.task.Session.Stalled = ""; verdict.Trip != nil {
		d.task.Session.Stalled = action
	}
	// Progress that comes before a trip is raised does not undo it, so it must not clear its waste either.
	if !verdict.Progress || r.Watch.Stuck == nil {
		d.judge(r, verdict)
	}
}

// actionOf is equal for two turns that make the same calls.
func actionOf(calls []chat.ToolCall) Ref {
	if len(calls) == 0 {
		return ""
	}
	var text []byte
	for _, call := range calls {
		text = append(append(append(append(text, call.Name...), 0), call.Args...), 0)
	}
	return Digest(text)[:12]
}

func onlyTransfers(calls []chat.ToolCall) bool {
	return !slices.ContainsFunc(calls, func(call chat.ToolCall) bool {
		transfer, ok := guard.TransferOf(call)
		return !ok || transfer.Returns
	})
}

func (d *decider) message(said Said) chat.Message {
	message := d.messageOf(said.Entry)
	message.Name = said.Name
	return message
}

func fromUser(said Said) bool { return said.Role == chat.User && !said.Note }

// inherit judges the turns that a run's first request shows since the end user last spoke, and counts them
// as its steps. So a loop is caught even where its requests cannot be told to be one run's.
// It reports whether there were none.
func (d *decider) inherit(r *Run, history []Said) bool {
	start := len(history)
	for start > 0 && (!fromUser(history[start-1]) || history[start-1].Name != "") {
		start--
	}
	var turns [][]chat.Message
	for _, said := range history[start:] {
		if said.Role == chat.Assistant {
			turns = append(turns, nil)
		}
		if last := len(turns) - 1; last >= 0 && !said.Note {
			turns[last] = append(turns[last], d.message(said))
		}
	}
	var verdict guard.Verdict
	for _, turn := range turns {
		r.Steps++
		verdict = r.Watch.Memory.Turn(r.Steps, turn, d.task.Limits)
	}
	d.notice(r, verdict.Trip)
	return len(turns) == 0
}

// listen takes in the latest turn of a request, and reports whether a new message follows it.
func (d *decider) listen(r *Run, q *ModelRequest) bool {
	s := d.task.Session
	var turn chat.Message
	var results []Said
	for _, said := range q.Messages {
		switch said.Role {
		case chat.Assistant:
			turn, results = d.message(said), nil
		case chat.Tool:
			results = append(results, said)
		}
	}
	action := actionOf(turn.Calls)
	x := s.exchange(func(x *Exchange) bool { return action != "" && x.Action == action })
	if turn.Role == "" {
		// The provider keeps the history, so the request holds results without their calls.
		x = s.exchange(func(x *Exchange) bool {
			return x.AskID != "" && slices.ContainsFunc(results, func(result Said) bool { return result.AskID == x.AskID })
		})
		if x != nil && s.Digests {
			turn, action = chat.Message{Role: chat.Assistant, Calls: x.Asked}, x.Action
		} else if x != nil {
			turn, action = load[chat.Message](d, x.Answer), x.Action
		}
	}
	var returned *Event
	if len(turn.Calls) > 0 && (x == nil || !onlyTransfers(turn.Calls)) {
		returned = d.hearResults(r, x, turn, results, action)
	}
	if s.Handed != nil && s.Handed.Edge.Source == unnamedAgent && turn.Name != "" {
		s.Handed.Edge.Source = turn.Name
	}
	d.followHandoff(r, q, q.Agent, returned)
	return d.hearUser(r, q.Messages, turn.Role != "" || q.Stateful)
}

// hearResults reports and judges a turn's calls. x is nil for a turn that no model gave through Dizgin,
// such as a supervisor's transfer back. If a delegate has answered, it returns that edge.
func (d *decider) hearResults(r *Run, x *Exchange, turn chat.Message, results []Said, action Ref) (returned *Event) {
	s, foreign := d.task.Session, x == nil
	if foreign {
		x = &Exchange{Agent: s.Agent, Number: r.Steps, At: d.in.At}
	}
	turn.Name, turn.Calls = cmp.Or(x.Agent, turn.Name), turn.Calls[:min(len(turn.Calls), maxCallsPerTurn)]
	step := guard.Step{Number: x.Number, Agent: turn.Name, Text: turn.Text}
	messages, declared := []chat.Message{turn}, false
	for i, call := range turn.Calls {
		result := resultOf(call, i, results)
		message := d.message(result)
		messages = append(messages, message)
		switch transfer, ok := guard.TransferOf(call); {
		case !ok:
			tool := d.reportCall(r, x, turn.Name, call, result)
			declared = declared || tool.Poll || tool.Writes
			step.Calls = append(step.Calls, guard.Call{Name: call.Name, Args: []byte(call.Args), Result: []byte(message.Text), Poll: tool.Poll, Write: tool.Writes})
		case transfer.Returns:
			returned = &Event{Type: Handoff, Input: result.Ref, Edge: &Edge{Source: transfer.Target, Target: turn.Name, Via: ViaReturn}}
		case foreign:
			s.Handed = d.handoff(turn.Name, transfer, call)
		}
	}
	if declared {
		d.weigh(r, r.Watch.Memory.Observe(step, d.task.Limits), action)
	} else {
		d.weigh(r, r.Watch.Memory.Turn(x.Number, messages, d.task.Limits), action)
	}
	return returned
}

// resultOf finds a call's result by its id, or where a provider gives none or one id to all, by its place.
func resultOf(call chat.ToolCall, place int, results []Said) Said {
	if place < len(results) && results[place].AskID == call.ID {
		return results[place]
	}
	if i := slices.IndexFunc(results, func(result Said) bool { return result.AskID == call.ID }); i >= 0 {
		return results[i]
	}
	return Said{Entry: Entry{Role: chat.Tool, AskID: call.ID}}
}

// reportCall enters in the trace a call that the program has made, unless its adapter already did.
func (d *decider) reportCall(r *Run, x *Exchange, agent string, call chat.ToolCall, result Said) ToolFacts {
	s, name := d.task.Session, folded(call.Name)
	if i := slices.IndexFunc(s.Admitted, func(a Admitted) bool { return a.Name == name }); i >= 0 {
		admitted := s.Admitted[i]
		s.Admitted = slices.Delete(s.Admitted, i, i+1)
		return ToolFacts{Poll: admitted.Poll, Writes: admitted.Writes}
	}
	op := &Op{Kind: ToolOp, Name: clip(call.Name), Agent: agent, Args: d.payloads.Put([]byte(call.Args)), Guest: &Guest{}}
	tool := d.toolOf(op)
	d.countTool(r, op, tool, tool.Writes)
	d.open(op)
	op.Since = x.At
	d.emit(r, op.about(Event{Type: ToolCalled, Number: x.Number, Agent: agent, Input: op.Args, Duplicate: op.Duplicate}))
	c := d.charge(r, op, Charge{Tool: op.Name, Duplicate: op.Duplicate})
	d.emit(r, op.about(Event{Type: ToolAnswered, DurationMs: c.DurationMs, Output: result.Ref, IsError: result.IsError}))
	return tool
}

// hearUser notes a request's messages in the user's role, and reports whether one is new. One that carries on a
// conversation is the end user's. Others are the program's: a named speaker's, or the prompt of a fresh context.
// A run with a projection takes them all for the program's, since fresh talk must not end its laps.
func (d *decider) hearUser(r *Run, messages []Said, carriesOn bool) (progress bool) {
	w := &r.Watch
	for _, said := range messages {
		if !fromUser(said) {
			continue
		}
		text, memory := d.message(said).Text, w.Memory
		if carriesOn && said.Name == "" && w.Projection == "" {
			progress = w.Memory.UserSpoke(text).Progress || progress
		} else if memory.Observe(guard.Step{Number: r.Steps, Feedback: text}, d.task.Limits).Progress {
			w.Memory, progress = memory, true
		}
	}
	if progress {
		if w.Projection == "" {
			w.Stuck = nil
		}
		d.weigh(r, guard.Verdict{Progress: true}, "")
	}
	return progress
}
