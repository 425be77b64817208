package kernel

import (
	"slices"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/guard"
)

// A thread that begins like an earlier one is a sample. Its own memory sees no loop in that, so the run holds samples to an allowance.

// Sample counts the threads that have begun with one opening.
type Sample struct {
	Opening uint32 `json:"o"`
	Count   int    `json:"n"`
}

// maxOpenings is how many different ones a run remembers.
const maxOpenings = 128

// countOpening notes that a context began with those messages, and returns how often one has.
func (d *decider) countOpening(messages []RequestMessage) int {
	var texts []string
	for i, sent := range messages {
		if sent.Role == chat.System || i >= len(messages)-earlierTurns {
			texts = append(texts, string(d.payloads.Get(sent.Ref)))
		}
	}
	s, sample := d.task.Session, Sample{Opening: uint32(guard.Opening(texts...))}
	if i := slices.IndexFunc(s.Samples, func(other Sample) bool { return other.Opening == sample.Opening }); i >= 0 {
		sample = s.Samples[i]
		s.Samples = slices.Delete(s.Samples, i, i+1)
	}
	sample.Count++
	s.Samples = appendBounded(s.Samples, maxOpenings, sample)
	return sample.Count
}

// countSample counts a request that repeats an opening, or goes on from an answer once more, against the allowance.
func (d *decider) countSample(at place, q *ModelRequest, from place) {
	count := 0
	switch {
	case from.Exchange == nil:
		count = d.countOpening(q.Messages)
	case from.Prompt == at.Prompt && !at.ByPerson:
		from.Branches++
		count = from.Branches + 1
	}
	at.thread.Rerun = at.thread.Rerun || count > 1
	if count > guard.Samples(d.task.Limits) {
		d.deferTrip(at.run, guard.TooManySamples(d.task.Limits))
	}
}

// countRetry bounds the attempts at one request that were paid for. Those that the provider refused cost nothing, and are the program's affair.
func (d *decider) countRetry(at place, q *ModelRequest, from place) {
	switch {
	case at.Cut >= d.task.Limits.RepeatedAction:
		d.deferTrip(at.run, guard.CutAgain(at.Cut))
	case at.Call != 0 && at.Attempts == 0:
		d.countSample(at, q, from)
	}
}

// forgiveSamples starts the allowance again. An agent may well ask one side question at every step of its work.
func (s *Session) forgiveSamples() {
	for i := range s.Samples {
		s.Samples[i].Count = 1
	}
}
