package guard

import "slices"

// wording is what is kept of the queries that one tool answered with one result.
type wording struct {
	key   uint32
	frame uint16
	// words opens with the subjects of the latest query, then has its other words and those of earlier ones.
	words    []uint16
	subjects int
}

// after returns the wording that follows from asking a after before.
func (a *action) after(before wording) wording {
	w := wording{key: before.key, frame: a.frame, words: make([]uint16, 0, min(queryWords, a.count+len(before.words)))}
	keep := func(id uint16) {
		if len(w.words) < queryWords && !slices.Contains(w.words, id) {
			w.words = append(w.words, id)
		}
	}
	for _, t := range a.terms[:a.count] {
		if t.subject {
			keep(t.id)
		}
	}
	w.subjects = len(w.words)
	for _, t := range a.terms[:a.count] {
		keep(t.id)
	}
	for _, id := range before.words[before.subjects:] {
		keep(id)
	}
	return w
}

// overlap is the share of a's free text, in percent, that the earlier queries had too.
// It is 0 if a asks about another subject: it swaps one for another, or fills the same frame anew.
func (a *action) overlap(before wording) int {
	terms, subjects := a.terms[:a.count], before.words[:before.subjects]
	shared, total, gained := 0, 0, false
	for _, t := range terms {
		total += int(t.weight)
		if slices.Contains(before.words, t.id) {
			shared += int(t.weight)
		}
		gained = gained || t.subject && !slices.Contains(subjects, t.id)
	}
	dropped := slices.ContainsFunc(subjects, func(id uint16) bool {
		return !slices.ContainsFunc(terms, func(t term) bool { return t.id == id })
	})
	if total == 0 || gained && dropped || a.frame != 0 && a.frame == before.frame && shared < total {
		return 0
	}
	return 100 * shared / total
}

// overlap remembers a's wording under key, and compares it with the earlier ones there.
func (m *Memory) overlap(a *action, key uint32) int {
	if a.phrase == "" || a.count > queryWords {
		return 0
	}
	before := wording{key: key}
	if at := slices.IndexFunc(m.wordings, func(w wording) bool { return w.key == key }); at >= 0 {
		before = m.wordings[at]
		m.wordings = without(m.wordings, at)
	}
	m.wordings = appendBounded(m.wordings, keptWordings, a.after(before))
	return a.overlap(before)
}
