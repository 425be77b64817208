package guard

import (
	"strings"
)

// place is where in a result a figure stands.
type place uint8

const (
	inBody place = iota
	// atEdge is one of the first or last lines, with nothing to set it off.
	atEdge
	// apart is a header, a footer or a remark in brackets.
	apart
)

const (
	// headLines and footLines are how many lines a header and a footer may have.
	headLines, footLines = 4, 10
	// longestStamp is the longest line of either, in bytes.
	longestStamp = 240
)

// layout is where a result's header and footer can be. Its fields are offsets in the text.
type layout struct {
	text string
	// The lines before head and from foot on are the edges. Those before header and from footer on are also set off.
	head, header, foot, footer int
}

func layoutOf(text string) layout {
	l := layout{text: text, foot: len(text), footer: len(text)}
	if !strings.Contains(text, "\n") {
		return l
	}
	// Printed JSON has neither, though one may follow it.
	for n := 0; n < headLines && text[0] != '{'; n++ {
		line, _, more := strings.Cut(text[l.head:], "\n")
		if !more || len(line) > longestStamp || strings.TrimSpace(line) == "[" {
			break
		}
		if l.header == 0 && isRule(line) && isHeader(text[:l.head], strings.TrimSpace(text[l.head+len(line):])) {
			l.header = l.head
		}
		l.head += len(line) + 1
	}
	for range footLines {
		start := strings.LastIndexByte(text[:l.foot], '\n')
		if start < 0 || l.foot-start > longestStamp {
			break
		}
		line := strings.TrimSpace(text[start+1 : l.foot])
		if line == "}" || line == "]" {
			break
		}
		if start > l.header && (isRule(line) || strings.HasPrefix(line, "# ") || strings.HasPrefix(line, "## ") || opensNote(line)) {
			l.footer = start
		}
		l.foot = start
	}
	if start := noteAtEnd(text); start > 0 {
		l.foot, l.footer = min(l.foot, start), min(l.footer, start)
	}
	return l
}

// noteAtEnd finds a harness's note in tags that closes a result, however many lines it has.
func noteAtEnd(text string) int {
	tail := text[max(0, len(text)-longestName):]
	at := strings.LastIndex(tail, "\n</")
	if at < 0 || !opensNote("<"+tail[at+len("\n</"):]) {
		return -1
	}
	return strings.Index(text, "\n<"+tail[at+len("\n</"):])
}

// isHeader reports whether a first paragraph stamps the rest of a result, and not the other way round.
func isHeader(first, rest string) bool {
	numbered := false
	s := pieces{text: first}
	for p, ok := s.next(); ok; p, ok = s.next() {
		if p.kind == generatedID || p.kind == clock || p.kind == duration || p.kind == number && hintBeside(first, p) == ofHarness {
			return len(first) <= briefStatus
		}
		numbered = numbered || p.kind == number
	}
	return numbered && len(first) <= longestName && len(first) < len(rest) && strings.ContainsFunc(first, isLetterRune)
}

// isRule reports whether a line is blank or only draws a line.
func isRule(line string) bool { return strings.Trim(line, " \r\t-=_*") == "" }

// opensNote reports whether a line is the opening tag of something other than a tool's output.
func opensNote(line string) bool {
	return len(line) > 2 && line[0] == '<' && isLetter(line[1]) && strings.IndexByte(line, '>') == len(line)-1 && !namesOutput(line)
}

func namesOutput(tag string) bool {
	return strings.Contains(tag, "out") || strings.Contains(tag, "res") || strings.Contains(tag, "content")
}

// placeOf says where a figure in the line from start to end stands.
func (l *layout) placeOf(p piece, start, end int) place {
	line := l.text[start:end]
	switch {
	case isAside(line, p.start-start):
		return apart
	case start >= l.head && start < l.foot || len(line) > longestStamp || strings.Contains(line, `":`):
		return inBody
	case strings.HasSuffix(strings.TrimRight(l.text[:start], " \r\n"), ":") && start <= l.footer:
		return inBody // what "Output:" announces
	case closesOutput(l.text[end:]):
		return inBody
	case start < l.header || start >= l.footer:
		return apart
	}
	for _, mark := range [...]string{"#", "--", "==", "//"} {
		if strings.HasPrefix(line, mark) {
			return apart
		}
	}
	if line[0] == ' ' || line[0] == '\t' || line[0] == '|' || !strings.ContainsFunc(line, isLetterRune) {
		return inBody
	}
	return atEdge
}

// closesOutput reports whether the next tag in a text ends a tool's output.
func closesOutput(rest string) bool {
	_, rest, _ = strings.Cut(rest[:min(len(rest), briefReceipt)], "\n<")
	tag, _, _ := strings.Cut(rest, ">")
	return strings.HasPrefix(tag, "/") && namesOutput(tag)
}

// isAside reports whether an offset is in a labelled remark, in brackets or tags, that opens or closes its line.
func isAside(line string, at int) bool {
	if at > longestStamp && len(line)-at > longestStamp {
		return false
	}
	from := max(0, at-longestStamp)
	if strings.HasSuffix(line, "）") && strings.Contains(line[from:at], "（") || strings.HasSuffix(line, "】") && strings.Contains(line[from:at], "【") {
		return true
	}
	open := strings.LastIndexAny(line[from:at], "[(<])") + from
	if open < from || line[open] == ']' || line[open] == ')' {
		return false
	}
	closer := ">"
	if line[open] != '<' {
		closer = "])"
	}
	size := strings.IndexAny(line[at:min(len(line), at+longestStamp)], closer)
	if size < 0 {
		return false
	}
	remark, after := line[open+1:at+size], line[at+size+1:]
	if line[open] == '<' && namesOutput(remark) || strings.ContainsAny(remark, `{"'`) {
		return false
	}
	return (open == 0 || strings.TrimRight(after, " .\r") == "") && (strings.ContainsFunc(remark, isLetterRune) || strings.ContainsAny(remark, "#:"))
}

// withoutAside cuts a remark in brackets off the start of a text, unless it announces an error.
func withoutAside(text string) string {
	if !strings.HasPrefix(text, "[") {
		return text
	}
	if aside, rest, found := strings.Cut(text, "] "); found && isAside(text, len(aside)) && outcomeOf(aside) != failed {
		return rest
	}
	return text
}

// briefStatus is the size up to which lines of plain words are one statement, with no footer.
const briefStatus = 160

// isOfAPiece reports whether the line from start to end is like the rest of the result: all of it is a few plain
// words or fields, or the line has its like beside it, as in a log.
func (l *layout) isOfAPiece(start, end int) bool {
	before, after := strings.TrimSpace(l.text[:start]), strings.TrimSpace(l.text[end:])
	if _, output, found := strings.Cut(before[:min(len(before), briefReceipt)], "Output:\n"); found && len(before) <= briefReceipt {
		before = output
	}
	if len(before)+len(after) <= briefStatus && !strings.ContainsAny(before+after, "[]{}()<>/='") {
		return true
	}
	line := l.text[start:end]
	previous := before[strings.LastIndexByte(before, '\n')+1:]
	following, _, _ := strings.Cut(after, "\n")
	if sameLetters(line, previous) || sameLetters(line, following) {
		return true
	}
	if len(l.text) > briefReceipt {
		return false
	}
	for field := range strings.Lines(l.text) {
		if label, _, ok := strings.Cut(field, ":"); !ok || len(label) > longestName || strings.ContainsAny(label, "[(<") {
			return false
		}
	}
	return true
}

func sameLetters(a, b string) bool {
	first := labelOf(a)
	return len(b) <= longestStamp && first.size > 0 && first == labelOf(b)
}
