package guard

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/zeebo/xxh3"
)

const (
	// stampWords is the most words beside an id, a clock or a counter in a sentence that only states it.
	stampWords = 4
	// labelWords is the most words that only label a number in a tag or in brackets.
	labelWords = 2
	keptStamps = 4
)

// message is a user-role message as the loop rules see it.
type message struct {
	// sentences holds a hash of each one's words, and wording of them all. Neither has any figure.
	sentences []uint32
	wording   uint64
	// stamps holds another hash of the first few that have an id, a clock or a counter.
	stamps []uint32
	// subject hashes the figures that are the point of a brief message. It is 0 if there are none.
	subject uint64
	words   int
	// numbered is set by any figure that is not the harness's, whether or not it is the point.
	numbered bool
	// framed is set by what a harness adds: tags, headings and stamps.
	framed bool
	// refused is set by a quotation of a trip, and retries if the rest reads as an error or asks for another try.
	refused, retries bool
}

// sentence is a stretch of a message.
type sentence struct {
	text string
	// wrapped is set in brackets, under a heading, and in any tag but one that holds the user's words.
	wrapped bool
	// quoted is set in such a tag.
	quoted bool
	// firstLine is set on the first line that is not wrapped.
	firstLine bool
}

// statement is what one sentence says.
type statement struct {
	wording, figures uint64
	words            int
	// stamped is set by a figure of the harness's, and field if the figures follow a label.
	stamped, field bool
	// identifies is set if one of them is an id or numbers a round, which is the point only at the start.
	identifies bool
}

// readMessage reads a message. Heard holds the stamps of earlier ones.
func readMessage(text string, heard []uint32) (m message) {
	if m.refused = quotesTrip(text); m.refused {
		var rest strings.Builder
		for line := range strings.Lines(text) {
			if !quotesTrip(line) {
				rest.WriteString(line)
			}
		}
		text = rest.String()
		m.retries = outcomeOf(text) == failed || hasHint(text, ofHarness)
	}
	var subjects []statement
	leading := true
	for s := range sentencesOf(text) {
		said := readStatement(s.text)
		// An id may be all digits, and a clock on the hour.
		stamp := uint32(mix(said.wording, hashStart))
		stampedBefore := !said.stamped && said.wording != 0 && (said.field || s.wrapped) && slices.Contains(heard, stamp)
		if said.figures != 0 && (stampedBefore || s.wrapped && said.words <= labelWords) {
			said.stamped, said.figures = true, 0
		}
		if said.stamped && len(m.stamps) < keptStamps && !slices.Contains(m.stamps, stamp) {
			m.stamps = append(m.stamps, stamp)
		}
		m.framed = m.framed || s.wrapped || said.stamped
		if said.stamped && said.figures == 0 && said.words <= stampWords || said.wording == 0 && said.figures == 0 {
			continue
		}
		if said.wording != 0 {
			m.sentences, m.wording = append(m.sentences, uint32(mix(said.wording, 0))), mix(m.wording, said.wording)
		}
		if s.wrapped {
			continue
		}
		m.words, m.numbered = m.words+said.words, m.numbered || said.figures != 0
		switch asks := strings.HasSuffix(s.text, "?") || strings.HasSuffix(s.text, "？"); {
		case said.figures == 0 || said.words > briefMessage:
		case asks, (leading || s.quoted) && !said.field, isLabelledQuestion(s.text):
			m.subject = mix(m.subject, said.figures)
		case len(subjects) < briefMessage && !said.identifies:
			said.field = said.field || !s.firstLine
			subjects = append(subjects, said)
		}
		leading = false
	}
	// Any other figure is the point only if its sentence is most of a brief message.
	for _, said := range subjects {
		if m.words <= briefMessage && (said.words >= m.words || 2*said.words >= m.words && !said.field) {
			m.subject = mix(m.subject, said.figures)
		}
	}
	return m
}

// isLabelledQuestion reports whether a template introduces a sentence as the user's.
func isLabelledQuestion(text string) bool {
	label, _, found := strings.Cut(text, ": ")
	return found && len(label) <= longestName && holdsUsersWords(strings.ToLower(strings.TrimPrefix(label, "User ")))
}

