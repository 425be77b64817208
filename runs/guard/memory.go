package guard

import "slices"

// What a Memory keeps, at most. The oldest goes first.
const (
	keptCalls    = 256
	keptSeen     = 256
	keptHeard    = 160
	keptSlots    = 24
	keptTraces   = 8
	keptPairs    = 768
	keptWordings = 6
	keptDrafts   = 4
	keptStates   = 32
	keptRepeats  = 24
	keptHandoffs = 12
	keptSteps    = 8
	longestName  = 48
)

// Memory is what the loop rules know of one run: hashes, counts and agents' names, never a payload.
// The zero value is ready. Its slices are replaced and never written, so a copy is independent.
type Memory struct {
	calls    []uint32   // calls with their results
	seen     []uint32   // turns, feedback, handoffs and openings
	heard    []uint32   // user-role messages and their sentences
	states   []uint32   // projections
	pairs    []uint16   // sampled word pairs
	drafts   [][]uint16 // the samples of the latest turns
	wordings []wording
	slots    slots
	// agent is the target of the latest transfer, for traffic that names no speaker.
	agent string

	stall stall
	// handoffs are those since the last progress.
	handoffs []handoff
	// laps are the steps that ended a lap with no new projection.
	laps []int
	// revisions and echoes count the near-copies and the repeated user messages since anything was really new.
	revisions, echoes int
	// recovered is set once the run has got out of a stall by itself.
	recovered bool
	// worked is set if the latest turn made calls.
	worked bool
	// numbered is set if the latest user-role message had figures, so an answer with new ones may be to another question.
	numbered bool

	waiting    waiting
	compaction compaction
}

// stall is the stretch since the last progress.
type stall struct {
	streak int
	// excused is how many steps of the streak checked something again for a reason.
	excused int
	// changed is set if the last progress gave such a reason: a write, or a message from the user.
	changed bool
	tripped bool
	kinds   staleness
	steps   []int
	repeats []repeat
	// speakers are the hashes of the first few agents that took a turn without calls.
	speakers []uint16
}

// repeat is one action and result, with the steps at which it occurred.
type repeat struct {
	key uint32
	// count leaves out the occurrences that came with new reasoning.
	count int
	steps []int
}

// staleness is the set of ways in which steps brought nothing new.
type staleness int

const (
	sameCall staleness = 1 << iota
	rewordedCall
	sameText
	sameTask
	sameWrite
)

// Streak is how many steps in a row have brought nothing new.
func (m *Memory) Streak() int { return m.stall.streak }

// Forgive sets every count of repeats back to zero, when a person lets a tripped run go on. Earlier results still do not count as new.
func (m *Memory) Forgive() {
	m.stall, m.handoffs, m.laps, m.revisions, m.echoes = stall{}, nil, nil, 0, 0
	m.waiting.polls, m.compaction.idle = 0, nil
}

// firstSight remembers key and reports whether it is new.
func (m *Memory) firstSight(key uint32) bool {
	if slices.Contains(m.seen, key) {
		return false
	}
	m.seen = appendBounded(m.seen, keptSeen, key)
	return true
}

// endStall clears the counts after a step that brought something really new.
func (m *Memory) endStall() {
	m.recovered = m.recovered || m.stall.streak > 0 && !m.stall.tripped
	m.stall, m.handoffs, m.revisions, m.echoes = stall{}, nil, 0, 0
	m.waiting.polls, m.compaction.idle, m.compaction.fruitless = 0, nil, false
}

// occur adds a step to the repeats of key, and returns them. Unless counts is set, the step brings no trip nearer.
func (s *stall) occur(key uint32, step int, counts bool) repeat {
	r := repeat{key: key}
	if at := slices.IndexFunc(s.repeats, func(r repeat) bool { return r.key == key }); at >= 0 {
		r = s.repeats[at]
		s.repeats = without(s.repeats, at)
	}
	if counts || r.count == 0 {
		r.count++
	}
	r.steps = appendBounded(r.steps, keptSteps, step)
	s.repeats = appendBounded(s.repeats, keptRepeats, r)
	return r
}

// lengthen adds a step that brought nothing new.
func (s *stall) lengthen(step int, kinds staleness) {
	s.streak++
	s.kinds |= kinds
	s.steps = appendBounded(s.steps, keptSteps, step)
}

// appendBounded returns the last limit elements of list and more, leaving list as it is.
func appendBounded[T any](list []T, limit int, more ...T) []T {
	if len(more) == 0 {
		return list
	}
	return slices.Concat(list[max(0, len(list)+len(more)-limit):], more)
}

func without[T any](list []T, at int) []T { return slices.Concat(list[:at], list[at+1:]) }
