package tools

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const (
	// shortestSecret keeps a value such as "eu" from being struck out of every result.
	shortestSecret = 6
	redacted       = "[redacted]"
)

// secrets holds every spelling of the credentials in use, longest first.
type secrets [][]byte

func (s *secrets) add(value string) {
	// A server may echo "Basic abc" as "abc".
	for _, text := range []string{value, value[strings.LastIndexByte(value, ' ')+1:]} {
		if len(text) < shortestSecret {
			continue
		}
		quoted, _ := json.Marshal(text)
		for _, spelling := range []string{text, string(quoted[1 : len(quoted)-1]), strings.ReplaceAll(text, "/", `\/`), url.QueryEscape(text)} {
			if !slices.ContainsFunc(*s, func(known []byte) bool { return string(known) == spelling }) {
				*s = append(*s, []byte(spelling))
			}
		}
	}
	slices.SortStableFunc(*s, func(a, b []byte) int { return len(b) - len(a) })
}

func (s *secrets) scrub(text []byte) []byte {
	for _, secret := range *s {
		if bytes.Contains(text, secret) {
			text = bytes.ReplaceAll(text, secret, []byte(redacted))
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
