package kernel

import (
	"cmp"
	"slices"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/guard"
)

// A turn of a guarded run is judged once, when its thread's next request shows what followed it. A backtest reads a transcript in the same way.

// takeGuardedAnswer remembers an answer that the program is about to get.
func (d *decider) takeGuardedAnswer(at place, ref Ref, answer chat.Message, marks *Marks) {
	x, digests := at.Exchange, d.task.KeepsDigests()
	if !digests && !at.run.Status.Over() {
		at.run.Output = ref
	}
	x.Attempts, x.Judged, x.Passed = 0, false, false
	x.Answer, x.At, x.Action, x.AskID, x.CallDigests = ref, d.in.At, actionOf(answer), "", nil
	if marks != nil {
		x.Marks = *marks
	}
	for _, call := range answer.Calls[:min(len(answer.Calls), maxCallsPerTurn)] {
		x.AskID = cmp.Or(x.AskID, clip(call.ID))
		if digests {
			x.CallDigests = append(x.CallDigests, chat.ToolCall{ID: clip(call.ID), Name: clip(call.Name), Args: string(Digest([]byte(call.Args)))})
		}
		if transfer, ok := guard.TransferOf(call); ok {
			at.run.PendingHandoff = d.handoff(x.Agent, transfer, call)
		}
	}
	if d.task.Observe && x.Action != "" && x.Action == at.thread.StalledAction {
		d.markWaste(at.run, &at.thread.Loop) // the loop goes on, and this may be its last call
	}
}

// actionOf is equal for two turns that make the same calls, and empty for one that leaves nothing to do.
func actionOf(turn chat.Message) Ref {
	var text []byte
	for _, call := range turn.Calls {
		text = append(append(append(append(text, call.Name...), 0), call.Args...), 0)
	}
	if text == nil {
		return ""
	}
	return Digest(text)[:12]
}

func (d *decider) message(sent RequestMessage) chat.Message {
	message := d.messageOf(sent.Entry)
	message.Name = sent.Name
	return message
}

func isAssistants(sent RequestMessage) bool { return sent.Role == chat.Assistant }

// afterLastTurn gives the messages that follow the last one of the assistant's.
func afterLastTurn(messages []RequestMessage) []RequestMessage {
	start := len(messages)
	for start > 0 && !isAssistants(messages[start-1]) {
		start--
	}
	return messages[start:]
}

// splitTurns cuts messages before each one of the assistant's. The first part is what comes before any, and may be empty.
func splitTurns(messages []RequestMessage) [][]RequestMessage {
	var parts [][]RequestMessage
	start := 0
	for i, sent := range messages {
		if isAssistants(sent) {
			parts, start = append(parts, messages[start:i]), i
		}
	}
	return append(parts, messages[start:])
}

// heard gives the loop rules' view of messages. System prompts are no part of a turn.
func (d *decider) heard(first []chat.Message, messages []RequestMessage) []chat.Message {
	for _, sent := range messages {
		if sent.Role != chat.System {
			first = append(first, d.message(sent))
		}
	}
	return first
}

// earlierTurns is how many turns of a history are judged when a thread begins with it.
const earlierTurns = 16

// readHistory judges what a thread's first request shows, and counts the turns since a person last spoke as its steps.
// So a loop is caught even where its requests cannot be told to be one thread's.
func (d *decider) readHistory(at place, q *ModelRequest) {
	r, t, turns := at.run, at.thread, splitTurns(q.Messages)
	if len(turns) > 1+earlierTurns {
		turns = slices.Delete(turns, 1, len(turns)-earlierTurns)
	}
	var judgement guard.Judgement
	for i, turn := range turns {
		t.Steps += min(i, 1)
		judgement = t.Loop.Memory.Judge(guard.Turn{Number: r.Steps + t.Steps, Messages: d.heard(nil, turn)}, d.task.Limits)
		if judgement.Person || i == 0 {
			t.Steps = 0
		}
	}
	r.Steps += t.Steps
	d.deferTrip(r, judgement.Trip)
	d.followHandoff(r, q, q.Agent, nil)
}

