package guard

import (
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/dizgin/dizgin/internal/limits"
)

const (
	// rewordedShare is the percentage of a query's words, found in earlier queries with the same
	// subject and result, from which it is one of them reworded.
	rewordedShare = 25
	// echoingResult is the size up to which a result is searched for a copy of its query.
	echoingResult = 1024
	// maxRevisions is how many small edits of a draft count as progress while nothing else is new.
	maxRevisions = 8
	// maxExcused is how many earlier calls may be checked again, once each, after one change.
	maxExcused = 16
	// maxRelays is how many turns of a stall may restate things in new words for free. A team's
	// coordinator does so on every lap, and one dull answer between two of its turns is no loop.
	maxRelays = 2
	// maxEchoes is how often a user may repeat a message to no effect before it counts as a program's.
	maxEchoes = 10
)

// Kinds of hash that share Memory.seen.
const (
	ofTurn uint64 = iota + 1
	ofFeedback
	ofFacts
	ofUser
	ofEdge
	ofAgent
)

// finding is what one call or turn brought.
type finding struct {
	key uint32
	// stale is 0 if it brought something new.
	stale staleness
	// name is the tool's, and wrote says that it may have changed something.
	name  string
	wrote bool
}

// Observe judges a finished step. It gives a Trip for every step of a stall from the one that reached a limit.
func (m *Memory) Observe(step Step, l limits.Limits) Judgement {
	if len(step.Calls) == 0 {
		return m.observeTurn(step, l)
	}
	var buffer [4]finding
	findings := buffer[:0]
	progress, polled := m.newFeedback(step.Feedback), false
	for _, call := range step.Calls {
		f := m.judgeCall(call, len(step.Calls) > 1)
		progress, polled = progress || f.stale == 0, polled || call.Poll
		if len(findings) < keptRepeats && !slices.ContainsFunc(findings, func(g finding) bool { return g.key == f.key }) {
			findings = append(findings, f)
		}
	}
	reasoned := m.givesNewReason(step.Text)
	switch {
	case progress:
		m.endStall()
		return m.progressed(step.Number, findings)
	case polled: // waiting is neither progress nor a stall
		m.stall, m.handoffs = stall{}, nil
		return Judgement{}
	}
	return m.stalled(step, findings, reasoned, l)
}

// observeTurn judges a turn without calls by its words.
func (m *Memory) observeTurn(step Step, l limits.Limits) Judgement {
	text := readFreeText(step.Text, turnSample)
	f := finding{key: uint32(mix(ofTurn+text.bag, xxh3.HashString(step.Agent))), stale: sameText}
	unsaid, news := m.firstSight(uint32(mix(ofTurn, text.bag))), m.hasNewContent(&text)
	answered, revised := m.newFeedback(step.Feedback), m.revises(&text)
	// Five reviewers may each say "approved".
	newcomer := step.Agent != "" && m.firstSight(uint32(mix(ofAgent, xxh3.HashString(step.Agent))))
	switch {
	case answered || newcomer || unsaid && news:
		m.endStall()
	case unsaid && revised && m.revisions < maxRevisions:
		m.revisions++
		m.stall, m.handoffs = stall{}, nil
	default:
		if unsaid && m.stall.excused < maxRelays {
			m.stall.excused++
		}
		return m.stalled(step, []finding{f}, false, l)
	}
	return m.progressed(step.Number, []finding{f})
}

// UserSpoke notes a message from the end user, who may well ask the same thing again.
func (m *Memory) UserSpoke(text string) Judgement {
	if m.firstSight(uint32(mix(ofUser, digest(text, informative)))) {
		m.echoes = 0
	} else if m.echoes++; m.echoes > maxEchoes {
		return Judgement{}
	}
	m.stall, m.handoffs, m.laps, m.revisions = stall{changed: true}, nil, nil, 0
	return Judgement{Progress: true}
}

func (m *Memory) newFeedback(text string) bool {
	return text != "" && m.firstSight(uint32(mix(ofFeedback, digest(text, outcomeOf(text)))))
}

// judgeCall remembers a call with its result, and says whether the pair is new.
// Trying alone what was tried in a batch is another approach, and so a new pair.
func (m *Memory) judgeCall(call Call, batched bool) finding {
	var a action
	a.read(string(call.Args))
	result := string(call.Result)
	if a.phrase != "" && len(result) <= echoingResult {
		result = strings.ReplaceAll(result, a.phrase, "") // "No results for X" is one result, whatever X
	}
	kind := outcomeOf(result)
	changed := wrote(call, kind)
	answer, signature := mix(xxh3.HashString(call.Name), digest(result, kind)), a.loose
	if changed {
		signature = a.ordered
	}
	if batched {
		signature++
	}
	f := finding{key: uint32(mix(answer, signature)), name: call.Name, wrote: changed}
	reworded := !changed && a.countsAsQuery(call.Name, result, kind) && m.overlap(&a, uint32(answer)) >= rewordedShare
	if !m.firstSight(f.key) {
		f.stale = sameCall
	} else if reworded {
		f.stale = rewordedCall
	}
	return f
}

// progressed notes the actions of a step that made progress, as the first occurrence of any repeat that follows.
func (m *Memory) progressed(number int, findings []finding) Judgement {
	for _, f := range findings {
		m.stall.occur(f.key, number, true)
		m.stall.changed = m.stall.changed || f.wrote && f.stale == 0
	}
	return Judgement{Progress: true}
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
		r := m.stall.occur(f.key, step.Number, !reasoned)
		if r.count > most.count {
			most, tool = r, f.name
		}
		kinds |= f.stale
		recheck = recheck && f.stale == sameCall && len(r.steps) == 1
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
