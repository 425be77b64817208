package guard

import (
	"slices"
	"strconv"
	"strings"
)

// A result is compared with earlier ones by a digest of its words and of the figures that are part of its answer.

// stance is what the call says about the figures in its result.
type stance uint8

const (
	neutral stance = iota
	// wantsNext asks for the next of something, so a number or a time is the answer.
	wantsNext
	// maybeWrite hands something over, so only a figure that measures work is an answer.
	maybeWrite
	// sureWrite gets a receipt, in which no figure is an answer.
	sureWrite
)

// weight is how much a figure counts.
type weight uint8

const (
	noise weight = iota
	// doubtful counts unless the result is an error, whose figures are seldom news.
	doubtful
	answer
)

const (
	// edgeBytes is how far from either end of a result comparison looks for ids and counters.
	edgeBytes = 256
	// shortestCopy is the fewest bytes of words that can be a copy. A row of a grid or a bar is none.
	shortestCopy = 8
)

// reading is a result as the loop rules see it.
type reading struct {
	digest uint64
	kind   outcome
	// body is the result without the lines that only stamp it.
	body string
}

// part is a line, a sentence or a JSON member of a result.
type part struct{ words, doubtful uint64 }

// reader is one pass over a result.
type reader struct {
	layout
	known  *slots
	source source
	stance stance
	// lineStart and lineEnd bound the line at hand.
	lineStart, lineEnd int
	// labels counts the figures under each recent label, to tell a column of a list from a stamp.
	labels [64]struct {
		slot  uint32
		count uint8
	}
	traces []uint16
	learnt int
}

