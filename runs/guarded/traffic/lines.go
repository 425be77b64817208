package traffic

import "slices"

// span is the letters from the start of one word up to a place.
type span struct {
	from word
	to   int
}

func (s span) size() int { return s.to - s.from.at }

func (l letters) of(s span) []byte { return l.text[s.from.at:s.to] }

// lines gives the lines that have that many words, each without a label such as "Summary:", which programs drop.
func (l letters) lines(leastWords int) (lines []span) {
	const longestLabel = 3
	for start, end := 0, 0; start < len(l.words); start = end {
		line := span{l.words[start], l.lineEnd(l.words[start].at)}
		end = l.wordAt(line.to)
		for i := start + 1; i < min(end, start+1+longestLabel); i++ {
			if rest := (span{l.words[i], line.to}); l.words[i].opens >= partEnd && rest.size() >= min(longPassage, max(shortestPassage, line.size()/2)) {
				line, start = rest, i
				break
			}
		}
		if end-start >= leastWords && line.size() >= shortestPassage {
			lines = append(lines, line)
		}
	}
	return lines
}

// ends gives a text's first line and its last, or one if they are the same. It passes over short lines if there are long ones.
func (l letters) ends(leastWords int) []span {
	lines := l.lines(leastWords)
	if isShort := func(line span) bool { return line.size() < longPassage }; slices.ContainsFunc(lines, func(line span) bool { return !isShort(line) }) {
		lines = slices.DeleteFunc(lines, isShort)
	}
	if len(lines) > 2 {
		lines = slices.Delete(lines, 1, len(lines)-1)
	}
	return lines
}

// widened gives those ends with the lines beside them, until each is distinctive. Many answers close with the same polite line.
// It stops at a tag, since a program may keep only what is inside one.
func (l letters) widened(ends []span) []span {
	for i, s := range ends {
		for next := l.wordAt(s.to); i == 0 && s.size() < distinctText && next < len(l.words) && l.words[next].opens < tagEnd; next = l.wordAt(s.to) {
			s.to = l.lineEnd(s.to)
		}
		for at := l.wordAt(s.from.at); i > 0 && at > 0 && s.from.opens < tagEnd && (s.size() < distinctText || s.from.opens < partEnd); {
			at--
			s.from = l.words[at]
		}
		ends[i] = s
	}
	return ends
}
