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
	// briefReceipt is the size up to which a write's result is only a receipt.
	briefReceipt = 1024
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
	return containsAny(result, "[]", "bulunamad", " yok", "未找到", "没有", "无结果", "Keine ", "Aucun")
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

// showsFailure looks harder than outcomeOf: at both ends of a result, and for an exit code other than 0.
func showsFailure(result string) bool {
	for _, end := range [...]string{result[:min(len(result), briefReceipt)], result[max(0, len(result)-briefReceipt):]} {
		s := scanner{text: end}
		var earlier [3]string
		for w, ok := s.next(); ok; w, ok = s.next() {
			l := labelOf(w.text)
			switch string(l.bytes()) {
			case "fail", "failing", "panic", "timed", "refused", "killed":
				return true
			case "":
				if isDigit(w.text[0]) && w.text != "0" && announcesExitCode(earlier) {
					return true
				}
			}
			if outcomeOfWord(w.text) == failed && earlier[2] != "0" && !isUnset(end[s.at:]) {
				return true
			}
			earlier = [3]string{earlier[1], earlier[2], w.text}
		}
	}
	return false
}

func announcesExitCode(words [3]string) bool {
	l := labelOf(words[:]...)
	label := string(l.bytes())
	last := labelOf(words[2])
	return last.size > 0 && (strings.HasSuffix(label, "returncode") ||
		strings.Contains(label, "exit") && (strings.HasSuffix(label, "code") || strings.HasSuffix(label, "status") || strings.HasSuffix(label, "exit")))
}

// withoutSeals drops the long runs of base64 in which a provider seals the same page anew for each search.
func withoutSeals(result string) string {
	var open strings.Builder
	for start, at := 0, 0; at <= len(result); at++ {
		if at < len(result) && (byteClass[result[at]] != 0 || strings.IndexByte("+/=", result[at]) >= 0) {
			continue
		}
		if at-start <= 2*longestID {
			open.WriteString(result[start:min(at+1, len(result))])
		}
		start = at + 1
	}
	return open.String()
}
