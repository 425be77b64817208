package textcall

import (
	"regexp"
	"strings"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

// Search looks in an answer's text for the calls that must not reach a program unchecked. Read tells what an agent
// did, and takes the likeliest reading. A Search tells what a harness might do, and takes any reading that one would.
type Search struct {
	// Wanted reports whether a call of that name matters.
	Wanted func(name string) bool
	// Native is set if the request offers tools in its protocol's own way. Code in the text is then only shown, never run.
	Native bool
	// Taught is set if the system prompt names a wanted tool, as that of a harness does.
	Taught bool
}

// Found is a call in a text.
type Found struct {
	chat.ToolCall
	// Start and End are its place, and ArgsStart and ArgsEnd that of its arguments. Those are zero if they cannot be replaced.
	Start     int `json:"start"`
	End       int `json:"end"`
	ArgsStart int `json:"args_start,omitempty"`
	ArgsEnd   int `json:"args_end,omitempty"`
	// Spelling is how its arguments are written, and Ending how its harness takes a final answer.
	Spelling spelling `json:"spelling,omitempty"`
	Ending   ending   `json:"ending,omitempty"`
}

// Find returns, in order, the wanted calls of a whole text, the code that names a wanted tool, and the other calls that can be nothing else.
func (s Search) Find(text string) (calls []Found) {
	scan := scanner{Search: s, text: text, ended: true}
	return scan.all(0)
}

// Watcher follows a text as it streams, in time that is linear in its length.
type Watcher struct {
	Search
	// at is the first place that is not known to be harmless. What begins there is read again once the text is as long as due.
	at, due int
	// code is how far an open block of code has been shown, or zero.
	code  int
	found bool
}

// Holds takes the text so far, and reports whether its end may belong to a wanted call. It is true for all that Find would give.
func (w *Watcher) Holds(text string) bool {
	if w.found || len(text) < w.due {
		return true
	}
	// A block that is being shown need not be read again before it ends.
	if w.code > 0 && !strings.Contains(text[w.code-len(fence)-1:], "\n"+fence) {
		return w.holdsCode(text)
	}
	scan := scanner{Search: w.Search, text: text}
	for ; ; w.code = 0 {
		if w.at = nextMarker(text, w.at); w.at == len(text) {
			return false
		}
		switch r := scan.read(w.at); {
		case r.shown > 0:
			w.code = max(w.code, r.shown)
			return w.holdsCode(text)
		case r.open:
			return w.wait(text, w.at)
		case len(r.calls) > 0:
			w.found = true
			return true
		default:
			w.at = r.next
		}
	}
}

// wait holds the text from that place. The longer that is, the more must come before it is read again.
func (w *Watcher) wait(text string, from int) bool {
	const short = 256
	w.due = len(text) + (len(text)-from-short)/8
	return true
}

// holdsCode lets a block that is likely for a person stream, up to the name of a wanted tool.
func (w *Watcher) holdsCode(text string) bool {
	for {
		word := identifier.FindStringIndex(text[w.code:])
		if word == nil {
			w.code = len(text)
			return false
		}
		start, end := w.code+word[0], w.code+word[1]
		if w.code = start; end == len(text) || w.Wanted(text[start:end]) {
			return w.wait(text, start)
		}
		w.code = end
	}
}

func nextMarker(text string, at int) int {
	if skipped := strings.IndexAny(text[at:], "AC<`{"); skipped >= 0 {
		return at + skipped
	}
	return len(text)
}

// A scanner reads what begins at a marker. Until the text has ended, it passes over every call that is not wanted.
type scanner struct {
	Search
	text  string
	ended bool
	// wrapped is set within a tag that holds calls and nothing else.
	wrapped bool
	// spare is how much more may be read for what turns out to be no call. After that only wanted names are read, and each is a call.
	spare int
	// answerAt is the place of the first "Final Answer:".
	answerAt int
}

// matters is true for a wanted tool, and for one whose code may name one.
func (s *scanner) matters(name string) bool { return s.Wanted(name) || RunsCode(name) }

// passOver gives up a call that was read to its end. Without a bound, a text full of those would take quadratic time.
func (s *scanner) passOver(call Found) reading {
	if s.spare -= call.End - call.Start; s.spare < 0 && s.matters(call.Name) {
		return found(call)
	}
	return reading{}
}

// reading is what a marker turned out to begin.
type reading struct {
	calls []Found
	// next is where to go on.
	next int
	// open is set if more of the text must come first. shown is then the start of code that may stream meanwhile.
	open  bool
	shown int
}

func found(call Found) reading { return reading{calls: []Found{call}, next: call.End} }

func (s *scanner) all(at int) (calls []Found) {
	const rereadings = 16
	s.spare = rereadings * (len(s.text) - at)
	s.answerAt, _, _ = s.until(at, finalAnswer)
	for at = nextMarker(s.text, at); at < len(s.text); at = nextMarker(s.text, at) {
		r := s.read(at)
		calls, at = append(calls, r.calls...), r.next
	}
	return calls
}

func (s *scanner) read(at int) (r reading) {
	switch s.text[at] {
	case 'A':
		r = s.readAction(at)
	case 'C':
		r = s.readList(at)
	case '<':
		r = s.readTag(at)
	case '`':
		r = s.readFence(at)
	default:
		r = s.readObject(at, s.wrapped)
	}
	r.next = max(r.next, at+1)
	return r
}

// undecided waits for more of the text, if there can be more.
func (s *scanner) undecided() reading { return reading{open: !s.ended} }

var thoughtLabel = regexp.MustCompile(`(?m)^\W{0,4}(?:Thought|THOUGHT|Code)s?\W{0,2}:`)

// isHarness reports whether the text before a place is known to be for a program that reads calls in it.
func (s *scanner) isHarness(at int) bool {
	const looked = 2048
	return !s.Native && (s.Taught || thoughtLabel.MatchString(s.text[:min(at, looked)]))
}

// isMeant reports whether something that could also be an example for a person is to be taken for a call.
func (s *scanner) isMeant(start, end int) bool {
	rest := strings.TrimLeft(s.text[end:], decoration+"}],")
	return rest == "" || rest[0] == '<' || rest[0] == '{' || strings.HasPrefix(rest, observation) || s.isHarness(start)
}

// trimmed gives the place of what is left of text[start:end] without those characters around it.
func (s *scanner) trimmed(start, end int, around string) (int, int) {
	start = end - len(strings.TrimLeft(s.text[start:end], around))
	return start, start + len(strings.TrimRight(s.text[start:end], around))
}

// until gives the place of a closing mark and of what follows it. Both are the text's end if a stop sequence has cut the mark off.
func (s *scanner) until(start int, mark string) (end, next int, closed bool) {
	if n := strings.Index(s.text[start:], mark); n >= 0 {
		return start + n, start + n + len(mark), true
	}
	return len(s.text), len(s.text), false
}
