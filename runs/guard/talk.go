package guard

import (
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/dizgin/dizgin/internal/limits"
)

const (
	// maxRevisions is how many small edits of a draft count as progress while nothing else is new.
	maxRevisions = 8
	// maxRelays is how many turns of a stall may restate things in new words for free. A team's
	// coordinator does so on every lap, and one dull answer between two of its turns is no loop.
	maxRelays = 2
	// From teamSize speakers a lap is longer, so a stall gets one more step, and maxTeamRelays for free.
	teamSize, maxTeamRelays = 3, 8
	// settledStall is the length from which only a turn that is mostly new ends a stall.
	settledStall = 2
)

// observeTurn judges a turn without calls by its words.
func (m *Memory) observeTurn(step Step, followsWait bool, l limits.Limits) Judgement {
	text, agent := readFreeText(step.Text, turnSample), xxh3.HashString(step.Agent)
	f := finding{key: uint32(mix(ofTurn+text.bag, agent)), stale: sameText}
	unsaid, news := m.firstSight(uint32(mix(ofTurn, text.bag))), m.noveltyOf(&text)
	answered, revised := m.newFeedback(step.Feedback), m.revises(&text)
	// Five reviewers may each say "approved".
	newcomer := step.Agent != "" && m.firstSight(uint32(mix(ofAgent, agent)))
	settled := m.stall.streak >= settledStall
	switch {
	case answered || newcomer || unsaid && (news == mostlyNew || news == halfNew && !settled):
		m.endStall()
	case unsaid && revised && !settled && m.revisions < maxRevisions:
		m.revisions++
		m.stall, m.handoffs = stall{}, nil
	case unsaid && news == halfNew && !m.stall.tripped:
		return Judgement{}
	case followsWait || step.WaitedMs >= heartbeatMs && step.Feedback == "":
		return m.polled(step, !followsWait, l)
	default:
		m.stall.takeTurn(uint16(agent), unsaid)
		return m.stalled(step, []finding{f}, false, l)
	}
	return m.progressed(step.Number, []finding{f})
}

// takeTurn notes who took a stale turn, and excuses it if it may only relay something in new words.
func (s *stall) takeTurn(speaker uint16, reworded bool) {
	joins := len(s.speakers) < teamSize && !slices.Contains(s.speakers, speaker)
	if joins {
		s.speakers = appendBounded(s.speakers, teamSize, speaker)
	}
	relays := maxRelays
	if len(s.speakers) == teamSize {
		relays = maxTeamRelays
	}
	if reworded && s.excused < relays {
		s.excused++
	}
	if joins && len(s.speakers) == teamSize {
		s.excused++
	}
}
