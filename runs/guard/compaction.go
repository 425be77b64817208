package guard

import (
	"slices"
	"strings"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/llm/chat"
)

// idleLaps is how many stretches in a row from one compaction to the next may bring nothing new.
const idleLaps = 3

// compaction is what is known of the times that an agent's context was replaced by a summary.
type compaction struct {
	// lost is how many of Memory.calls, from the oldest, were made before the latest one and not since.
	lost int
	// fruitless is set until something is new after it.
	fruitless bool
	// idle are the steps of those that ended a fruitless lap.
	idle []int
}

// compacted judges a summary, which is neither progress nor a stall.
func (m *Memory) compacted(number int, l limits.Limits) Judgement {
	if m.compaction.fruitless {
		m.compaction.idle = appendBounded(m.compaction.idle, keptSteps, number)
	}
	m.compaction.lost, m.compaction.fruitless, m.worked = len(m.calls), true, false
	if m.waiting.polls > 0 {
		m.compaction.idle = nil // A long wait fills contexts too, and has its own allowance.
	}
	return m.judgeLaps(l)
}

func (m *Memory) judgeLaps(l limits.Limits) Judgement {
	if l.NoProgress == 0 || len(m.compaction.idle) < idleLaps {
		return Judgement{}
	}
	return Judgement{Trip: compactionTrip(m.compaction.idle)}
}

// summaryBytes is the least that a summary has. A person may well repeat a shorter answer.
const summaryBytes = 24

// isSummary reports whether a user-role message after a text answer repeats it, as the opening of a fresh context does.
func isSummary(turn chat.Message, following []chat.Message) bool {
	summary := turn.Text
	if _, inner, tagged := strings.Cut(summary, "<summary>"); tagged {
		summary, _, _ = strings.Cut(inner, "</summary>")
	}
	summary = strings.TrimSpace(summary)
	return len(turn.Calls) == 0 && len(summary) >= summaryBytes &&
		slices.ContainsFunc(following, func(m chat.Message) bool { return m.Role == chat.User && strings.Contains(m.Text, summary) })
}
