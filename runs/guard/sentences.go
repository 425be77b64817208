package guard

import (
	"iter"
	"strings"
)

// sentencesOf splits a message at the ends of lines and sentences, at tags and at brackets.
func sentencesOf(text string) iter.Seq[sentence] {
	return func(yield func(sentence) bool) {
		var (
			start, brackets, lines int
			tag                    string // the harness's outermost open tag
			headed, spoke, quoted  bool
		)
		end := func(at, next int) bool {
			s := sentence{text: strings.TrimSpace(text[start:at]), wrapped: !quoted && (tag != "" || headed) || brackets > 0, firstLine: lines == 0}
			s.quoted = quoted
			start, spoke = next, spoke || s.text != "" && !s.wrapped
			return s.text == "" || yield(s)
		}
		for at, more := 0, true; at < len(text); at++ {
			switch c := text[at]; c {
			case '\n':
				more, brackets = end(at, at+1), 0
				if spoke {
					lines++
				}
				headed = strings.HasPrefix(text[at+1:], "# ") || strings.HasPrefix(text[at+1:], "---") || headed && (spoke || !strings.HasPrefix(text[at+1:], "\n"))
			case '[', '(':
				if !isSum(text[at:]) {
					more = end(at, at+1)
					brackets++
				}
			case ']', ')':
				if brackets > 0 {
					more = end(at, at+1)
					brackets--
				}
			case '<':
				name, size := tagAt(text[at:])
				if size == 0 {
					break
				}
				more = end(at, at+size)
				switch closes := text[at+1] == '/'; {
				case holdsUsersWords(name):
					quoted = !closes
				case closes && name == tag:
					tag, headed = "", false
				case !closes && tag == "":
					tag = name
				}
				at += size - 1
			case '.', '!', '?', ';', '|', ':':
				// A colon ends "Attempt 2:", but not a label.
				if strings.HasPrefix(text[at+1:], " ") && (c != ':' || at > 0 && isDigit(text[at-1])) {
					more = end(at+1, at+1)
				}
			case 0xe3, 0xef:
				if mark := text[at:min(len(text), at+len("。"))]; mark == "。" || mark == "！" || mark == "？" || mark == "（" || mark == "）" {
					more = end(at+len(mark), at+len(mark))
				}
			}
			if !more {
				return
			}
		}
		end(len(text), len(text))
	}
}

// isSum reports whether a text opens with arithmetic in round brackets, which is no aside.
func isSum(text string) bool {
	inner, _, closed := strings.Cut(text[1:min(len(text), longestName)], ")")
	return text[0] == '(' && closed && strings.ContainsAny(inner, "+*") && !strings.ContainsFunc(inner, isLetterRune)
}

// tagAt returns the name and the length of the tag that opens a text, or 0.
func tagAt(text string) (name string, size int) {
	inner, _, closed := strings.Cut(text[1:min(len(text), longestStamp)], ">")
	name, _, _ = strings.Cut(strings.TrimPrefix(inner, "/"), " ")
	if !closed || name == "" || !isLetter(name[0]) || strings.ContainsAny(inner, "<\n") || name != strings.TrimPrefix(inner, "/") && !strings.Contains(inner, "=") {
		return "", 0
	}
	return name, len(inner) + len("<>")
}

func holdsUsersWords(tag string) bool {
	switch tag {
	case "user", "user_message", "user_query", "user_input", "message", "query", "question", "task", "feedback", "answer":
		return true
	}
	return false
}
