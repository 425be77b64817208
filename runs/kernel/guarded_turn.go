package kernel

import (
	"cmp"
	"slices"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/guard"
)

// A turn of a guarded run is judged once, as soon as all of it is known: at its answer if it is only
// text or a transfer, and otherwise with the request that brings its results.

// takeGuardedAnswer remembers an answer that the program is about to get, and judges its turn if no tool results will follow.
func (d *decider) takeGuardedAnswer(r *Run, x *Exchange, ref Ref, answer chat.Message) {
	s, action := d.task.Session, actionOf(answer.Calls)
	if !s.Digests && !r.Status.Over() {
		r.Output = ref
	}
	seen := x.Action == action
	x.Answer, x.At, x.Action, x.AskID, x.CallDigests = ref, d.in.At, action, "", nil
	for _, call := range answer.Calls[:min(len(answer.Calls), maxCallsPerTurn)] {
		x.AskID = cmp.Or(x.AskID, clip(call.ID))
		if s.Digests {
			x.CallDigests = append(x.CallDigests, chat.ToolCall{ID: clip(call.ID), Name: clip(call.Name), Args: string(Digest([]byte(call.Args)))})
		}
		if transfer, ok := guard.TransferOf(call); ok {
			s.PendingHandoff = d.handoff(x.Agent, transfer, call)
		}
	}
	answer.Name = x.Agent
	memory, turn := r.Loop.Memory, []chat.Message{answer}
	switch {
	case len(answer.Calls) == 0 || onlyTransfers(answer.Calls):
		judgement := memory.Turn(x.Number, turn, d.task.Limits)
		if x.Excused && !judgement.Progress && len(answer.Calls) == 0 {
			d.trackTurnProgress(r, guard.Judgement{Progress: true}, "")
			return
		}
		r.Loop.Memory = memory
		d.trackTurnProgress(r, judgement, action)
	case x.Repeats > 0 && !x.Excused:
		// The program asks the same again, so no result is coming. The first answer was never judged for that reason.
		if x.Repeats == 1 && seen {
			memory.Turn(x.Number-1, turn, d.task.Limits)
		}
		judgement := memory.Turn(x.Number, turn, d.task.Limits)
		r.Loop.Memory = memory
		d.trackTurnProgress(r, judgement, action)
	case d.task.Observe && action == s.StalledAction:
		d.markWaste(r) // the loop goes on, and this may be its last call
	}
}

// trackTurnProgress acts on the loop rules' judgement of a guarded turn. If they tripped, it keeps the turn's action,
// so that observe mode can count the next turn with the same calls as waste.
func (d *decider) trackTurnProgress(r *Run, judgement guard.Judgement, action Ref) {
	if d.task.Session.StalledAction = ""; judgement.Trip != nil {
		d.task.Session.StalledAction = action
	}
	// Progress that comes before a trip is raised does not undo it, so it must not clear its waste either.
	if !judgement.Progress || r.Loop.PendingTrip == nil {
		d.trackProgress(r, judgement)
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

func (d *decider) message(sent RequestMessage) chat.Message {
	message := d.messageOf(sent.Entry)
	message.Name = sent.Name
	return message
}

func fromUser(sent RequestMessage) bool { return sent.Role == chat.User && !sent.Note }

// judgeEarlierTurns judges the turns that a run's first request shows since the end user last spoke, and counts them
// as its steps. So a loop is caught even where its requests cannot be told to be one run's.
// It reports whether there were none.
func (d *decider) judgeEarlierTurns(r *Run, history []RequestMessage) bool {
	start := len(history)
	for start > 0 && (!fromUser(history[start-1]) || history[start-1].Name != "") {
		start--
	}
	var turns [][]chat.Message
	for _, sent := range history[start:] {
		if sent.Role == chat.Assistant {
			turns = append(turns, nil)
		}
		if last := len(turns) - 1; last >= 0 && !sent.Note {
			turns[last] = append(turns[last], d.message(sent))
		}
	}
	var judgement guard.Judgement
	for _, turn := range turns {
		r.Steps++
		judgement = r.Loop.Memory.Turn(r.Steps, turn, d.task.Limits)
	}
	d.deferTrip(r, judgement.Trip)
	return len(turns) == 0
}

// readLatestTurn reads the last assistant turn in a request, with its results and handoffs. It reports whether a new user message follows.
func (d *decider) readLatestTurn(r *Run, q *ModelRequest) bool {
	s := d.task.Session
	var turn chat.Message
	var results []RequestMessage
	for _, sent := range q.Messages {
		switch sent.Role {
		case chat.Assistant:
			turn, results = d.message(sent), nil
		case chat.Tool:
			results = append(results, sent)
		}
	}
	action := actionOf(turn.Calls)
	x := s.exchange(func(x *Exchange) bool { return action != "" && x.Action == action })
	if turn.Role == "" {
		// The provider keeps the history, so the request holds results without their calls.
		x = s.exchange(func(x *Exchange) bool {
			return x.AskID != "" && slices.ContainsFunc(results, func(result RequestMessage) bool { return result.AskID == x.AskID })
		})
		if x != nil && s.Digests {
			turn, action = chat.Message{Role: chat.Assistant, Calls: x.CallDigests}, x.Action
		} else if x != nil {
			turn, action = load[chat.Message](d, x.Answer), x.Action
		}
	}
	var returned *Event
	if len(turn.Calls) > 0 && (x == nil || !onlyTransfers(turn.Calls)) {
		returned = d.readToolResults(r, x, turn, results, action)
	}
	if s.PendingHandoff != nil && s.PendingHandoff.Edge.Source == unnamedAgent && turn.Name != "" {
		s.PendingHandoff.Edge.Source = turn.Name
	}
	d.followHandoff(r, q, q.Agent, returned)
	return d.readUserMessages(r, q.Messages, turn.Role != "" || q.Stateful)
}

// readToolResults reports and judges a turn's calls. x is nil for a turn that no model gave through Dizgin,
// such as a supervisor's transfer back. If a delegate has answered, it returns that edge.
func (d *decider) readToolResults(r *Run, x *Exchange, turn chat.Message, results []RequestMessage, action Ref) (returned *Event) {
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
			s.PendingHandoff = d.handoff(turn.Name, transfer, call)
		}
	}
	if declared {
		d.trackTurnProgress(r, r.Loop.Memory.Observe(step, d.task.Limits), action)
	} else {
		d.trackTurnProgress(r, r.Loop.Memory.Turn(x.Number, messages, d.task.Limits), action)
	}
	return returned
}

