package guard

import (
	"slices"
	"strconv"
	"strings"
)

// This file weighs each figure of a result: is it part of the answer, or an id, a clock or a counter?

// weight is how much a figure counts.
type weight uint8

const (
	noise weight = iota
	// doubtful counts unless the result is an error, whose figures are seldom news.
	doubtful
	answer
)

// edgeBytes is how far from either end of a result comparison looks for ids and counters.
const edgeBytes = 256

// slots is what comparison has shown of a run's results. A slot is the hash of the label that a figure follows.
type slots struct {
	// noisy are the slots that have held an id or a counter.
	noisy []uint16
	// traces are hashes that the next result has if its numbers carry on from the last one's, which came from source.
	traces []uint16
	source source
}

// source is the hashes of a tool and of a call to it.
type source struct{ tool, action uint16 }

func (known *slots) has(slot uint16) bool { return slices.Contains(known.noisy, slot) }

func idSlot(label uint64, p piece) uint16 { return uint16(mix(label, uint64(p.end-p.start))) }

func (r *reader) nearEnd(p piece) bool { return p.start < edgeBytes || len(r.text)-p.end < edgeBytes }

// knownID returns as an id the run of letters and digits that p opens, if earlier results had an id of its length there.
func (r *reader) knownID(p piece, label uint64) (piece, bool) {
	if len(r.known.noisy) == 0 || label == 0 || p.kind > number && p.kind != duration || !r.nearEnd(p) || p.start > 0 && byteClass[r.text[p.start-1]] != 0 {
		return p, false
	}
	for p.end = p.start; p.end < len(r.text) && byteClass[r.text[p.end]] != 0; {
		p.end++
	}
	if p.end-p.start < shortestID || !r.known.has(idSlot(label, p)) {
		return p, false
	}
	p.kind, p.hash = generatedID, hashOf(r.text[p.start:p.end])
	return p, true
}

// earlierUnder counts a figure under its label, and returns how many came before it.
func (r *reader) earlierUnder(label uint64) uint8 {
	slot := mix(label, 1)
	entry := &r.labels[slot%uint64(len(r.labels))]
	if entry.slot != uint32(slot>>32) {
		entry.slot, entry.count = uint32(slot>>32), 0
	}
	earlier := entry.count
	entry.count = min(earlier+1, listLength)
	return earlier
}

// listLength is how many figures under one label make the next one an item of a list.
const listLength = 2

func (r *reader) weigh(p piece, label uint64) weight {
	if r.stance == sureWrite {
		return noise
	}
	if r.lineEnd <= p.start {
		r.lineEnd = len(r.text)
		if size := strings.IndexByte(r.text[p.start:], '\n'); size >= 0 {
			r.lineEnd = p.start + size
		}
	}
	if p.kind == calendar || p.kind == number {
		if time, ok := clockBeside(r.text, p); ok {
			return r.weighTime(time, 0)
		} else if p.kind == calendar {
			return answer
		}
	}
	if p.kind == clock || p.kind == duration {
		return r.weighTime(p, label)
	}
	earlier, at := r.earlierUnder(label), r.placeOf(p, r.lineStart, r.lineEnd)
	// Only a label's first figure teaches: later ones may be a list's.
	compared := earlier == 0 && label != 0 && r.nearEnd(p)
	switch {
	case earlier == listLength && (at == inBody || at == atEdge && r.isOfAPiece(r.lineStart, r.lineEnd)):
		return answer
	case p.kind == generatedID && at == inBody && r.stance != maybeWrite && r.isCode(p):
		return doubtful
	case p.kind == generatedID:
		if compared {
			r.learn(idSlot(label, p))
		}
		return noise
	}
	return r.weighNumber(p, label, at, compared)
}

// isCode reports whether what looks like an id is more likely the answer: it is very short and unlabelled, or all that is said.
func (r *reader) isCode(p piece) bool {
	size := p.end - p.start
	return size == len(r.text) && size < 2*longestCode || (size <= longestCode || r.stance == wantsNext) && hintBeside(r.text, p) == noHint
}

