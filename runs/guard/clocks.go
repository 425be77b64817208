package guard

import (
	"strings"
)

// clockLen measures "9:05", "21:05:33.120+03:00", "21.05.33", "21h05" or "21时05分33秒".
func clockLen(text string) int {
	at := digitsLen(text)
	if at == 0 || at > 2 || at == len(text) {
		return 0
	}
	if c := text[at]; c >= 0x80 {
		return max(spelledLen(text, "時时点시", "分분"), spelledLen(text, "時时点시", "分분", "秒초"))
	} else if c != ':' && c != 'h' && !fits(text, "00.00.00") || digitsLen(text[at+1:]) != 2 || c == '.' && digitsLen(text[6:]) != 2 {
		return 0
	}
	for at += 3; at+1 < len(text) && strings.IndexByte(":.,+-", text[at]) >= 0 && isDigit(text[at+1]); {
		at += 1 + digitsLen(text[at+1:])
	}
	if at < len(text) && text[at] == 'Z' {
		at++
	}
	if rest := strings.TrimPrefix(text[at:], " "); len(rest) >= 2 && (strings.EqualFold(rest[:2], "am") || strings.EqualFold(rest[:2], "pm")) {
		at = len(text) - len(rest) + 2
	}
	if at < len(text) && isLetter(text[at]) {
		return 0
	}
	return at
}

// spelledLen measures numbers that are each followed by a character of its unit, as East Asian dates and times are.
func spelledLen(text string, units ...string) int {
	at := 0
	for _, unit := range units {
		digits := digitsLen(text[at:])
		if digits == 0 || at+digits == len(text) {
			return 0
		}
		r, size := runeAt(text, at+digits)
		if !strings.ContainsRune(unit, r) {
			return 0
		}
		at += digits + size
		if at+1 < len(text) && text[at] == ' ' && isDigit(text[at+1]) {
			at++
		}
	}
	return at
}

// dateLen measures "2027-01-04", "4/1/2027", "04.01.2027" or "2027年1月4日".
func dateLen(text string) int {
	first := digitsLen(text)
	if first == 0 || first > 4 || first == len(text) {
		return 0
	}
	separator := text[first]
	if separator >= 0x80 {
		return spelledLen(text, "年년", "月월", "日일")
	}
	if separator != '-' && separator != '/' && separator != '.' {
		return 0
	}
	second := digitsLen(text[first+1:])
	at := first + 1 + second
	if second == 0 || second > 2 || at == len(text) || text[at] != separator {
		return 0
	}
	if third := digitsLen(text[at+1:]); first == 4 && (third == 1 || third == 2) || first <= 2 && third == 4 {
		return at + 1 + third
	}
	return 0
}

// durationLen measures "35ms", "0.42 seconds" or "1m30s".
func durationLen(text string) int {
	at := 0
	for at < min(len(text), longestID) && (isDigit(text[at]) || at > 0 && at+1 < len(text) &&
		isDigit(text[at+1]) && strings.IndexByte(".,hm", text[at]) >= 0) {
		at++
	}
	if at < len(text) && text[at] == ' ' {
		at++
	}
	if at < len(text) && text[at] >= 0x80 {
		for _, unit := range [...]string{"µs", "秒", "毫秒", "ミリ秒", "초", "мс", "сек"} {
			if strings.HasPrefix(text[at:], unit) {
				return at + len(unit)
			}
		}
	}
	end := at
	for end < len(text) && end-at < 16 && byteClass[text[end]] != 0 {
		end++
	}
	switch text[at:end] {
	case "ns", "us", "ms", "s", "sec", "secs", "second", "seconds", "milliseconds", "min", "minute", "minutes", "m", "h", "hour", "hours",
		"sn", "saniye", "Sekunden", "secondes", "segundos", "secondi":
		return end
	}
	return 0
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

// isUnixTime reports whether digits are a present-day count of seconds, or of a fraction of them, since 1970.
func isUnixTime(digits string) bool {
	return len(digits) >= 10 && len(digits) <= 19 && len(digits)%3 == 1 && digits[0] == '1' && digits[1] >= '5'
}

func namesDate(word string) bool {
	if len(word) < 3 || len(word) > len("Wednesday") {
		return false
	}
	switch word[:3] {
	case "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun":
		return len(word) == 3 || strings.HasSuffix(word, "day")
	case "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec":
		return len(word) == 3 || namesMonth(word)
	}
	return false
}

func namesMonth(word string) bool {
	switch word {
	case "January", "February", "March", "April", "June", "July", "August", "September", "October", "November", "December":
		return true
	}
	return false
}

// isRound reports whether a time of day is on a multiple of five minutes, as appointments are and clocks seldom.
func isRound(text string) bool {
	if n := dateLen(text); n > 0 {
		text = text[min(n+1, len(text)):]
	}
	hour := digitsLen(text)
	minutes := strings.TrimLeftFunc(text[hour:], func(r rune) bool { return r < '0' || r > '9' })
	n := digitsLen(minutes)
	if hour > 2 || n == 0 || minutes[n-1] != '0' && minutes[n-1] != '5' {
		return false
	}
	seconds := minutes[n:]
	if end := strings.IndexAny(seconds, "+-"); end >= 0 {
		seconds = seconds[:end]
	}
	return !strings.ContainsAny(seconds, "123456789")
}

// dateReach is how far the parts of a date stand from its time of day, in bytes.
const dateReach = 32

// clockBeside finds the time of day to which a date, or a day or a year in one, belongs.
func clockBeside(text string, p piece) (piece, bool) {
	if size := p.end - p.start; p.kind == number && size != 4 && size > 2 {
		return piece{}, false
	}
	from, to := max(0, p.start-dateReach), min(len(text), p.end+dateReach+len("00:00:00"))
	from += strings.LastIndexAny(text[from:p.start], "\n\"") + 1
	if end := strings.IndexAny(text[p.end:to], "\n\""); end >= 0 {
		to = p.end + end
	}
	if p.kind == number && !strings.Contains(text[from:to], ":") {
		return piece{}, false
	}
	var found piece
	dated := p.kind == calendar
	s := pieces{text: text[:to], at: from}
	for q, ok := s.next(); ok; q, ok = s.next() {
		isYear := q.kind == number && q.end-q.start == 4 && strings.HasPrefix(text[q.start:], "20")
		// A day stands next to its month, or just before its month and year.
		dated = dated || isYear && q.start >= p.start && q.start-p.end <= len(" de septiembre de ") &&
			!strings.ContainsAny(text[min(p.end, q.start):q.start], "0123456789%([") ||
			q.kind == calendar && !isDigit(text[q.start]) && max(q.start-p.end, p.start-q.end) <= 2
		if q.kind == clock && (found.kind != clock || found.end < p.start) {
			found = q
		}
	}
	return found, dated && found.kind == clock
}
