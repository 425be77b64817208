package guard

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"github.com/zeebo/xxh3"
)

const (
	// queryWords is the most words that a query has. Longer arguments are a document, in which any edit counts.
	queryWords = 40
	// Arguments that are deeper or larger than this are read as plain text, to keep the work linear.
	deepestValue = 16
	largestJSON  = 1 << 18
)

// term is a word of a call's arguments, bound to the field that holds it.
type term struct {
	id uint16
	// weight is how much the word says about the topic; it is 0 outside free text.
	weight uint8
	// subject marks what the call is about: a whole value, an id, a path, a name or a quoted literal.
	subject bool
}

// action is a call's arguments as the loop rules see them.
type action struct {
	// loose ignores key order, case, spacing and the order of words; ordered keeps the last.
	loose, ordered uint64
	// request sums the fields that only identify the request, and texts counts the other strings.
	request uint64
	texts   int

	terms [queryWords]term
	count int
	// phrase is the longest free text, and frame the hash of its words before the thing asked for.
	phrase string
	frame  uint16
	// code is set by a command or a program, and question by a field that is named for a query.
	code, question bool
	// program is that command or program, and pause is set by an argument that asks for a wait.
	program string
	pause   bool
	// filled is set if any string has content, and instant if the only argument is 0.
	filled, instant bool
	// handsOver is set by a field that is named for a message or a sum.
	handsOver bool
	// grown is set if a third of a string is copies of the rest.
	grown bool
}

func (a *action) read(args string) {
	if len(args) <= largestJSON && gjson.Valid(args) {
		a.value(gjson.Parse(args), "", hashStart, 0)
	} else {
		a.text(args, "", hashStart)
	}
	// A request id that is all the call says is what it looks up.
	if a.texts == 0 {
		a.loose += a.request
	}
	a.ordered += a.request
	a.instant = a.instant && a.count == 1
}

func (a *action) value(v gjson.Result, name string, field uint64, depth int) {
	switch {
	case v.Type == gjson.String:
		a.text(v.Str, name, field)
	case v.Type != gjson.JSON:
		a.whole(mix(field, xxh3.HashString(v.Raw)))
		a.handsOver = a.handsOver || name == "amount"
		a.instant = a.count == 1 && v.Type == gjson.Number && v.Num == 0
		a.pause = a.pause || (v.Type == gjson.True || v.Num > 0) && namesWait(name)
	case depth == deepestValue:
		a.text(v.Raw, name, field)
	default:
		index, previous := uint64(0), ""
		if v.IsArray() && namesProgram(name) {
			defer func() { a.program = v.Raw }()
		}
		v.ForEach(func(key, member gjson.Result) bool {
			if key.Type != gjson.String && len(member.Raw) > shortestCopy && member.Raw == previous {
				return true // A list that grows by copies asks nothing new.
			}
			index, previous = index+1, member.Raw
			switch {
			case key.Type != gjson.String && member.Type == gjson.String: // a list of keywords
				a.ordered += mix(field+index, xxh3.HashString(member.Str))
				a.text(member.Str, name, field)
			case key.Type != gjson.String:
				a.value(member, name, mix(field, index), depth+1)
			case member.Type != gjson.JSON && namesRequest(labelOf(key.Str)):
				a.request += mix(field, xxh3.HashString(member.Raw))
			default:
				a.value(member, key.Str, mix(field, xxh3.HashString(key.Str)), depth+1)
			}
			return true
		})
	}
}

func (a *action) whole(hash uint64) {
	a.loose += hash
	a.ordered += hash
	a.add(term{id: uint16(hash), subject: true})
}

func (a *action) add(t term) {
	if a.count < queryWords {
		a.terms[a.count] = t
	}
	a.count++
}

// shortName is the most characters of a name in a script without spaces or capitals.
const shortName = 3

