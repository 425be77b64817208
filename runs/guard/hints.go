package guard

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// hint is what a word says of a figure beside it. Shape, place and comparison decide most figures, but
// nothing else tells {"attempt": 3} from {"done": 3} the first time that they change.
type hint uint8

const (
	noHint hint = iota
	// ofHarness counts or times the conversation itself.
	ofHarness
	// ofTries does so too, and is a word that a person's request seldom has beside a number.
	ofTries
	// ofIdentity numbers a thing. In a result that is the request, and in a person's message the subject.
	ofIdentity
	// ofWork measures the work.
	ofWork
	// ofPlan marks a time as one that is being asked for.
	ofPlan
)

// hintOf says what a word hints at, with ofTries as one of the harness's.
func hintOf(word string) hint {
	if h := exactHint(word); h != ofTries {
		return h
	}
	return ofHarness
}

// countsTries reports whether a number after this word only counts how often something was tried.
func countsTries(word string) bool {
	return exactHint(word) == ofTries || strings.EqualFold(word, "try") || strings.EqualFold(word, "round")
}

func exactHint(word string) hint {
	var lower [24]byte
	if len(word) > len(lower) {
		return noHint
	}
	for i := range len(word) {
		if lower[i] = word[i]; byteClass[word[i]] == upperByte {
			lower[i] |= 0x20
		}
	}
	switch string(lower[:len(word)]) {
	case "attempt", "attempts", "tries", "retry", "retries", "iteration", "token", "tokens", "seq",
		"deneme", "versuch", "intento", "tentative", "tentativa", "tentativo", "попытка", "Попытка":
		return ofTries
	case "try", "times", "round", "turn", "turns", "call", "calls", "poll", "polls", "context", "kontext", "request", "req", "trace", "session", "run",
		"sequence", "counter", "nonce", "quota", "budget", "limit", "credits", "cost", "spent", "reminder", "warning",
		"time", "timestamp", "ts", "elapsed", "took", "duration", "latency", "uptime", "ms":
		return ofHarness
	case "id", "ref", "nr", "pid":
		return ofIdentity
	case "progress", "percent", "done", "completed", "processed", "ready", "passed", "failed", "passing", "failing", "tests",
		"queue", "queued", "position", "rows", "row", "records", "items", "files", "bytes", "kb", "mb", "gb", "epoch", "price", "running":
		return ofWork
	case "next", "slot", "free", "available", "earliest", "eta", "due", "estimated":
		return ofPlan
	}
	// A script without spaces has its words inside a longer run.
	switch {
	case word == "" || word[0] < 0xe3:
		return noHint
	case containsAny(word, "尝试", "重试", "試行", "请求", "令牌", "上下文", "トークン", "시도"):
		return ofTries
	case containsAny(word, "进度", "处理", "完成", "队列", "進捗", "処理"):
		return ofWork
	}
	return noHint
}

func containsAny(text string, signs ...string) bool {
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(text, sign) })
}

// wordsBeside returns the words just before and after a figure in its clause, in lower case.
func wordsBeside(text string, p piece) (before, after string) {
	before, _ = lastWord(text[max(0, p.start-longestName):p.start])
	after, _ = firstWord(text[p.end:min(len(text), p.end+longestName)])
	return strings.ToLower(before), strings.ToLower(after)
}

// tellsWhatWasDone reports whether a word is an English participle such as "uploaded".
func tellsWhatWasDone(word string) bool {
	return len(word) > len("used") && strings.HasSuffix(word, "ed") && word != "waited" && word != "tried" && word != "consumed"
}

// hintReach is how many words on each side of a figure may say what it is.
const hintReach = 3

// hintBeside returns the hint of the nearest word in a figure's clause that has one. Of two as near, the harness's wins.
func hintBeside(text string, p piece) hint {
	before, after := text[max(0, p.start-48):p.start], text[p.end:min(len(text), p.end+48)]
	for range hintReach {
		var left, right string
		left, before = lastWord(before)
		right, after = firstWord(after)
		a, b := hintOf(left), hintOf(right)
		if a == noHint || b == ofHarness {
			a = b
		}
		if a != noHint || left == "" && right == "" {
			return a
		}
	}
	return noHint
}

// hasHint reports whether any word of a text gives that hint.
func hasHint(text string, h hint) bool {
	for word := range wordsOfName(text) {
		if hintOf(word) == h {
			return true
		}
	}
	return false
}

func endsClause(r rune) bool {
	switch r {
	case '\n', ',', ';', '{', '}', '(', ')', '[', ']', '|', '!', '?', '，', '。', '；', '（', '）':
		return true
	}
	return false
}

func isLetterRune(r rune) bool {
	if r < utf8.RuneSelf {
		return isLetter(byte(r))
	}
	return unicode.IsLetter(r)
}

// lastWord returns the last word of text's last clause, and the text before it.
func lastWord(text string) (word, rest string) {
	end := 0
	for at := len(text); at > 0; {
		r, size := utf8.DecodeLastRuneInString(text[:at])
		switch letter := isLetterRune(r); {
		case end > 0 && (!letter || isHump(text, at)):
			return text[at:end], text[:at]
		case end == 0 && letter:
			end = at
		case endsClause(r) || r == '.' && strings.HasPrefix(text[at:], " ") && at < len(text)-1:
			return "", ""
		}
		at -= size
	}
	return text[:end], ""
}

// firstWord returns the first word of text's first clause, and the text after it.
func firstWord(text string) (word, rest string) {
	start := -1
	for at, r := range text {
		switch letter := isLetterRune(r); {
		case start >= 0 && (!letter || isHump(text, at)):
			if strings.HasPrefix(text[at:], "=") || strings.HasPrefix(text[at:], ":") {
				return "", "" // It labels the next figure.
			}
			return text[start:at], text[at:]
		case start < 0 && letter:
			start = at
		case endsClause(r) || r == '.' && strings.HasPrefix(text[at:], ". "):
			return "", ""
		}
	}
	if start < 0 {
		return "", ""
	}
	return text[start:], ""
}

// isHump reports whether a new word of a name in camel case starts at that byte.
func isHump(text string, at int) bool {
	return at > 0 && at < len(text) && byteClass[text[at]] == upperByte && byteClass[text[at-1]] == lowerByte
}

// wordsOfName yields the runs of letters in a text, with names in camel case split.
func wordsOfName(text string) func(yield func(string) bool) {
	return func(yield func(string) bool) {
		start := -1
		for at, r := range text {
			letter := isLetterRune(r)
			if start >= 0 && (!letter || isHump(text, at)) {
				if !yield(text[start:at]) {
					return
				}
				start = -1
			}
			if letter && start < 0 {
				start = at
			}
		}
		if start >= 0 {
			yield(text[start:])
		}
	}
}
