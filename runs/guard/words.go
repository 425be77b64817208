package guard

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Hashes are stored with runs, so they take no per-process seed.
const (
	hashStart uint64 = 14695981039346656037
	hashPrime uint64 = 1099511628211
)

// mix joins two hashes, in order. Its results are spread well enough to be summed or cut short.
func mix(a, b uint64) uint64 {
	h := (a*0x9e3779b97f4a7c15 ^ b) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>31) * 0x94d049bb133111eb
	return h ^ h>>29
}

// stemLetters is how much of a word stands for it in a comparison of wordings: "refund" matches
// "refunds", and "ödeme" matches "ödemeler", with no dictionary.
const stemLetters = 5

// word is a run of letters and digits, with the punctuation inside it ("ann@example.com", "C-1001").
// Scripts that write no spaces give one word a character.
type word struct {
	text       string
	hash, stem uint64 // both ignore case
	letters    int
	coded      bool // has a digit or inner punctuation other than a hyphen, as ids and paths do
	titled     bool // a capital, then lower case
	quoted     bool // alone between quotes
	ideograph  bool
}

// scanner splits text into words and leaves out timestamps and durations if asked.
type scanner struct {
	text     string
	at       int
	timeless bool
	// symbols sums the operators passed so far. Prose has none.
	symbols uint64
}

func (s *scanner) next() (word, bool) {
	for s.at < len(s.text) {
		r, size := runeAt(s.text, s.at)
		if !isWordRune(r) {
			if r > ' ' && !isProse(r) {
				s.symbols += mix(hashStart, uint64(r))
			}
			s.at += size
			continue
		}
		if s.timeless && isDigit(s.text[s.at]) {
			if kind, n := figureAt(s.text[s.at:]); kind == clock || kind == duration {
				s.at += n
				continue
			}
		}
		return s.word(), true
	}
	return word{}, false
}

func (s *scanner) word() word {
	start := s.at
	w := word{hash: hashStart}
	capital := false
	for s.at < len(s.text) && !w.ideograph {
		// Past its stem, most of a word is lower case or digits, which only feed its hash.
		if c := s.text[s.at]; w.letters >= stemLetters && ('a' <= c && c <= 'z' || isDigit(c)) {
			w.hash, w.coded = (w.hash^uint64(c))*hashPrime, w.coded || c <= '9'
			w.letters++
			s.at++
			continue
		}
		r, size := runeAt(s.text, s.at)
		folded := fold(r)
		switch {
		case 'a' <= r && r <= 'z':
		case isIdeograph(r):
			if w.letters > 0 {
				return s.finish(w, start)
			}
			w.ideograph = true
		case isWordRune(r):
			w.coded = w.coded || unicode.IsDigit(r)
		case s.joins(r):
			w.coded = w.coded || r != '-'
		default:
			return s.finish(w, start)
		}
		if w.letters == 0 {
			capital = unicode.IsUpper(r)
		} else if w.letters == 1 {
			w.titled = capital && unicode.IsLower(r)
		}
		w.hash = (w.hash ^ uint64(folded)) * hashPrime
		if w.letters++; w.letters <= stemLetters {
			w.stem = w.hash
		}
		s.at += size
	}
	return s.finish(w, start)
}

func (s *scanner) finish(w word, start int) word {
	w.text = s.text[start:s.at]
	w.quoted = start > 0 && s.at < len(s.text) && isQuote(s.text[start-1]) && s.text[s.at] == s.text[start-1]
	return w
}

// joins reports whether r, the rune at hand, is punctuation inside a word.
func (s *scanner) joins(r rune) bool {
	if r != '-' && r != '_' && r != '.' && r != '/' && r != '@' || s.at+1 >= len(s.text) {
		return false
	}
	following, _ := runeAt(s.text, s.at+1)
	return isWordRune(following) && !isIdeograph(following)
}

func runeAt(text string, at int) (rune, int) {
	if c := text[at]; c < utf8.RuneSelf {
		return rune(c), 1
	}
	return utf8.DecodeRuneInString(text[at:])
}

// fold lowers r. Turkish has two pairs of i, and models mix them up, so all four are one letter.
func fold(r rune) rune {
	switch {
	case 'A' <= r && r <= 'Z':
		return r + 'a' - 'A'
	case r < utf8.RuneSelf:
		return r
	case r == 'İ' || r == 'ı':
		return 'i'
	}
	return unicode.ToLower(r)
}

func isWordRune(r rune) bool {
	if r < utf8.RuneSelf {
		return isLetter(byte(r)) || isDigit(byte(r))
	}
	return unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r)
}

func isIdeograph(r rune) bool {
	return r >= 0x0e00 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai)
}

func isProse(r rune) bool {
	if r < utf8.RuneSelf {
		return strings.IndexByte(`.,?!:'"`, byte(r)) >= 0
	}
	return !unicode.IsSymbol(r)
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isQuote(c byte) bool  { return c == '"' || c == '\'' || c == '`' }

// label is a short name in the form in which the word lists here spell it.
type label struct {
	letters [24]byte
	size    int
}

// labelOf lowers the ASCII letters of the parts and drops the rest, so "X-Request-ID" and "xRequestId" are one.
func labelOf(parts ...string) (l label) {
	for _, part := range parts {
		for i := 0; i < len(part) && l.size < len(l.letters); i++ {
			if isLetter(part[i]) {
				l.letters[l.size] = part[i] | 0x20
				l.size++
			}
		}
	}
	return l
}

func (l *label) bytes() []byte { return l.letters[:l.size] }
