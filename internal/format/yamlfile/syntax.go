package yamlfile

import (
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
)

// syntaxError places a parser error and says how to mend the usual causes.
func (f *File) syntaxError(err error, lines []string) error {
	cause := withoutLine(err)
	line := firstFailing(cause, lines)
	// A key whose colon has a no-break space after it only fails at the next key.
	if earlier := slices.IndexFunc(lines[:line], func(text string) bool { return strings.Contains(text, ":\u00a0") }); earlier >= 0 {
		line = earlier + 1
	}
	text := lines[line-1]
	indent := text[:len(text)-len(strings.TrimLeft(text, " \t\u00a0"))]
	switch {
	case strings.Contains(indent, "\t"):
		return f.errorAt(line, "this line is indented with a tab; YAML indents with spaces")
	case strings.Contains(indent, "\u00a0") || strings.Contains(text, ":\u00a0"):
		return f.errorAt(line, "this line has no-break spaces, as text copied from a web page does; use plain spaces")
	case strings.Contains(cause, "exceeded max depth"):
		return f.errorAt(line, tooDeep, maxDepth)
	case strings.Contains(cause, "mapping values are not allowed"):
		cause += `; check the indentation, and put text that holds ": " in quotes`
	case strings.Contains(cause, "did not find expected ','"):
		cause += "; close the bracket, and inside { } or [ ] put text that holds brackets, commas or ? in quotes"
	case strings.Contains(cause, "unexpected end of stream"):
		cause = "a quote is opened and never closed"
	default:
		cause += "; check the indentation, and put text that starts with a quote or a symbol in quotes"
	}
	return f.errorAt(line, "this is not valid YAML: %s", cause)
}

func withoutLine(err error) string {
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.HasPrefix(cause, "line ") {
		_, cause, _ = strings.Cut(cause, ": ")
	}
	return cause
}

// firstFailing finds, by halving, the line from which the file fails for that cause. The parser's own
// number is the line where the enclosing block began, which may be a screen away.
func firstFailing(cause string, lines []string) int {
	return 1 + sort.Search(len(lines)-1, func(i int) bool {
		err := yaml.Unmarshal([]byte(strings.Join(lines[:i+1], "\n")+"\n"), new(yaml.Node))
		return err != nil && withoutLine(err) == cause
	})
}
