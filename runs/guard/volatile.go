package guard

import (
	"strings"
	"unicode"
)

// This file recognises what changes on every call without telling anything: times, durations and request ids.

// namesRequest reports whether a field of that name identifies or counts the request itself.
func namesRequest(name label) bool {
	switch string(name.bytes()) {
	case "requestid", "xrequestid", "reqid", "rid", "traceid", "spanid", "traceparent", "correlationid", "xcorrelationid",
		"responseid", "callid", "queryid", "errorid", "nonce", "timestamp", "ts", "attempt", "retry":
		return true
	}
	return false
}

// namesTime reports whether a field of that name holds a moment or a duration.
func namesTime(name string) bool {
	for _, suffix := range [...]string{"_at", "_ms", "_us", "_ns", "_seconds", "_time", "At", "Ms", "Time"} {
		if strings.HasSuffix(name, suffix) {
			return true
		}
	}
	l := labelOf(name)
	switch string(l.bytes()) {
	case "time", "now", "elapsed", "elapseds", "duration", "durations", "took", "latency", "uptime", "retryafter":
		return true
	}
	return false
}

// timeLen is the length of the timestamp, clock time or duration that opens text, or 0.
// A date alone is content, and so is a number without a unit.
func timeLen(text string) int {
	at := 0
	if fits(text, "0000-00-00") && len(text) > 10 && (text[10] == 'T' || text[10] == ' ') && fits(text[11:], "00:00") {
		at = 11
	} else if !fits(text, "00:00:00") && !fits(text, "0:00:00") {
		return durationLen(text)
	}
	for at < len(text) && (isDigit(text[at]) || strings.IndexByte(":.+-Z", text[at]) >= 0) {
		at++
	}
	return at
}

// durationLen measures "35ms", "0.42 seconds" or "1m30s".
func durationLen(text string) int {
	at := 0
	for at < min(len(text), longestID) && (isDigit(text[at]) || text[at] == '.' || at > 0 && isClockUnit(text[at:])) {
		at++
	}
	if at < len(text) && text[at] == ' ' {
		at++
	}
	for _, unit := range [...]string{"µs", "秒", "毫秒"} {
		if strings.HasPrefix(text[at:], unit) {
			return at + len(unit)
		}
	}
	end := at
	for end < len(text) && end-at < 16 && inWord[text[end]] {
		end++
	}
	switch text[at:end] {
	case "ns", "us", "ms", "s", "sec", "secs", "second", "seconds", "milliseconds", "min", "minutes", "sn", "saniye":
		return end
	}
	return 0
}

func isClockUnit(text string) bool {
	return len(text) > 1 && (text[0] == 'h' || text[0] == 'm') && isDigit(text[1])
}

// fits reports whether text opens with the shape, in which 0 stands for any digit.
func fits(text, shape string) bool {
	if len(text) < len(shape) {
		return false
	}
	for i := range len(shape) {
		if shape[i] == '0' && !isDigit(text[i]) || shape[i] != '0' && shape[i] != text[i] {
			return false
		}
	}
	return true
}

// The lengths of a generated id. Anything longer is content, however random.
const shortestID, longestID = 8, 48

// isRequestID reports whether a word is a UUID or is spelled like "req_8f2a".
func isRequestID(text string) bool {
	if len(text) == 36 && text[8] == '-' && text[13] == '-' && text[18] == '-' && text[23] == '-' {
		return true
	}
	return len(text) <= longestID && (strings.HasPrefix(text, "req_") || strings.HasPrefix(text, "req-"))
}

// looksGenerated reports whether a word could be a random id: letters and digits, mixed.
func looksGenerated(text string) bool {
	return len(text) >= shortestID && len(text) <= longestID &&
		strings.ContainsFunc(text, unicode.IsDigit) && strings.ContainsFunc(text, unicode.IsLetter)
}

// isUnixTime reports whether a word is a present-day count of seconds, or of a fraction of them, since 1970.
func isUnixTime(text string) bool {
	return len(text) >= 10 && len(text) <= 19 && len(text)%3 == 1 && text[0] == '1' && strings.Trim(text, "0123456789") == ""
}

// countsTries reports whether the number after this word only counts how often something was tried.
func countsTries(text string) bool {
	l := labelOf(text)
	switch string(l.bytes()) {
	case "attempt", "try", "retry", "iteration", "round":
		return true
	}
	return false
}

// isHexID reports whether a word is a hexadecimal id, as opposed to a number or a code that a person would read.
func isHexID(text string) bool {
	return looksGenerated(text) && strings.Trim(text, "0123456789abcdef") == ""
}