// keys returns the hashes of the first and last sentences, and one for all those between.
func (m *message) keys() []uint32 {
	const half = keptSentences / 2
	if len(m.sentences) <= keptSentences {
		return m.sentences
	}
	var between uint64
	for _, key := range m.sentences[half : len(m.sentences)-half] {
		between = mix(between, uint64(key))
	}
	return append(append(m.sentences[:half], uint32(between)), m.sentences[len(m.sentences)-half:]...)
}

func readStatement(text string) (said statement) {
	s := pieces{text: text}
	labelled, wordEnd := false, -1
	for p, ok := s.next(); ok; p, ok = s.next() {
		word := text[p.start:p.end]
		switch {
		case p.kind == symbol:
			labelled = word == ":" || word == "=" || labelled && word == `"`
			if !isProse(rune(word[0])) && said.figures != 0 {
				said.figures = mix(said.figures, p.hash)
			}
			continue
		case p.kind == plainWord && !passesForID(text, p, labelled), p.kind == calendar && !isDigit(word[0]) && !isClockReading(text, p):
			if strings.Trim(word, "-_") != "" {
				said.wording = mix(said.wording, xxh3.HashString(strings.ToLower(word)))
				if p.start != wordEnd { // Letters outside ASCII split a word into pieces.
					said.words += wordsIn(word)
				}
				wordEnd = p.end
			}
		case p.kind == plainWord, p.kind == generatedID && (labelled || p.start == 0 && p.end < len(text) || text[p.end:] == ":"), isClockReading(text, p), countsConversation(text, p, labelled):
			said.stamped = true
		default:
			said.figures, said.field = mix(said.figures, p.hash), said.field || labelled
			label, _ := wordsBeside(text, p)
			said.identifies = said.identifies || p.kind == generatedID || label == "round" || label == "turn" || label == "step"
		}
		labelled = strings.HasSuffix(word, "：")
	}
	return said
}

// passesForID reports whether a word is an id that happens to have no digit.
func passesForID(text string, p piece, labelled bool) bool {
	word := text[p.start:p.end]
	if len(word) >= 6 && strings.Trim(word, "abcdef") == "" {
		return true
	}
	if !labelled || len(word) < shortestID {
		return false
	}
	label, _ := lastWord(text[max(0, p.start-longestName):p.start])
	return hintOf(label) == ofIdentity
}

// countsConversation reports whether a figure numbers the attempt or the request, or says what is left of an allowance.
func countsConversation(text string, p piece, labelled bool) bool {
	before, after := text[max(0, p.start-longestName):p.start], text[p.end:min(len(text), p.end+longestName)]
	label, rest := lastWord(before)
	if p.kind == duration && strings.HasSuffix(text[:p.end], "ms") {
		return true
	}
	h := hintBeside(text, p)
	if strings.EqualFold(label, "step") {
		h = ofHarness
	}
	switch h {
	case ofHarness:
		unit, _ := firstWord(after)
		// "Call 12" and "approve request 12" are a person's, and "Call 12 of 50" and "Turn 12:" are not.
		heads := !strings.ContainsFunc(rest, isLetterRune) && (strings.HasPrefix(after, "/") || strings.HasPrefix(after, " of ") || after == ":")
		if labelled || heads || p.kind != number || exactHint(label) == ofTries || exactHint(unit) == ofTries || strings.Contains(after, "token") {
			return true
		}
	case ofIdentity:
		owner, _ := lastWord(rest)
		return hintOf(owner) == ofHarness
	}
	for word := range wordsOfName(before + " " + after) {
		l := labelOf(word)
		switch string(l.bytes()) {
		case "left", "remaining", "remain":
			return !strings.HasSuffix(text, "?")
		}
	}
	return false
}

// wordsIn counts two characters of a script without spaces as a word.
func wordsIn(word string) int {
	if r, _ := runeAt(word, 0); isIdeograph(r) {
		return (utf8.RuneCountInString(word) + 1) / 2
	}
	return 1
}
