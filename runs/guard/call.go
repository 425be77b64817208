package guard

import (
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

const (
	// rewordedShare is the percentage of a query's words, found in earlier queries with the same
	// subject and result, from which it is one of them reworded.
	rewordedShare = 25
	// echoingResult is the size up to which a result is searched for a copy of its query.
	echoingResult = 1024
)

// finding is what one call or turn brought.
type finding struct {
	key uint32
	// stale is 0 if it brought something new.
	stale staleness
	// name is the tool's, and wrote says that it may have changed something.
	name  string
	wrote bool
	// asksWait is set for a call that is meant to wait, and waited also for one that only took its time.
	asksWait, waited bool
	// reread is set for the first repeat of a read whose result a compaction took away.
	reread bool
	// grown is set if the arguments are largely copies of themselves, so that a repeat need not be an identical call.
	grown bool
}

// judgeCall remembers a call with its result, and says whether the pair is new.
// Trying alone what was tried in a batch is another approach, and so a new pair.
func (m *Memory) judgeCall(call Call, batched bool, waitedMs int64) finding {
	var a action
	a.read(string(call.Args))
	result := string(call.Result)
	if a.phrase != "" && len(result) <= echoingResult {
		result = strings.ReplaceAll(result, a.phrase, "") // "No results for X" is one result, whatever X
	}
	tool, s := xxh3.HashString(call.Name), a.stanceOf(call)
	if s == maybeWrite && len(result) > briefReceipt {
		s = neutral
	}
	asked := asking{source: source{tool: uint16(tool), action: uint16(mix(tool, a.loose))}, stance: s, grown: a.grown}
	read := m.slots.read(result, asked)
	f := finding{name: call.Name, wrote: wrote(call, read.kind), grown: a.grown}
	signature := a.loose
	if f.wrote {
		signature = a.ordered
	}
	if batched {
		signature++
	}
	keyOf := func(digest uint64) uint32 { return uint32(mix(mix(tool, digest), signature)) }
	if s == sureWrite && read.kind != failed && len(read.body) <= briefReceipt {
		f.key = keyOf(0)
	} else if f.key = keyOf(read.digest); !slices.Contains(m.calls, f.key) {
		for _, bare := range withoutRemark(result, call.Name) {
			if bare == "" {
				continue
			}
			known := m.slots // A trial teaches nothing.
			if key := keyOf(known.read(bare, asked).digest); slices.Contains(m.calls, key) {
				f.key = key
			}
		}
	}
	reworded := !f.wrote && a.countsAsQuery(call.Name, read.body, read.kind) && m.overlap(&a, uint32(mix(tool, read.digest))) >= rewordedShare
	isWrite := s == sureWrite || s == maybeWrite && (a.program != "" || read.kind == acknowledged)
	f.asksWait = call.Poll || !isWrite && a.asksWait(call.Name)
	switch known, lost := m.noteCall(f.key); {
	case known && isWrite:
		f.stale = sameWrite
	case known:
		f.stale, f.reread = sameCall, lost
		f.waited = waitedMs >= realWaitMs && s != maybeWrite && !showsFailure(result)
	case reworded && !f.asksWait:
		f.stale = rewordedCall
	}
	f.waited = f.waited || f.asksWait
	return f
}

// withoutRemark returns what a result may have been before a harness added paragraphs about the tool to it.
func withoutRemark(result, tool string) (bare [2]string) {
	if first := strings.Index(result, "\n\n"); first < 0 || tool == "" || !strings.Contains(result[first:], tool) {
		return bare
	}
	for i, at := range [...]int{strings.LastIndex(result, "\n\n"), strings.Index(result, "\n\n\n")} {
		if at > 0 && strings.Contains(result[at:], tool) {
			bare[i] = result[:at]
		}
	}
	return bare
}

// noteCall remembers a call with its result. Lost says that it was last made before the latest compaction.
func (m *Memory) noteCall(key uint32) (known, lost bool) {
	at := slices.Index(m.calls, key)
	known, lost = at >= 0, at >= 0 && at < m.compaction.lost
	if known && !lost {
		return true, false
	}
	if lost || len(m.calls) == keptCalls {
		m.compaction.lost = max(0, m.compaction.lost-1)
	}
	if lost {
		m.calls = without(m.calls, at)
	}
	m.calls = appendBounded(m.calls, keptCalls, key)
	return known, lost
}
