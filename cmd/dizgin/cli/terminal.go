package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// safeWriter passes text, tabs and line ends, and spells out whatever a terminal would obey.
// It spells them as JSON does, so a JSON document keeps its meaning.
type safeWriter struct {
	mu sync.Mutex
	to io.Writer
	// cut is the start of a character whose end is in the next write.
	cut []byte
}

func (w *safeWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	text := p
	if len(w.cut) > 0 {
		text = slices.Concat(w.cut, p)
	}
	safe := make([]byte, 0, len(text))
	for utf8.FullRune(text) {
		r, size := utf8.DecodeRune(text)
		text = text[size:]
		lineEnd := r == '\n' || r == '\r' && len(text) > 0 && text[0] == '\n'
		if !lineEnd && r != '\t' && (unicode.IsControl(r) || overridesDirection(r)) {
			safe = fmt.Appendf(safe, `\u%04x`, r)
		} else {
			safe = utf8.AppendRune(safe, r)
		}
	}
	w.cut = append([]byte(nil), text...)
	_, err := w.to.Write(safe)
	return len(p), err
}

// overridesDirection reports the characters that make text read backwards. Right-to-left languages do not need them.
func overridesDirection(r rune) bool { return r == '\u202d' || r == '\u202e' }

// oneLine keeps outside text from starting a line or a column of its own.
func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// clip is oneLine, cut to at most that many characters.
func clip(text string, most int) string {
	runes := []rune(oneLine(text))
	if len(runes) > most {
		runes = append(runes[:most-1], '…')
	}
	return string(runes)
}

// statusLine is a last line that is rewritten in place, if its writer is a terminal. Other writes clear it first.
type statusLine struct {
	mu    sync.Mutex
	to    io.Writer
	live  bool
	width int
}

// show takes only Dizgin's own words and figures, since it writes past the safeWriter.
func (s *statusLine) show(line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live && (line != "" || s.width > 0) {
		fmt.Fprintf(s.to, "\r%*s\r%s", s.width, "", line)
		s.width = len(line)
	}
}

func (s *statusLine) Write(p []byte) (int, error) {
	s.show("")
	return s.to.Write(p)
}