// readTurn reports and judges the turn that a request follows, and any that the program has written itself since.
func (d *decider) readTurn(at place, q *ModelRequest, a arrival) {
	r, x, turns := at.run, a.from.Exchange, splitTurns(q.Messages)
	var said chat.Message
	if a.kind == Quotes {
		turns = [][]RequestMessage{afterLastTurn(q.Messages)}
	} else if len(turns) > 1 {
		said, turns[1] = d.message(turns[1][0]), turns[1][1:]
		turns = turns[1:]
	}
	var returned *Event
	if last := a.summed.Exchange; last != nil && !last.Judged {
		// The results of its last calls went only to the thread that summed up.
		last.Judged = true
		d.judgeTurn(at, last, d.answerOf(last, chat.Message{}), nil, guard.Same)
	}
	if x.Judged {
		// It is the same turn with another sequel, so only what a person adds can matter.
		d.listen(at, x, q)
		turns = nil
	} else {
		x.Judged, said = true, d.answerOf(x, said)
		if r.PendingHandoff != nil && r.PendingHandoff.Edge.Source == unnamedAgent && said.Name != "" {
			r.PendingHandoff.Edge.Source = said.Name
		}
		d.listenAgain(at, x, q)
		switch next := d.contextOf(at, q, a, said); {
		case next != guard.Compacted:
			returned = d.judgeTurn(at, x, said, turns[0], next)
		case said.Summary || a.carriesOn() && !x.Interrupts:
			// The conversation goes on after it, so a person may be speaking. If so, and the answer was
			// never called a summary, the trace shows none: a sliding window leaves earlier turns out too.
			spoke := d.listen(at, x, q)
			d.compact(at, x, nil, said.Summary || !spoke)
		default:
			d.compact(at, x, turns[0], true)
		}
		at.Interrupts = x.Action != "" && len(d.userMessages(q)) > 0
		turns = turns[1:]
	}
	// LangGraph's supervisor writes its own transfer back. Other turns of the program's are only text, such as an error that it shows.
	for _, turn := range turns {
		own := d.message(turn[0])
		if i := slices.IndexFunc(own.Calls, isTransfer); i >= 0 {
			transfer, _ := guard.TransferOf(own.Calls[i])
			r.PendingHandoff = d.handoff(cmp.Or(r.Speaker, own.Name), transfer, own.Calls[i])
		}
		returned = cmp.Or(d.judgeTurn(at, &Exchange{Agent: r.Speaker, Number: x.Number, At: d.in.At, Answer: x.Answer, Action: x.Action}, own, turn[1:], guard.Same), returned)
	}
	if q.Tie != nil && q.Tie.Summary != 0 {
		d.takeSummary(at, q)
	}
	d.followHandoff(r, q, q.Agent, returned)
}

func isTransfer(call chat.ToolCall) bool {
	transfer, ok := guard.TransferOf(call)
	return ok && !transfer.Returns
}

// answerOf gives an exchange's answer: its copy in the request if there is one, or else what is stored of it.
func (d *decider) answerOf(x *Exchange, copied chat.Message) chat.Message {
	switch {
	case copied.Role != "":
		return copied
	case !d.task.KeepsDigests():
		return load[chat.Message](d, x.Answer)
	case len(x.CallDigests) > 0:
		return chat.Message{Role: chat.Assistant, Calls: x.CallDigests}
	}
	return chat.Message{Role: chat.Assistant, Text: string(x.Answer)}
}

// judgeTurn reports a turn's calls and passes it to the loop rules. If a delegate without a run of its own has answered, it returns that edge.
func (d *decider) judgeTurn(at place, x *Exchange, said chat.Message, following []RequestMessage, next guard.Context) (returned *Event) {
	r, t := at.run, at.thread
	said.Name, said.Calls = cmp.Or(x.Agent, said.Name), said.Calls[:min(len(said.Calls), maxCallsPerTurn)]
	turn := guard.Turn{Number: x.Number, Messages: d.heard([]chat.Message{said}, following), Next: next, WaitedMs: d.in.At - x.At}
	tools, reported := make([]ToolFacts, len(said.Calls)), make([]bool, len(said.Calls))
	for i, call := range said.Calls {
		if tools[i], reported[i] = d.toolCalled(call); tools[i].Poll {
			turn.Polls = append(turn.Polls, call.Name)
		}
		if tools[i].Writes {
			turn.Writes = append(turn.Writes, call.Name)
		}
	}
	judgement := t.Loop.Memory.Judge(turn, d.task.Limits)
	t.Loop.Polling = judgement.Polled
	results := toolResults(following)
	d.joinSubAgents(r, results)
	for i, call := range said.Calls {
		result := resultOf(call, i, results)
		switch transfer, ok := guard.TransferOf(call); {
		case ok && transfer.Returns && !r.HasSubAgent(call.ID):
			returned = &Event{Type: Handoff, Input: result.Ref, Edge: &Edge{Source: transfer.Target, Target: said.Name, Via: ViaReturn}}
		case !ok && !reported[i] && (next == guard.Same || result.Ref != ""):
			d.reportCall(r, x, said.Name, call, result, tools[i])
		}
	}
	if next == guard.Same && len(said.Calls)+len(said.Served) > 0 {
		t.Worked, t.Context.Role = true, cmp.Or(x.Role, t.Context.Role)
	}
	if t.StalledAction = ""; judgement.Trip != nil {
		t.StalledAction = cmp.Or(actionOf(said), x.Answer)
	}
	if judgement.Advanced {
		t.Lifts = 0
	}
	if judgement.Advanced && !t.Rerun && r.parent == nil && t.Steps > 1 {
		d.task.Session.forgiveSamples()
	}
	if judgement.Person && next == guard.Same {
		d.hearPerson(at, x)
	}
	// Progress that comes before a trip is raised does not undo it, so it must not clear its waste either.
	if !judgement.Progress || cmp.Or(t.Loop.PendingTrip, r.Loop.PendingTrip) == nil {
		d.trackProgress(r, x.Number, judgement)
	}
	return returned
}
