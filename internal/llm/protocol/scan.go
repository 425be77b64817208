package protocol

import (
	"bytes"
	"fmt"

	"github.com/tidwall/gjson"
)

// A scanner checks JSON's structure in one pass and tells a visitor where each value lies. It
// exists because every request resends its whole history: strings are skipped at memory speed,
// their insides left for the provider to judge, and nesting is bounded, which gjson.Valid's is not.
type scanner struct {
	text []byte
	at   int
	// keys is the path to the open value: each key as written, or nil for a place in an array.
	keys  [][]byte
	visit func(keys [][]byte, start, end int)
}

// scan calls visit, if there is one, after each value below the root.
func scan(text []byte, visit func(keys [][]byte, start, end int)) error {
	s := scanner{text: text, visit: visit}
	if visit != nil {
		s.keys = make([][]byte, 0, 8)
	}
	if s.value(0) && s.next() == 0 && s.at == len(text) {
		return nil
	}
	return fmt.Errorf("invalid JSON, or nesting deeper than %d, at byte %d", MaxDepth, s.at)
}

func isObject(text []byte) bool {
	s := scanner{text: text}
	return s.next() == '{' && scan(text, nil) == nil
}

// next skips space and returns the byte there, or 0 at the end.
func (s *scanner) next() byte {
	for ; s.at < len(s.text); s.at++ {
		if c := s.text[s.at]; c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

func (s *scanner) take(c byte) bool {
	if s.next() != c {
		return false
	}
	s.at++
	return true
}

func (s *scanner) value(depth int) bool {
	switch s.next() {
	case '"':
		return s.quoted()
	case '{':
		return s.members(depth+1, '}')
	case '[':
		return s.members(depth+1, ']')
	}
	start := s.at
	for s.at < len(s.text) && isLiteral(s.text[s.at]) {
		s.at++
	}
	return gjson.ValidBytes(s.text[start:s.at])
}

func isLiteral(c byte) bool {
	return c >= '0' && c <= '9' || c >= 'a' && c <= 'z' || c == '-' || c == '+' || c == '.' || c == 'E'
}

func (s *scanner) quoted() bool {
	for s.at++; ; {
		n := bytes.IndexByte(s.text[s.at:], '"')
		if n < 0 {
			return false
		}
		s.at += n + 1
		escaped := false
		for i := s.at - 2; s.text[i] == '\\'; i-- {
			escaped = !escaped
		}
		if !escaped {
			return true
		}
	}
}

func (s *scanner) members(depth int, closer byte) bool {
	if depth > MaxDepth {
		return false
	}
	s.at++
	if s.take(closer) {
		return true
	}
	for {
		var key []byte
		if closer == '}' {
			if s.next() != '"' {
				return false
			}
			start := s.at
			if !s.quoted() {
				return false
			}
			key = s.text[start:s.at]
			if !s.take(':') {
				return false
			}
		}
		if s.visit != nil {
			s.keys = append(s.keys[:depth-1], key)
		}
		s.next()
		start := s.at
		if !s.value(depth) {
			return false
		}
		if s.visit != nil {
			s.visit(s.keys[:depth], start, s.at)
		}
		if !s.take(',') {
			return s.take(closer)
		}
	}
}

// keyName decodes a key as written. It allocates only for one with an escape.
func keyName(key []byte) []byte {
	switch {
	case key == nil:
		return nil
	case bytes.IndexByte(key, '\\') >= 0:
		return []byte(gjson.ParseBytes(key).Str)
	}
	return key[1 : len(key)-1]
}
