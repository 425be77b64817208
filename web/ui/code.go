package ui

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/dizgin/dizgin/internal/format/rawjson"
)

const (
	// longestCode is the most bytes that a block shows, so that one payload cannot stall the page.
	longestCode = 64 << 10
	// deepestIndented bounds indentation, which grows with the square of the depth.
	deepestIndented = 24
)

// Snippet is a block of text that can be copied.
type Snippet struct {
	Title   string
	Text    string
	FullURL string // offered when Text is too long to show whole
}

func (s Snippet) clipped() bool { return len(s.Text) > longestCode }

func (s Snippet) shown() string {
	return strings.ToValidUTF8(s.Text[:min(len(s.Text), longestCode)], "\uFFFD")
}

type codeSpan struct{ class, text string }

var jsonToken = regexp.MustCompile(`"(?:[^"\\]|\\.)*":?|-?\d[\d.eE+-]*|true|false|null`)

// jsonSpans indents and colours the text. What is clipped, too deep or not JSON stays as it is.
func (s Snippet) jsonSpans() []codeSpan {
	if s.clipped() {
		return []codeSpan{{text: s.shown()}}
	}
	text, ok := IndentJSON(s.Text)
	if !ok {
		return []codeSpan{{text: s.shown()}}
	}
	var spans []codeSpan
	done := 0
	for _, at := range jsonToken.FindAllStringIndex(text, -1) {
		token := codeSpan{"json-literal", text[at[0]:at[1]]}
		switch token.text[len(token.text)-1] {
		case ':':
			token.class = "json-key"
		case '"':
			token.class = "json-string"
		}
		spans = append(spans, codeSpan{text: text[done:at[0]]}, token)
		done = at[1]
	}
	return append(spans, codeSpan{text: text[done:]})
}

// IndentJSON lays JSON out for reading, and reports whether it could. What is too deep or not JSON comes back as it is.
func IndentJSON(text string) (string, bool) {
	var indented bytes.Buffer
	if rawjson.Depth([]byte(text)) > deepestIndented || json.Indent(&indented, []byte(text), "", "  ") != nil {
		return text, false
	}
	return indented.String(), true
}

func diffTone(line string) Tone {
	switch line[0] {
	case '+':
		return Good
	case '-':
		return Bad
	case '@':
		return Info
	}
	return Neutral
}