// resultOf finds a call's result by its id, or where a provider gives none or one id to all, by its place.
func resultOf(call chat.ToolCall, place int, results []RequestMessage) RequestMessage {
	if place < len(results) && results[place].AskID == call.ID {
		return results[place]
	}
	if i := slices.IndexFunc(results, func(result RequestMessage) bool { return result.AskID == call.ID }); i >= 0 {
		return results[i]
	}
	return RequestMessage{Entry: Entry{Role: chat.Tool, AskID: call.ID}}
}

// reportCall enters in the trace a call that the program has made, unless its adapter already did.
func (d *decider) reportCall(r *Run, x *Exchange, agent string, call chat.ToolCall, result RequestMessage) ToolFacts {
	s, name := d.task.Session, normalName(call.Name)
	if i := slices.IndexFunc(s.Admitted, func(a Admitted) bool { return a.Name == name }); i >= 0 {
		admitted := s.Admitted[i]
		s.Admitted = slices.Delete(s.Admitted, i, i+1)
		return ToolFacts{Poll: admitted.Poll, Writes: admitted.Writes}
	}
	op := &Op{Kind: ToolOp, Name: clip(call.Name), Agent: agent, Args: d.payloads.Put([]byte(call.Args)), ProgramCall: &ProgramCall{}}
	tool := d.toolOf(op)
	d.countTool(r, op, tool, tool.Writes)
	d.openCall(op)
	op.Since = x.At
	d.emit(r, op.about(Event{Type: ToolCalled, Number: x.Number, Agent: agent, Input: op.Args, Duplicate: op.Duplicate}))
	c := d.charge(r, op, Charge{Tool: op.Name, Duplicate: op.Duplicate})
	d.emit(r, op.about(Event{Type: ToolAnswered, DurationMs: c.DurationMs, Output: result.Ref, IsError: result.IsError}))
	return tool
}

// readUserMessages notes a request's messages in the user's role, and reports whether one is new. One that carries on a
// conversation is the end user's. Others are the program's: a named speaker's, or the prompt of a fresh context.
// A run with a projection takes them all for the program's, since fresh talk must not end its laps.
func (d *decider) readUserMessages(r *Run, messages []RequestMessage, carriesOn bool) (progress bool) {
	w := &r.Loop
	for _, sent := range messages {
		if !fromUser(sent) {
			continue
		}
		text, memory := d.message(sent).Text, w.Memory
		if carriesOn && sent.Name == "" && w.Projection == "" {
			progress = w.Memory.UserSpoke(text).Progress || progress
		} else if memory.Observe(guard.Step{Number: r.Steps, Feedback: text}, d.task.Limits).Progress {
			w.Memory, progress = memory, true
		}
	}
	if progress {
		if w.Projection == "" {
			w.PendingTrip = nil
		}
		d.trackTurnProgress(r, guard.Judgement{Progress: true}, "")
	}
	return progress
}
