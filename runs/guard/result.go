package guard

import (
	"strings"
)

// outcome is what a result says at a glance.
type outcome uint8

const (
	informative  outcome = iota
	acknowledged         // "ok", "saved"
	foundNothing         // "[]", "no results"
	failed
)

const (
	// briefResult is the size up to which a result can be a bare acknowledgement or a miss.
	briefResult = 256
	// openingWords is how far into a result an error announces itself.
	openingWords = 12
)

func outcomeOf(result string) outcome {
	brief := len(result) <= briefResult
	found := informative
	if brief && showsMiss(result) {
		found = foundNothing
	}
	s := scanner{text: result[:min(len(result), briefResult)]}
	for range openingWords {
		w, ok := s.next()
		if !ok {
			break
		}
		kind := outcomeOfWord(w.text)
		if kind == failed && !isUnset(result[s.at:]) {
			return failed
		}
		if brief && kind != failed {
			found = max(found, kind)
		}
	}
	return found
}

// showsMiss looks for an empty list, and for "not found" in languages other than English.
func showsMiss(result string) bool {
	for _, sign := range [...]string{"[]", "bulunamad", " yok", "未找到", "没有", "无结果", "Keine ", "Aucun"} {
		if strings.Contains(result, sign) {
			return true
		}
	}
	return false
}

// isBlank reports whether a result is no value at all, which a search and a silent write both may give.
func isBlank(result string) bool {
	switch strings.TrimSpace(result) {
	case "", `""`, "{}", "null", "None":
		return true
	}
	return false
}

func outcomeOfWord(text string) outcome {
	l := labelOf(text)
	switch string(l.bytes()) {
	case "error", "exception", "traceback", "failed", "failure", "fatal", "cannot", "denied", "invalid", "unavailable", "forbidden", "unauthorized",
		"timeout", "hata":
		return failed
	case "no", "not", "nothing", "empty", "zero":
		return foundNothing
	case "ok", "done", "success", "successfully", "saved", "sent", "written", "stored", "created", "updated", "added", "recorded", "noted":
		return acknowledged
	}
	if strings.HasSuffix(text, "Error") || strings.HasSuffix(text, "Exception") {
		return failed
	}
	return informative
}

// isUnset reports whether rest, the text after a JSON key, gives it no value, as in {"error": null}.
func isUnset(rest string) bool {
	value, isKey := strings.CutPrefix(rest, `":`)
	value = strings.TrimLeft(value, " ")
	return isKey && (strings.HasPrefix(value, "null") || strings.HasPrefix(value, "false") ||
		strings.HasPrefix(value, `""`) || strings.HasPrefix(value, "0"))
}

// inWord holds the bytes of a result's words. Other scripts are hashed byte by byte, as symbols are.
// It is never written after start-up.
var inWord = func() (table [256]bool) {
	for c := range table {
		table[c] = c == '_' || c == '-' || isLetter(byte(c)) || isDigit(byte(c))
	}
	return table
}()

// strayIDs is how many unlabelled ids a result may hold before they count as its content.
const strayIDs = 3

// digest hashes what a result tells. It leaves out spacing, the order of JSON members, times,
// durations and request ids. In a result that found nothing or failed, any generated id is one.
func digest(text string, kind outcome) uint64 {
	var (
		sum, member, ids uint64
		idCount          int
		previous         string
	)
	for at := 0; at < len(text); {
		c := text[at]
		if !inWord[c] {
			at++
			if c == '{' || c == '}' || c == ',' && opensKey(text[at:]) {
				sum, member = sum+mix(member, 0), 0
			} else if c > ' ' {
				member = (member ^ uint64(c)) * hashPrime
			}
			continue
		}
		if isDigit(c) {
			if n := timeLen(text[at:]); n > 0 {
				at += n
				continue
			}
		}
		start, hash, numbered := at, hashStart, false
		for ; at < len(text) && inWord[text[at]]; at++ {
			hash = (hash ^ uint64(text[at])) * hashPrime
			numbered = numbered || text[at]-'0' < 10
		}
		current := text[start:at]
		if numbered && isStrayID(previous, current, kind) {
			ids, idCount = mix(ids, hash), idCount+1
		} else {
			member = (member<<5 | member>>59 ^ hash) * hashPrime
			at += volatileValueLen(previous, current, text[at:])
		}
		previous = current
	}
	if idCount > strayIDs {
		sum += ids
	}
	return sum + mix(member, 0)
}

func opensKey(text string) bool {
	text = strings.TrimLeft(text, " \n\r\t")
	return text != "" && text[0] == '"'
}

func isStrayID(previous, current string, kind outcome) bool {
	if isRequestID(current) {
		return true
	}
	if len(current) > longestID {
		return false
	}
	fruitless := kind >= foundNothing
	l := labelOf(previous)
	switch string(l.bytes()) {
	case "id", "ref":
		return fruitless || isHexID(current)
	case "request", "attempt", "retry":
		return fruitless
	case "at", "created", "updated":
		return isUnixTime(current)
	}
	return fruitless && (looksGenerated(current) || isUnixTime(current))
}

// volatileValueLen is the length of `": value` at the start of rest, if name labels a time or a request id.
func volatileValueLen(previous, name, rest string) int {
	at := 0
	for at < len(rest) && at < 2 && (isQuote(rest[at]) || rest[at] == '\\') {
		at++
	}
	if at == len(rest) || rest[at] != ':' && rest[at] != '=' {
		return 0
	}
	timed := namesTime(name)
	if !timed && !namesRequest(labelOf(name)) && (len(name) != 2 || !namesRequest(labelOf(previous, name))) {
		return 0
	}
	for at++; at < len(rest) && (rest[at] == ' ' || rest[at] == '\\' || isQuote(rest[at])); {
		at++
	}
	start := at
	if at < len(rest) && isDigit(rest[at]) {
		at += timeLen(rest[at:])
	} else if timed {
		return 0
	}
	for at < len(rest) && at-start <= 2*longestID && (inWord[rest[at]] || rest[at] == '.' || rest[at] == ':') {
		at++
	}
	if at-start > 2*longestID {
		return 0
	}
	return at
}
