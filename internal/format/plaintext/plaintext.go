// Package plaintext turns the bytes of a file that someone saved into UTF-8, and shows a reader what a text really holds.
package plaintext

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/dizgin/dizgin/internal/problem"
)

// Decode reads UTF-8, or UTF-16 with a byte order mark. It refuses anything else, since the
// legacy code pages cannot be told apart and a guess would change people's names; Convert reads those.
func Decode(name string, data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err == nil && utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 {
		return text, nil
	}
	line := 1
	for row := range bytes.Lines(text) {
		if !utf8.Valid(row) {
			break
		}
		if bytes.IndexByte(row, 0) >= 0 {
			return nil, problem.New(problem.Invalid, "invalid_encoding",
				"%s:%d: this line has a zero byte, which UTF-8 text does not; remove it, or save the file as UTF-8", name, line)
		}
		line++
	}
	return nil, problem.New(problem.Invalid, "invalid_encoding",
		"%s:%d: this is not UTF-8 text; save the file as UTF-8", name, line)
}

// Convert turns a file from the encoding that someone has named, such as windows-1254, into UTF-8.
// With none named it changes nothing. A byte order mark overrules the name.
func Convert(name string, data []byte, encoding string) ([]byte, error) {
	if encoding == "" {
		return data, nil
	}
	named, err := htmlindex.Get(encoding)
	if err != nil {
		return nil, problem.New(problem.Invalid, "unknown_encoding",
			"There is no encoding %.40q. Name one such as windows-1254 (Turkish), windows-1252 (Western European) or shift_jis.", encoding)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(named.NewDecoder()), data)
	if before, _, replaced := bytes.Cut(text, []byte(string(utf8.RuneError))); err != nil || replaced {
		return nil, problem.New(problem.Invalid, "invalid_encoding",
			"%s:%d: this is not %s text; name the encoding that the file was saved in", name, 1+bytes.Count(before, []byte("\n")), encoding)
	}
	return text, nil
}
