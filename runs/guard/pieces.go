package guard

// pieceKind is what a span of text looks like. The kinds from number on are figures.
type pieceKind uint8

const (
	symbol pieceKind = iota
	plainWord
	number
	generatedID
	clock
	duration
	// calendar is a date, or the English name of a month or a day.
	calendar
)

// piece is a span of text. Spacing is in none.
type piece struct {
	kind       pieceKind
	start, end int
	hash       uint64
}

// pieces splits a result or a message by the shape of its spans alone.
type pieces struct {
	text string
	at   int
	// runEnd is the end of the latest run of letters and digits that was found to be no id.
	runEnd int
}

// The classes of a word's bytes.
const (
	lowerByte = 1 << iota
	upperByte
	digitByte
	joiningByte
)

// byteClass is never written after start-up.
var byteClass = func() (table [256]uint8) {
	for c := range byte(26) {
		table['a'+c], table['A'+c], table['0'+c%10] = lowerByte, upperByte, digitByte
	}
	table['_'], table['-'] = joiningByte, joiningByte
	return table
}()

func (s *pieces) next() (piece, bool) {
	text, at := s.text, s.at
	for at < len(text) && text[at] <= ' ' && text[at] != '\n' {
		at++
	}
	if at == len(text) {
		return piece{}, false
	}
	p := piece{kind: plainWord, start: at, hash: hashStart}
	switch c := text[at]; {
	case c >= 0x80:
		for ; at < len(text) && text[at] >= 0x80; at++ {
			p.hash = (p.hash ^ uint64(text[at])) * hashPrime
		}
	case byteClass[c] == 0:
		p.kind, p.hash = symbol, uint64(c)
		at++
	case at < s.runEnd:
		p, at = s.partOfRun(at)
	default:
		var classes uint8
		for ; at < len(text) && byteClass[text[at]] != 0; at++ {
			p.hash = (p.hash ^ uint64(text[at])) * hashPrime
			classes |= byteClass[text[at]]
		}
		// Nothing as long as a SHA-256 is an id: it stands for content.
		if run := text[p.start:at]; len(run) <= longestID && classes&(digitByte|upperByte) != 0 {
			p, at = s.classify(p, run, classes)
		}
	}
	s.at, p.end = at, at
	return p, true
}

// classify says what a run with digits or capitals is, or what its first part is, and where that ends.
func (s *pieces) classify(p piece, run string, classes uint8) (_ piece, end int) {
	end = p.start + len(run)
	first, firstEnd := p, end
	if classes&digitByte != 0 {
		first, firstEnd = s.partOfRun(p.start)
	}
	switch {
	case first.kind >= clock && (firstEnd >= end || !isLetter(s.text[firstEnd])) || classes == digitByte:
	case looksGenerated(run):
		p.kind = generatedID
		return p, end
	case classes&digitByte == 0 && namesDate(run):
		first.kind = calendar
	}
	s.runEnd = end
	return first, firstEnd
}

// partOfRun reads the letters or the figure at the start of a run such as "worker-12" or "35ms".
func (s *pieces) partOfRun(start int) (p piece, end int) {
	rest, size := s.text[start:], 0
	p = piece{kind: plainWord, start: start}
	if isDigit(rest[0]) {
		p.kind, size = figureAt(rest)
	} else {
		for size < len(rest) && byteClass[rest[size]]&^digitByte != 0 {
			size++
		}
	}
	p.hash = hashOf(rest[:size])
	return p, start + size
}

func hashOf(text string) uint64 {
	hash := hashStart
	for i := range len(text) {
		hash = (hash ^ uint64(text[i])) * hashPrime
	}
	return hash
}

const (
	// shortestID and longestID bound the length of a generated id.
	shortestID, longestID = 4, 63
	// longestCode is the length up to which a word of that shape may be one that people read, such as a move in chess.
	longestCode = 5
)

// looksGenerated reports whether a word could be a random id: hexadecimal, or with letters, capitals and digits shuffled.
func looksGenerated(word string) bool {
	if len(word) < shortestID || len(word) > longestID {
		return false
	}
	if len(word) == 36 && word[8] == '-' && word[13] == '-' && word[18] == '-' && word[23] == '-' {
		return true
	}
	size, digits, capitals, turns, humps, hex := 0, 0, 0, 0, 0, true
	for i := 0; i <= len(word); i++ {
		if i == len(word) || byteClass[word[i]]&^joiningByte == 0 {
			mixed := digits > 0 && digits < size && (hex && size >= shortestID || size > longestCode && (turns > 1 || humps > 0))
			if mixed || size >= 8 && humps+turns > 0 && 3*capitals >= size {
				return true
			}
			size, digits, capitals, turns, humps, hex = 0, 0, 0, 0, 0, true
			continue
		}
		c := word[i]
		if size > 0 && isDigit(c) != isDigit(word[i-1]) {
			turns++
		} else if size > 0 && byteClass[c] == upperByte && byteClass[word[i-1]] == lowerByte {
			humps++
		}
		if byteClass[c] == upperByte {
			capitals++
		}
		if size++; isDigit(c) {
			digits++
		} else if c|0x20 > 'f' {
			hex = false
		}
	}
	return false
}

// longestCount is the most digits of a number that counts something. Longer ones are ids.
const longestCount = 11

// figureAt says what opens a text that starts with a digit, and how long it is.
func figureAt(text string) (pieceKind, int) {
	if n := clockLen(text); n > 0 {
		return clock, n
	}
	if n := dateLen(text); n > 0 {
		if n < len(text) && (text[n] == 'T' || text[n] == ' ') {
			if time := clockLen(text[n+1:]); time > 0 {
				return clock, n + 1 + time
			}
		}
		return calendar, n
	}
	if n := durationLen(text); n > 0 {
		return duration, n
	}
	whole, n := digitsLen(text), numberLen(text)
	switch {
	case isUnixTime(text[:whole]):
		return clock, n
	case whole > longestCount && whole <= longestID:
		return generatedID, n
	}
	return number, n
}

func digitsLen(text string) (n int) {
	for n < len(text) && isDigit(text[n]) {
		n++
	}
	return n
}

// numberLen measures "12", "0.42" or "9,130".
func numberLen(text string) int {
	n := digitsLen(text)
	for n+1 < len(text) && (text[n] == '.' || text[n] == ',') && isDigit(text[n+1]) {
		n += 1 + digitsLen(text[n+1:])
	}
	return n
}