func (r *reader) weighTime(p piece, label uint64) weight {
	round := p.kind == clock && isRound(r.text[p.start:p.end])
	// A long result is more than any one of its times.
	switch listed := label != 0 && r.earlierUnder(label) == listLength; {
	case !round && len(r.text) > briefReceipt:
		return noise
	case round && listed:
		return doubtful
	}
	h, at := hintBeside(r.text, p), r.placeOf(p, r.lineStart, r.lineEnd)
	line := r.text[r.lineStart:r.lineEnd]
	before, _ := wordsBeside(r.text, p)
	switch {
	case at == apart || r.stance == maybeWrite:
		return noise
	case h == ofPlan || r.stance == wantsNext && (round || h == noHint && p.end-p.start+longestName > len(r.text)):
		return answer
	case p.kind == duration && at == inBody && len(line) <= longestName && containsAny(line, "emaining", " left"):
		return doubtful
	case p.kind == clock && p.end-p.start <= len("00:00") && h == noHint && label != 0 && len(r.text) <= longestName && !r.hasOtherClause(p):
		return doubtful // It is all that the result says.
	case !round:
		if p.kind == clock {
			r.learn(idSlot(label, p)) // A clock passes round times too.
		}
		return noise
	case h == ofHarness && (before != "time" || at != inBody) || before == "now" || r.known.has(idSlot(label, p)) || at == atEdge && !r.isOfAPiece(r.lineStart, r.lineEnd):
		return noise
	case p.start == r.lineStart && r.lineEnd-p.end > 1 && strings.Count(r.text[p.start:p.end], ":") > 1:
		return noise // It opens a line of a log.
	}
	return doubtful
}

func (r *reader) weighNumber(p piece, label uint64, at place, compared bool) weight {
	h, rest := hintBeside(r.text, p), strings.TrimPrefix(r.text[p.end:], " ")
	before, after := wordsBeside(r.text, p)
	switch {
	case h == ofHarness, at == apart && countsContext(r.text[r.lineStart:r.lineEnd], p.start-r.lineStart):
		return noise
	case h == ofWork || strings.HasPrefix(rest, "%") || strings.HasSuffix(r.text[:p.start], "%"):
		return answer
	case r.stance == wantsNext && at == inBody:
		return answer
	case h == ofIdentity || r.stance == maybeWrite || at != inBody && (before == "steps" || after == "steps"):
		return noise
	case tellsWhatWasDone(before) || tellsWhatWasDone(after):
		return doubtful
	case at == apart:
		return noise
	case at == atEdge && !r.isOfAPiece(r.lineStart, r.lineEnd):
		if compared {
			r.counts(p, label, at) // Under a briefer result, only comparison will tell.
		}
		return noise
	case (strings.HasPrefix(rest, "/") || strings.HasPrefix(rest, "of ")) && (at == inBody || before != "step"):
		return doubtful // a share of a total
	case at == inBody && (after != "" && !strings.HasPrefix(rest, `"`) || before == "count" || before == "total"):
		return doubtful // It counts things.
	case compared && r.counts(p, label, at):
		return noise
	}
	return doubtful
}

// countsContext reports whether a figure at that offset is in brackets just after a count of tokens, as its percentage is.
func countsContext(line string, at int) bool {
	before := line[max(0, at-len("tokens remaining (")):at]
	return strings.HasSuffix(before, "(") && strings.Contains(before, "token")
}

// counts compares a number with the last result's under the same label, and reports whether it is the harness's:
// it goes up by one beside an answer that stands still, or its line closes results that are otherwise unlike.
func (r *reader) counts(p piece, label uint64, at place) bool {
	slot := uint16(mix(label, 0))
	if r.known.has(slot) {
		return true
	}
	value, err := strconv.ParseUint(r.text[p.start:p.end], 10, 63)
	// Between the results of different calls, one tick may be chance.
	twice := err == nil && slices.Contains(r.known.traces, uint16(mix(^label, value)))
	ticked := twice || err == nil && slices.Contains(r.known.traces, uint16(mix(label, value)))
	if ticked {
		label = ^label
	}
	if len(r.traces) < keptTraces && err == nil {
		r.traces = append(r.traces, uint16(mix(label, value+1)))
	}
	if (twice || ticked && (r.source.action == r.known.source.action || at == atEdge)) &&
		r.hasOtherClause(p) && (len(r.text) > briefResult || !hasHint(r.text, ofWork)) {
		return r.learn(slot)
	}
	if at != atEdge {
		return false
	}
	if len(r.traces) < keptTraces {
		r.traces = append(r.traces, slot)
	}
	return r.source.tool != r.known.source.tool && slices.Contains(r.known.traces, slot) && r.learn(slot)
}

// hasOtherClause reports whether the result says anything outside a figure's clause.
func (r *reader) hasOtherClause(p piece) bool {
	before, after := r.text[:p.start], r.text[p.end:]
	start := max(strings.LastIndexFunc(before, endsClause), strings.LastIndex(before, ". "), 0)
	end := strings.IndexFunc(after, endsClause)
	return strings.ContainsFunc(before[:start], isLetterRune) || end >= 0 && strings.ContainsFunc(after[end:], isLetterRune)
}

// learn notes a slot as one of noise, and reports whether it is known as such now. One result cannot push out all the others.
func (r *reader) learn(slot uint16) bool {
	if !r.known.has(slot) && r.learnt < keptSlots/4 {
		r.learnt++
		r.known.noisy = appendBounded(r.known.noisy, keptSlots, slot)
	}
	return r.known.has(slot)
}
