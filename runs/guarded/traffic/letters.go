package traffic

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/zeebo/xxh3"

	"github.com/dizgin/dizgin/runs/kernel"
)

// letters is a text without its spacing, punctuation, letter case and tags, all of which programs change when they copy an answer.
type letters struct {
	text  []byte
	words []word
}

// word is where a word begins, in the letters and in the text that they came from.
type word struct {
	at, source int
	// opens is the strongest break before it.
	opens gap
}

// gap is what stands between two words. Each kind counts as all the weaker ones too.
type gap uint8

const (
	space gap = iota
	sentenceEnd
	partEnd // a colon, a bracket or a quotation mark
	lineBreak
	tagEnd
)

var tag = regexp.MustCompile(`^</?[A-Za-z][\w-]{0,40}>`)

func lettersOf(text string) letters {
	const usualWord = 5
	l := letters{text: make([]byte, 0, len(text)), words: make([]word, 0, len(text)/usualWord+1)}
	before, inWord := lineBreak, false
	for at, size := 0, 0; at < len(text); at += size {
		c := rune(text[at])
		if size = 1; inWord && 'a' <= c && c <= 'z' { // Most of a text, and so worth its own branch.
			l.text = append(l.text, text[at])
			continue
		}
		if c, size = utf8.DecodeRuneInString(text[at:]); c == '\\' {
			c, size = unescape(text[at:])
		}
		if unicode.IsLetter(c) || unicode.IsDigit(c) {
			// Scripts from Thai on may write no spaces, so a copy can begin at any character.
			if !inWord || c >= 0x0e00 {
				l.words, before = append(l.words, word{len(l.text), at, before}), space
			}
			l.text, inWord = utf8.AppendRune(l.text, unicode.ToLower(c)), true
			continue
		}
		switch inWord = false; c {
		case '.', '!', '?', ';', '(', '\'', '。', '！', '？':
			before = max(before, sentenceEnd)
		case ':', '：', '>', ']', '"', '“', '「':
			before = max(before, partEnd)
		case '\n':
			before = max(before, lineBreak)
		case '<':
			if length := len(tag.FindString(text[at:min(len(text), at+48)])); length > 0 {
				before, size = tagEnd, length
			}
		}
	}
	return l
}

// unescape reads the character at which a text opens with a backslash, since a program may pass an argument on as JSON.
func unescape(text string) (c rune, size int) {
	if len(text) > 1 && strings.IndexByte("unt", text[1]) >= 0 {
		if c, _, rest, err := strconv.UnquoteChar(text, '"'); err == nil {
			return c, len(text) - len(rest)
		}
	}
	return '\\', 1
}

// end is where the first gap of that kind comes after a place.
func (l letters) end(at int, kind gap) int {
	for i := l.wordAt(at + 1); i < len(l.words); i++ {
		if l.words[i].opens >= kind {
			return l.words[i].at
		}
	}
	return len(l.text)
}

func (l letters) lineEnd(at int) int { return l.end(at, lineBreak) }

// A passage has at least headBytes, and its Head is the hash of that many. A line needs shortestPassage to be one.
const headBytes, shortestPassage = 5, 10

func passageOf(text []byte) kernel.Passage {
	return kernel.Passage{Size: len(text), Head: uint32(xxh3.Hash(text[:headBytes])), Sum: uint32(xxh3.Hash(text))}
}

// has reports whether the passage stands at that place.
func (l letters) has(p kernel.Passage, at int) bool {
	return p.Size > 0 && at+p.Size <= len(l.text) && uint32(xxh3.Hash(l.text[at:at+p.Size])) == p.Sum
}

// find gives where each of the passages last begins, by its Sum. One that is not there is left out.
func (l letters) find(passages []kernel.Passage) map[uint32]int {
	byHead, found := map[uint32][]kernel.Passage{}, map[uint32]int{}
	for _, p := range passages {
		if !slices.ContainsFunc(byHead[p.Head], func(other kernel.Passage) bool { return other.Sum == p.Sum }) {
			byHead[p.Head] = append(byHead[p.Head], p)
		}
	}
	// A text that repeats one word could make every place a candidate, so the work is bounded.
	budget := 16*len(l.text) + 1<<16
	for _, w := range slices.Backward(l.words) {
		if w.at+headBytes > len(l.text) {
			continue
		}
		for _, p := range byHead[uint32(xxh3.Hash(l.text[w.at:w.at+headBytes]))] {
			if _, known := found[p.Sum]; !known && budget > 0 {
				if budget -= p.Size; l.has(p, w.at) && (!p.Brief || w.opens >= sentenceEnd && l.end(w.at+p.Size-1, sentenceEnd) == w.at+p.Size) {
					found[p.Sum] = w.at
				}
			}
		}
	}
	return found
}

// wordAt is the index of the first word that begins at or after a place.
func (l letters) wordAt(at int) int {
	i, _ := slices.BinarySearchFunc(l.words, at, func(w word, at int) int { return w.at - at })
	return i
}
