package guard

import (
	"slices"

	"github.com/dizgin/dizgin/internal/limits"
)

// maxExcused is how many earlier calls may be checked again, once each, after one change.
const maxExcused = 16

// Kinds of hash that share Memory.seen.
const (
	ofTurn uint64 = iota + 1
	ofFeedback
	ofFacts
	ofEdge
	ofAgent
)

// Observe judges a finished step. It gives a Trip for every step of a stall from the one that reached a limit.
func (m *Memory) Observe(step Step, l limits.Limits) Judgement {
	followsWait := m.waiting.pass()
	if m.worked = len(step.Calls) > 0; !m.worked {
		return m.observeTurn(step, followsWait, l)
	}
	var (
		buffer   [4]finding
		findings = buffer[:0]
		progress = m.newFeedback(step.Feedback)
		kinds    staleness
		waited   bool
		reread   = true
	)
	for _, call := range step.Calls {
		f := m.judgeCall(call, len(step.Calls) > 1, step.WaitedMs)
		progress, waited, reread, kinds = progress || f.stale == 0, waited || f.waited, reread && f.reread, kinds|f.stale
		if len(findings) < keptRepeats && !slices.ContainsFunc(findings, func(g finding) bool { return g.key == f.key }) {
			findings = append(findings, f)
		}
		if f.asksWait {
			m.waiting.checks = checksPerWait
		}
	}
	reasoned := m.givesNewReason(step.Text)
	switch {
	case progress:
		m.endStall()
		return m.progressed(step.Number, findings)
	case reread && !m.stall.tripped:
		return m.judgeLaps(l)
	case kinds == sameCall && (waited || followsWait):
		// Whoever declares a poll has said that the budgets are to bound it.
		return m.polled(step, waited && !slices.ContainsFunc(step.Calls, func(call Call) bool { return call.Poll }), l)
	}
	return m.stalled(step, findings, reasoned, l)
}

func (m *Memory) newFeedback(text string) bool {
	return text != "" && m.firstSight(uint32(mix(ofFeedback, m.slots.read(text, asking{}).digest)))
}

// progressed notes the actions of a step that made progress, as the first occurrence of any repeat that follows.
func (m *Memory) progressed(number int, findings []finding) Judgement {
	for _, f := range findings {
		m.stall.occur(f.key, number, true)
		m.stall.changed = m.stall.changed || f.wrote && f.stale == 0
	}
	return Judgement{Progress: true, Advanced: true}
}

// stalled counts a step that brought nothing new. Reasoned says that it came with new reasoning.
func (m *Memory) stalled(step Step, findings []finding, reasoned bool, l limits.Limits) Judgement {
	var (
		kinds   staleness
		most    repeat
		tool    string
		recheck = reasoned || m.stall.changed
	)
	for _, f := range findings {
		r := m.stall.occur(f.key, step.Number, !reasoned && !f.grown)
		if r.count > most.count {
			most, tool = r, f.name
		}
		kinds |= f.stale
		recheck = recheck && f.stale&(sameCall|sameWrite) != 0 && len(r.steps) == 1
	}
	m.stall.lengthen(step.Number, kinds)
	if recheck && m.stall.excused < maxExcused {
		m.stall.excused++
	}
	allowed := max(2, l.RepeatedAction)
	if m.recovered {
		allowed++
	}
	if l.RepeatedAction > 0 && most.count >= allowed {
		m.stall.tripped = true
		return Judgement{Trip: repeatedActionTrip(tool, step.Agent, most)}
	}
	return m.judgeStreak(tool, l)
}

func (m *Memory) judgeStreak(tool string, l limits.Limits) Judgement {
	if !m.stall.tripped && (l.NoProgress == 0 || m.stall.streak-m.stall.excused < l.NoProgress) {
		return Judgement{}
	}
	m.stall.tripped = true
	return Judgement{Trip: noProgressTrip(tool, m.stall)}
}