// read digests a result, and learns from it where this run's ids and counters stand.
func (known *slots) read(text string, from source, s stance) reading {
	text = strings.TrimSpace(text)
	r := reader{layout: layoutOf(text), known: known, source: from, stance: s}
	var buffer [128]part
	parts, body := r.split(buffer[:0])
	known.traces, known.source = r.traces, from
	if len(r.traces) == 0 {
		known.source = source{}
	}

	body = withoutAside(body)
	read := reading{kind: outcomeOf(body), body: body}
	if len(body) < len(text) {
		if whole := outcomeOf(withoutAside(text)); whole == failed || body == "" && !strings.Contains(text, "\n") {
			read.kind = whole
		}
	}
	if read.kind == failed && s != wantsNext {
		for i := range parts {
			parts[i].doubtful = 0
		}
	}
	unordered := strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[{")
	for _, p := range withoutCopies(parts, func(p part) uint64 { return p.words + p.doubtful }) {
		if unordered {
			read.digest += mix(p.words, p.doubtful)
		} else {
			read.digest = mix(read.digest+p.doubtful, p.words)
		}
	}
	return read
}

// split hashes the text part by part, and returns its body too.
func (r *reader) split(parts []part) (_ []part, body string) {
	var (
		text               = r.text
		s                  = pieces{text: text}
		current            part
		size               int
		label              uint64 // the last word and the symbols after it
		stamped, said      bool
		bodyStart, bodyEnd = len(text), 0
	)
	endPart := func() {
		if current != (part{}) {
			parts = append(parts, current)
		}
		current, size = part{}, 0
	}
	endLine := func(end int) {
		inEdge := r.lineStart < r.head || r.lineStart >= r.foot
		if setOff := r.lineStart < r.header || r.lineStart >= r.footer; said || !inEdge || !stamped && !(setOff && isFrame(text[r.lineStart:end])) {
			bodyStart, bodyEnd = min(bodyStart, r.lineStart), end
		}
		r.lineStart, label, stamped, said = end+1, 0, false, false
	}
	for p, ok := s.next(); ok; p, ok = s.next() {
		if p.kind == symbol {
			switch c := text[p.start]; {
			case c == '{' || c == '}' || c == ',' && opensKey(text[p.end:]):
				endPart()
				label = 0
				continue
			case c == '\n' || c == ';' || c == ',' || c == '.' && strings.HasPrefix(text[p.end:], " "):
				if c == '\n' {
					endLine(p.start)
				} else {
					label = 0
				}
				if size >= shortestCopy {
					endPart()
				}
				if size == 0 || c == '\n' {
					continue
				}
			case c == '[' || c == '(':
				label = p.hash
			default:
				label = label*hashPrime + p.hash
			}
			current.words = (current.words ^ p.hash) * hashPrime
			continue
		}
		if p.kind != plainWord || r.standsForID(p, label) {
			w := r.weigh(p, label)
			stamped, said = stamped || w == noise, said || w == answer
			if w == doubtful {
				current.doubtful = mix(current.doubtful+current.words, p.hash)
			} else if w == answer {
				current.words = mix(current.words, p.hash)
			}
			continue
		}
		current.words = (current.words<<5 | current.words>>59 ^ p.hash) * hashPrime
		label, size = p.hash, size+p.end-p.start
	}
	endPart()
	endLine(len(text))
	return parts, strings.TrimSpace(text[min(bodyStart, bodyEnd):bodyEnd])
}

// isFrame reports whether a line of a header or a footer only draws or titles it.
func isFrame(line string) bool { return isRule(line) || line[0] == '#' || line[0] == '<' }

func opensKey(text string) bool {
	text = strings.TrimLeft(text, " \n\r\t")
	return text != "" && text[0] == '"'
}

func (r *reader) nearEnd(p piece) bool { return p.start < edgeBytes || len(r.text)-p.end < edgeBytes }

// standsForID reports whether a word stands where earlier results had an id of its length.
func (r *reader) standsForID(p piece, label uint64) bool {
	return len(r.known.noisy) > 0 && label != 0 && p.end-p.start >= shortestID && r.nearEnd(p) && r.known.has(idSlot(label, p))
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
	// Only a label's first figure teaches, so that a result reads the same the second time.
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
	case p.kind == plainWord && earlier > 0 && at == inBody:
		return answer
	case p.kind == plainWord || compared && r.standsForID(p, label):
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
	switch {
	case at == apart || r.stance == maybeWrite:
		return noise
	case h == ofPlan || r.stance == wantsNext && (round || h == noHint && p.end-p.start+longestName > len(r.text)):
		return answer
	case !round:
		if p.kind == clock {
			r.learn(idSlot(label, p)) // A clock passes round times too.
		}
		return noise
	case h == ofHarness || r.known.has(idSlot(label, p)) || at == atEdge && !r.isOfAPiece(r.lineStart, r.lineEnd):
		return noise
	case p.start == r.lineStart && r.lineEnd-p.end > 1 && strings.Count(r.text[p.start:p.end], ":") > 1:
		return noise // It opens a line of a log.
	}
	return doubtful
}

func (r *reader) weighNumber(p piece, label uint64, at place, compared bool) weight {
	h, rest := hintBeside(r.text, p), strings.TrimPrefix(r.text[p.end:], " ")
	switch {
	case h == ofHarness, at == apart && countsContext(r.text[r.lineStart:r.lineEnd], p.start-r.lineStart):
		return noise
	case h == ofWork || strings.HasPrefix(rest, "%") || strings.HasSuffix(r.text[:p.start], "%"):
		return answer
	case at == apart:
		return noise
	case r.stance == wantsNext:
		return answer
	case h == ofIdentity || r.stance == maybeWrite:
		return noise
	case at == atEdge && !r.isOfAPiece(r.lineStart, r.lineEnd):
		return noise
	case (strings.HasPrefix(rest, "/") || strings.HasPrefix(rest, "of ")) && (at == inBody || !numbersStep(r.text[:p.start])):
		return doubtful // a share of a total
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

// numbersStep reports whether a text ends in "step", which harnesses count as well as jobs.
func numbersStep(text string) bool {
	word, _ := lastWord(text[max(0, len(text)-longestName):])
	return strings.EqualFold(word, "step")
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
