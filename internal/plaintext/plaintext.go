// Package plaintext turns the bytes of a file that someone saved into UTF-8.
package plaintext

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/dizgin/dizgin/internal/problem"
)

// Decode reads UTF-8, or UTF-16 with a byte order mark. It refuses anything else, since the
// legacy code pages cannot be told apart and a guess would change people's names.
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
		"%s:%d: this is not UTF-8 text; save the file as UTF-8 (in Excel: Save As, \"CSV UTF-8\")", name, line)
}
