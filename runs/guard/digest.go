package guard

import "strings"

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

// shortestCopy is the fewest bytes of words that can be a copy. A row of a grid or a bar is none.
const shortestCopy = 8

// asking is what is known of the call that a result answers.
type asking struct {
	source source
	stance stance
	// grown says that the call is copies of itself, so a line of any length may be a copy too.
	grown bool
}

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
	asking
	known *slots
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
func (known *slots) read(text string, asked asking) reading {
	text = withoutCopiedLines(strings.TrimSpace(text), asked.grown)
	r := reader{layout: layoutOf(text), known: known, asking: asked}
	var buffer [128]part
	parts, body := r.split(buffer[:0])
	if r.learnt > 0 {
		// What the end of a result taught holds for its start too, as it will for the next result.
		r = reader{layout: r.layout, known: known, asking: asked, learnt: keptSlots}
		parts, body = r.split(buffer[:0])
	}
	known.traces, known.source = r.traces, r.source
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
	if read.kind == failed && r.stance != wantsNext {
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
				if size >= shortestCopy || r.grown {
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
		if id, ok := r.knownID(p, label); ok {
			p, s.at, s.runEnd = id, id.end, 0
		}
		if p.kind != plainWord {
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
