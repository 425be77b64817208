package guard

import "slices"

const (
	// A text is known by a sample of its word pairs: those with the lowest hashes, so that two
	// similar texts pick the same ones. The text beside a tool call matters less and gets fewer.
	turnSample      = 32
	reasoningSample = 12
	// repeatedShare is the percentage of known pairs from which a text mostly repeats earlier ones.
	repeatedShare = 52
	// familiarShare is the percentage from which a text is too familiar to end a stall that has set in.
	familiarShare = 42
	// newWords is how many unheard words make a turn new, however much it quotes besides.
	newWords = 200
	// Reasoning beside a call is new unless staleReasoning percent of it is known, and takes at least
	// reasoningWords. "Let me try again" explains nothing.
	staleReasoning = 80
	reasoningWords = 8
	// copiedShare is the percentage that a revision shares with one earlier draft.
	copiedShare = 70
	// draftWords is the least that makes a turn a draft.
	draftWords = 12
)

// freeText is free text as the loop rules see it.
type freeText struct {
	// bag ignores case, spacing, times, request ids, the order of words and copies of a passage.
	bag uint64
	// facts sums the numbers, ids and paths, which are all that changes between two honest status reports.
	facts  uint64
	words  int
	sample [turnSample]uint64
	size   int
}

func readFreeText(text string, sample int) (t freeText) {
	s := scanner{text: text, timeless: true}
	var (
		previous word
		buffer   [256]uint64
		words    = buffer[:0]
	)
	for w, ok := s.next(); ok; w, ok = s.next() {
		if w.coded && (len(w.text) > longestCode && looksGenerated(w.text) || countsTries(previous.text)) {
			previous.text = ""
			continue
		}
		if w.coded {
			t.facts += mix(hashStart, w.hash)
		}
		words = append(words, mix(hashStart, w.hash))
		t.words++
		pair := mix(previous.hash, w.hash)
		previous = w
		if t.size == sample && pair >= t.sample[sample-1] {
			continue
		}
		if at, found := slices.BinarySearch(t.sample[:t.size], pair); !found {
			t.size = min(t.size+1, sample)
			copy(t.sample[at+1:t.size], t.sample[at:])
			t.sample[at] = pair
		}
	}
	t.bag = s.symbols
	for _, word := range withoutCopies(words, func(word uint64) uint64 { return word }) {
		t.bag += word
	}
	return t
}

// rememberPairs remembers a text and returns the percentage of it that earlier texts had.
func (m *Memory) rememberPairs(t *freeText) (known int) {
	if t.size == 0 {
		return 100
	}
	var buffer [turnSample]uint16
	unheard := buffer[:0]
	for _, pair := range t.sample[:t.size] {
		if !slices.Contains(m.pairs, uint16(pair)) {
			unheard = append(unheard, uint16(pair))
		}
	}
	m.pairs = appendBounded(m.pairs, keptPairs, unheard...)
	return 100 * (t.size - len(unheard)) / t.size
}

// revises remembers a draft and reports whether it is a near-copy of one of the last few.
func (m *Memory) revises(t *freeText) bool {
	if t.words < draftWords {
		return false
	}
	draft := make([]uint16, t.size)
	for i := range draft {
		draft[i] = uint16(t.sample[i])
	}
	at := slices.IndexFunc(m.drafts, func(earlier []uint16) bool {
		shared := 0
		for _, pair := range draft {
			if slices.Contains(earlier, pair) {
				shared++
			}
		}
		return 100*shared >= copiedShare*min(len(draft), len(earlier))
	})
	if at >= 0 {
		m.drafts = without(m.drafts, at)
	}
	m.drafts = appendBounded(m.drafts, keptDrafts, draft)
	return at >= 0
}

// novelty is how much of a turn is new.
type novelty uint8

const (
	mostlyHeard novelty = iota
	halfNew
	mostlyNew
)

// noveltyOf remembers a turn and says how much of it is new.
func (m *Memory) noveltyOf(t *freeText) novelty {
	known := m.rememberPairs(t)
	newFacts := (t.words <= queryWords || m.numbered) && t.facts != 0 && m.firstSight(uint32(mix(ofFacts, t.facts)))
	switch {
	case known < familiarShare || t.words*(100-known) >= 100*newWords || newFacts:
		return mostlyNew
	case known < repeatedShare:
		return halfNew
	}
	return mostlyHeard
}

// givesNewReason remembers the text beside a call and reports whether it gives a new reason for it.
func (m *Memory) givesNewReason(text string) bool {
	t := readFreeText(text, reasoningSample)
	return t.words >= reasoningWords && m.rememberPairs(&t) < staleReasoning
}
