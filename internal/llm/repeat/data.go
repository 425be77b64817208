package repeat

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// isData reports whether a passage is made of records, such as rows, values or lines of code.
// The passage may begin anywhere in the repetition, and may be within a JSON string.
func isData(passage string, fenced bool) bool {
	// Several copies mend what its ends split: a character, an escape or a line.
	copies := 3 + 8/len(passage)
	text := unescaped(strings.ToValidUTF8(strings.Repeat(passage, copies), ""))
	lines := strings.Split(text, "\n")
	if len(lines) < 3 {
		return isValues(text)
	}
	var size, inRecords int
	for _, line := range lines[1 : len(lines)-1] {
		if strings.TrimSpace(line) == "" {
			continue
		}
		if size += len(line); fenced || isRecord(line) {
			inRecords += len(line)
		}
	}
	return 2*inRecords > size
}

var escape = regexp.MustCompile(`\\+(u[0-9a-fA-F]{4}|[nrt"])`)

func unescaped(text string) string {
	return escape.ReplaceAllStringFunc(text, func(found string) string {
		name := strings.TrimLeft(found, `\`)
		if name[0] != 'u' {
			return map[string]string{"n": "\n", "t": "\t", `"`: `"`}[name]
		}
		code, _ := strconv.ParseUint(name[1:], 16, 16) // it is four hex digits
		return string(rune(code))
	})
}

var (
	// structure matches the joints of JSON, CSV, markup, tables and code.
	structure = regexp.MustCompile(`["']\s?[:,]\s?["'\d\[{tfn-]|[\]})]\s?[,;]\s?[\[{(]|[a-zA-Z][,;][\w"]|\d[,;][a-zA-Z"]|[\d+)\]];|</\w|/>|\S ?[|\t] ?\S|\\x[0-9a-fA-F]`)
	literals  = regexp.MustCompile(`(?i)\b(null|nil|none|nan|true|false|undefined|n/?a|0x[0-9a-f]+|[0-9a-f]{2})[,; ]+(null|nil|none|nan|true|false|undefined|n/?a|0x[0-9a-f]+|[0-9a-f]{2})\b`)
	base64    = regexp.MustCompile(`^[A-Za-z0-9+/_-]*[A-Z0-9/][A-Za-z0-9+/_-]*$|^f+$`)
	logged    = regexp.MustCompile(`\d:\d\d|\d{4}[-/]\d\d|\b(TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|FATAL|PASS|FAIL)\b|^\s*(\[|(?i:\w*(warning|error|info|debug)):)|\w=\S`)
	// coded matches how lines of code, markup and YAML begin and end.
	coded = regexp.MustCompile(`^\s*([{<#/+]|(- )?[\w.-]+:( |$))|^(\s\s|\t)|[{}\[\]();>,|\\]\s*$|\s=\s`)
)

// isValues judges a repetition that stays on one line.
func isValues(text string) bool {
	if !strings.ContainsFunc(text, unicode.IsLetter) {
		return strings.ContainsAny(text, `0123456789[]{}",/`)
	}
	return base64.MatchString(text) || words(text) <= 12 && literals.MatchString(text) || mostlyStructure(text)
}

// mostlyStructure is false of prose that only quotes a little code.
func mostlyStructure(text string) bool {
	const bytesPerJoint = 150
	return len(structure.FindAllStringIndex(text, -1))*bytesPerJoint > len(text)
}

func isRecord(line string) bool {
	if isDrawn(line) || logged.MatchString(line) || mostlyStructure(line) || base64.MatchString(line) {
		return true
	}
	last, _ := utf8.DecodeLastRuneInString(strings.TrimRight(line, " \r*"))
	return !unicode.Is(unicode.Sentence_Terminal, last) && last != '…' && (words(line) <= 2 || strings.Count(line, ",") >= 2 || coded.MatchString(line))
}

// isDrawn is true of a line that has no words: no letters, or only a few Latin ones that serve as shapes over some width.
func isDrawn(line string) bool {
	const fewLetters = 3
	letters := ""
	for _, c := range line {
		if unicode.IsLetter(c) && !strings.ContainsRune(letters, c) {
			if letters += string(c); len(letters) > fewLetters || c > unicode.MaxASCII {
				return false
			}
		}
	}
	return letters == "" || len(line) > 2*fewLetters+2
}

// words counts two characters as one word in the scripts that put no spaces between words.
func words(text string) int {
	unspaced := 0
	for _, c := range text {
		if unicode.In(c, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai) {
			unspaced++
		}
	}
	return max(unspaced/2, len(strings.FieldsFunc(text, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsMark(c) })))
}
