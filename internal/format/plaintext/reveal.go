package plaintext

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
)

const (
	blankBraille = '\u2800'
	// mostMarks is as many accents as a language puts on one letter. A taller pile covers the lines around it.
	mostMarks = 3
	// mostListed is where a script's characters are plainly a text in that script, and are only counted.
	mostListed = 12
)

// Reveal spells out the characters that draw nothing, pass for a space or reorder their neighbours.
// It spells them as JSON does, so a JSON text keeps its meaning. Line feeds and tabs stay.
func Reveal(text string) string {
	var out strings.Builder
	marks := 0
	for _, r := range text {
		if marks++; !unicode.IsMark(r) {
			marks = 0
		}
		if !hidden(r) && marks <= mostMarks {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

func hidden(r rune) bool {
	return r != '\n' && r != '\t' && !unicode.IsPrint(r) || r == blankBraille ||
		unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// NotASCII names a text's other characters by script and code point, since no eye tells a Cyrillic a
// from a Latin one. It is empty if there are none.
func NotASCII(text string) string {
	seen, byScript := map[rune]bool{}, map[string][]string{}
	for _, r := range text {
		if r > unicode.MaxASCII && !seen[r] {
			script := scriptOf(r)
			seen[r], byScript[script] = true, append(byScript[script], fmt.Sprintf("%c %U", r, r))
		}
	}
	var parts []string
	for _, script := range slices.Sorted(maps.Keys(byScript)) {
		if characters := byScript[script]; len(characters) > mostListed {
			parts = append(parts, fmt.Sprintf("%s, %d different characters", script, len(characters)))
		} else {
			parts = append(parts, script+" "+strings.Join(characters, ", "))
		}
	}
	if parts == nil {
		return ""
	}
	return "Not ASCII: " + strings.Join(parts, "; ")
}

func scriptOf(r rune) string {
	for name, script := range unicode.Scripts {
		if script != unicode.Common && script != unicode.Inherited && unicode.Is(script, r) {
			return strings.ReplaceAll(name, "_", " ")
		}
	}
	return "symbol"
}
