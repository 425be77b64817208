package tools

import (
	"bytes"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"

	"golang.org/x/net/http/httpguts"
)

const (
	// shortestSecret keeps a value such as "eu" from being struck out of every result.
	shortestSecret = 6
	redacted       = "[redacted]"
)

// secrets holds the credentials in use, longest first.
type secrets []secret

type secret struct {
	text string
	// plain is its longest run of letters and digits, which no encoder changes. Looking for that is much faster than matching spellings.
	plain     []byte
	spellings *regexp.Regexp
}

var plainRun = regexp.MustCompile(`[A-Za-z0-9]+`)

func (s *secrets) add(value string) {
	// A server may echo "Basic abc" as "abc".
	for _, text := range []string{value, value[strings.LastIndexByte(value, ' ')+1:]} {
		if len(text) < shortestSecret || slices.ContainsFunc(*s, func(known secret) bool { return known.text == text }) {
			continue
		}
		var pattern strings.Builder
		for _, c := range text {
			pattern.WriteString(spellingsOf(c))
		}
		plain := slices.MaxFunc(append(plainRun.FindAllString(text, -1), ""), func(a, b string) int { return len(a) - len(b) })
		*s = append(*s, secret{text, []byte(plain), regexp.MustCompile(pattern.String())})
	}
	slices.SortStableFunc(*s, func(a, b secret) int { return len(b.text) - len(a.text) })
}

// spellingsOf matches a character as it is, or escaped once or more for JSON, a URL or HTML. Encoders differ in which characters they escape.
func spellingsOf(c rune) string {
	literal := regexp.QuoteMeta(string(c))
	if plainRun.MatchString(string(c)) {
		return literal
	}
	var inJSON, inURL string
	for _, unit := range utf16.Encode([]rune{c}) {
		inJSON += fmt.Sprintf(`\\+u%04x`, unit)
	}
	for _, b := range []byte(string(c)) {
		inURL += fmt.Sprintf(`%%(?:25)*%02x`, b)
	}
	if c == ' ' {
		literal = `[ +]`
	}
	return fmt.Sprintf(`(?i:%s|%s|(?:&|\\+u0026)(?:amp;)*(?:#0*%d|#x0*%x|amp|lt|gt|quot|apos);|\\*%s)`, inJSON, inURL, c, c, literal)
}

func (s *secrets) scrub(text []byte) []byte {
	for _, secret := range *s {
		if bytes.Contains(text, secret.plain) {
			text = secret.spellings.ReplaceAllLiteral(text, []byte(redacted))
		}
	}
	return text
}

// credentialReader reads credentials while a Set is built, and remembers them so that they can be scrubbed.
type credentialReader struct {
	mistakes
	getenv  func(string) string
	secrets *secrets
}

func (v *credentialReader) read(path, variable string) string {
	// A secret made from a file usually ends in a line break.
	value := strings.TrimSpace(v.getenv(variable))
	if value == "" {
		v.add(path, "the environment variable %s is not set", variable)
	}
	v.secrets.add(value)
	return value
}

// headers returns the plain headers together with an account's secret ones.
func (v *credentialReader) headers(path string, plain map[string]string, account Account) http.Header {
	header := http.Header{"User-Agent": {"dizgin"}}
	for name, value := range plain {
		header.Set(name, value)
	}
	set := func(at, name, prefix, variable string) {
		value := v.read(path+at, variable)
		if !httpguts.ValidHeaderFieldValue(value) {
			v.add(path+at, "the value of %s holds a line break or a control character, which a header cannot", variable)
		}
		header.Set(name, prefix+value)
	}
	if account.TokenEnv != "" {
		set(".token_env", "Authorization", "Bearer ", account.TokenEnv)
	}
	for _, name := range sortedKeys(account.HeadersEnv) {
		set(".headers_env."+name, name, "", account.HeadersEnv[name])
	}
	return header
}
