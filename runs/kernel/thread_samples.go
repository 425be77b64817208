package kernel

import (
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/guard"
)

// A thread that begins like an earlier one is a sample. Its own memory sees no loop in that, so the run holds samples to an allowance.

// isRerun reports whether a request that opens a thread asks an agent nothing that an earlier opening did not.
func (d *decider) isRerun(q *ModelRequest, a arrival) bool {
	knownAgent := false
	for _, t := range d.task.Threads() {
		knownAgent = knownAgent || t.Context.Role == q.Context.Role
	}
	return !d.isNewOpening(q.Messages) && knownAgent || a.same.Exchange != nil
}

// isNewOpening tells the root's own Memory of an opening, and reports whether it differs from earlier ones in more than clocks.
func (d *decider) isNewOpening(messages []RequestMessage) bool {
	var opening []chat.Message
	for _, sent := range messages[max(0, len(messages)-earlierTurns):] {
		if sent.Role != chat.System {
			// With a speaker's name, it is not searched for a person's words, which is slow.
			opening = append(opening, chat.Message{Role: chat.User, Name: string(sent.Role), Text: string(d.payloads.Get(sent.Ref))})
		}
	}
	return d.task.Root.Loop.Memory.Judge(guard.Turn{Messages: opening, Next: guard.Unrelated}, d.task.Limits).Progress
}

// countSample counts a new thread against the allowance. Since the run forgets old requests, and a clock makes each
// one differ, it also keeps a balance: each new opening earns the reruns that others use up.
func (d *decider) countSample(at place, a arrival) {
	s, allowed, branches := d.task.Session, guard.Samples(d.task.Limits), 0
	if a.same.Exchange != nil && a.same.ID >= s.SamplesFrom {
		at.Repeats = a.same.Repeats + 1
	}
	switch {
	case a.past().Exchange != nil:
		if s.SamplesFrom != at.ID && a.from.Prompt == at.Prompt {
			a.from.Branches++
			at.thread.Rerun, branches = true, a.from.Branches
		}
	case at.thread.Rerun:
		s.Reruns++
	default:
		s.Reruns -= allowed - 1
	}
	if max(at.Repeats, branches) >= allowed || s.Reruns > 0 {
		d.deferTrip(at.run, guard.TooManySamples(d.task.Limits))
	}
}

// forgiveSamples starts the allowance again. An agent may well ask one side question at every step of its work.
func (t *Task) forgiveSamples() {
	s := t.Session
	s.Reruns, s.SamplesFrom = min(s.Reruns, 1-guard.Samples(t.Limits)), s.Requests
}