func (a *action) text(text, name string, field uint64) {
	a.texts++
	s := scanner{text: text}
	first, sequence, frame := a.count, field, uint64(0)
	named, ideographs, leading := namesSubject(name), 0, word{}
	var buffer [queryWords]token
	tokens, passed := buffer[:0], uint64(0)
	for w, ok := s.next(); ok; w, ok = s.next() {
		position := a.count - first
		exact := mix(field, w.hash)
		tokens, passed = append(tokens, token{exact, s.symbols - passed}), s.symbols
		if a.count >= queryWords {
			a.count++
			continue
		}
		sequence = mix(sequence, w.hash)
		// A capital opens any sentence, so a first word is a name only beside another, or before "'s".
		t := term{id: uint16(mix(field, w.stem)), weight: uint8(min(w.letters, stemLetters))}
		t.subject = named || w.coded || w.quoted || w.titled && position > 0
		switch {
		case w.coded || named:
			t.id = uint16(exact)
		case w.ideograph:
			ideographs++
			t.weight = stemLetters
		}
		if position == 0 {
			leading = w
		} else if position == 1 && leading.titled && (w.titled || w.text == "s") {
			a.terms[first].subject = true
		}
		if introducesSubject(w.text) && s.at < len(text) {
			frame = sequence
		}
		a.add(t)
	}
	symbols := mix(field, s.symbols)
	a.sign(tokens, field, s.symbols-passed)
	a.filled, a.handsOver = a.filled || text != "", a.handsOver || name == "text" || name == "message" || name == "body"
	if namesProgram(name) || a.program == "" && s.symbols != 0 && len(tokens) > 1 && name == "" {
		a.program = text
	}
	a.pause = a.pause || (name == "action" || name == "actions" || name == "type") && namesWait(leading.text)
	if size := a.count - first; size > 1 && (size > shortName || ideographs < size) {
		l := labelOf(name)
		switch string(l.bytes()) {
		case "q", "query", "question", "search", "keywords":
			a.question = true
		}
		a.code = a.code || s.symbols != 0 || namesProgram(name)
		if len(text) > len(a.phrase) {
			a.phrase, a.frame = text, uint16(frame)
		}
	} else if a.count <= queryWords {
		a.count = first
		a.add(term{id: uint16(sequence + symbols), subject: true})
	}
}

// token is a word's hash, with the sum of the operators before it.
type token struct{ word, symbols uint64 }

// sign adds a string's tokens to the hashes. A stretch that has grown by copies of itself counts once.
func (a *action) sign(tokens []token, field, lastSymbols uint64) {
	sequence, symbols := field, lastSymbols
	once := withoutCopies(tokens, func(t token) uint64 { return t.word + t.symbols })
	a.grown = a.grown || 3*len(once) < 2*len(tokens)
	for _, t := range once {
		a.loose += t.word
		sequence, symbols = sequence*hashPrime+t.word, symbols+t.symbols
	}
	a.loose += mix(field, symbols)
	a.ordered += mix(sequence, symbols)
}

func namesProgram(name string) bool {
	l := labelOf(name)
	switch string(l.bytes()) {
	case "command", "cmd", "code", "script":
		return true
	}
	return false
}

// namesRequest reports whether an argument of that name identifies or counts the request itself.
// Comparison cannot tell, since a lookup by another id is healthy.
func namesRequest(name label) bool {
	switch string(name.bytes()) {
	case "requestid", "reqid", "traceid", "spanid", "traceparent", "correlationid", "callid", "idempotencykey",
		"nonce", "timestamp", "ts", "attempt", "retry":
		return true
	}
	return false
}

// namesSubject reports whether a field of that name holds who or what a call is about, even in several words.
func namesSubject(name string) bool {
	l := labelOf(name)
	switch string(l.bytes()) {
	case "customer", "user", "account", "recipient", "from", "to", "address", "path", "id":
		return true
	}
	return strings.HasSuffix(name, "name") || strings.HasSuffix(name, "Name")
}

// introducesSubject reports whether the words after this one say whom or what a query is for.
func introducesSubject(text string) bool {
	switch text {
	case "for", "of", "in", "to", "from", "by", "named", "customer", "user":
		return true
	}
	return false
}

// Respelt is the same for canonical arguments that differ only as they may once a program has decoded and encoded them: 49.90 becomes 49.9.
func Respelt(args []byte) []byte {
	value := jsontext.Value(bytes.Clone(args))
	if value.Format(jsontext.CanonicalizeRawFloats(true)) != nil {
		return args
	}
	return value
}

// Canonical returns the form in which two JSON texts are exactly the same value: keys sorted, no
// spaces, one spelling of each string, and every number's digits kept. It refuses duplicate keys,
// since a tool and a reviewer might each read a different one.
func Canonical(json []byte) ([]byte, error) {
	value := jsontext.Value(bytes.Clone(json))
	if err := value.Format(jsontext.ReorderRawObjects(true)); err != nil {
		return nil, fmt.Errorf("not valid JSON: %w", err)
	}
	return value, nil
}
