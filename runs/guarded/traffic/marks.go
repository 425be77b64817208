package traffic

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strings"
	"unicode"

	"github.com/zeebo/xxh3"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/guard"
	"github.com/dizgin/dizgin/runs/guard/textcall"
	"github.com/dizgin/dizgin/runs/kernel"
)

// This file recognises an answer in a later history. Clients rewrite, trim and mark all that comes before it,
// so the history only gives signs, of which one must fit unless the answer is too distinctive to be another's.

// Shown is an assistant's turn in a history, or an answer as one will show it.
type Shown struct {
	// Turn stands for its exact form, and History for all that came before it.
	Turn, History string
	// Distinct is set when Turn has an id that looks random, and so needs no History to tell it from others.
	Distinct bool
	// Role is set on a short first answer. Many users get such a greeting, so the system prompt must fit too.
	Role string
	// Said stands for it whatever its spacing and its calls' ids.
	Said string

	place int
	// size counts the letters of a text, and is negative for calls.
	size int
}

// A text of distinctText letters is known without its history. So is one of laterText, unless it opened its conversation.
const distinctText, laterText = 100, 32

func (c *Conversation) shown(turn chat.Message, place int) Shown {
	s := Shown{History: short(c.digests[place]), place: place, size: -1}
	if calls := callsOf(turn); len(calls) > 0 {
		for i := range calls {
			calls[i].Args = string(guard.Respelt([]byte(calls[i].Args)))
		}
		s.Said = short(xxh3.HashString(calls[0].Name + "\x00" + calls[0].Args))
		if s.Distinct = looksRandom(calls[0].ID); s.Distinct {
			s.Turn = "call " + calls[0].ID + " " + calls[0].Name
		} else {
			s.Turn = "calls " + short(digestOf([]chat.Message{{Calls: calls}}, 0))
		}
		return s
	}
	s.Turn, s.Distinct = "text "+strings.TrimSpace(turn.Text), turn.Summary
	l := lettersOf(turn.Text)
	if s.size = len(l.text); s.size == 0 {
		l.text = []byte(s.Turn)
	}
	if s.Said = saidOf(l); s.size < distinctText && !turn.Summary && c.turnBefore(place) < 0 {
		s.Role = c.role()
	}
	return s
}

func saidOf(l letters) string { return short(xxh3.Hash(l.text)) }

// referred stands for a turn that a history only refers to, by the id of its last part.
func (c *Conversation) referred(id string, place int) Shown {
	return Shown{Turn: "item " + id, Distinct: true, place: place, size: -1}
}

// looksRandom is false of ids that a server counts up in each conversation: call_0, call_00000001, functions.search:0.
func looksRandom(id string) bool {
	const least = 8
	tail := id[strings.LastIndexFunc(id, func(c rune) bool { return c > unicode.MaxASCII || !unicode.IsLetter(c) && !unicode.IsDigit(c) })+1:]
	return len(strings.TrimLeft(tail, "0")) >= least
}

// lookBack is how many turns of its own a program may have added since it last had one from the model.
const lookBack = 4

// Turns gives the readings of each of the history's last few turns, the latest turn first.
func (c *Conversation) Turns(yield func(back int, readings []Shown) bool) {
	for back, place := 0, c.turnBefore(len(c.items)); back < lookBack && place >= 0 && !c.stateful(); back, place = back+1, c.turnBefore(place) {
		if back == len(c.turns) {
			c.turns = append(c.turns, c.readings(place))
		}
		if !yield(back, c.turns[back]) {
			return
		}
	}
}

func (c *Conversation) readings(place int) (readings []Shown) {
	item, messages := c.items[place], c.item(place)
	if len(item.Refers) > 0 {
		readings = append(readings, c.referred(item.Refers[len(item.Refers)-1], place))
	}
	// A compaction may come before the turn.
	turn := messages[max(0, slices.IndexFunc(messages, func(m chat.Message) bool { return m.Role == chat.Assistant && !m.Summary }))]
	readings = append(readings, c.shown(turn, place))
	// In Responses that compaction is an item of its own, and the answer began there.
	if before := c.messages(max(0, place-1), place); len(before) == 1 && before[0].Summary {
		readings = append(readings, c.shown(turn, place-1))
	}
	for _, tail := range c.request.Tails(item) {
		readings = append(readings, c.shown(plain(tail), place))
	}
	return readings
}

// signs is a set of short hashes, written one after another.
type signs string

const signBytes = 6

func (s *signs) add(kind, value string) {
	var hash [4]byte
	binary.LittleEndian.PutUint32(hash[:], uint32(xxh3.HashStringSeed(value, xxh3.HashString(kind))))
	*s += signs(base64.RawURLEncoding.EncodeToString(hash[:]))
}

// shared counts the signs that are in both sets.
func (s signs) shared(other signs) (count int) {
	for ; len(s) >= signBytes; s = s[signBytes:] {
		for rest := other; len(rest) >= signBytes; rest = rest[signBytes:] {
			if rest[:signBytes] == s[:signBytes] {
				count++
				break
			}
		}
	}
	return count
}

func signOf(kind, value string) (s signs) {
	s.add(kind, value)
	return s
}

// later is the sign of an answer that did not open its conversation.
var later = signOf("later", "")

// signsOf describes the history before a turn: all of it, the last message, and the exchange before that.
func (c *Conversation) signsOf(turn Shown) (s signs) {
	if turn.Distinct {
		s.add("id", turn.Turn)
	}
	if turn.Said == "" {
		return s
	}
	s.add("history", turn.History)
	if turn.place == 0 {
		return s
	}
	asked := c.text(turn.place - 1)
	if len(asked) <= longestQuestion {
		asked = string(lettersOf(asked).text)
	}
	s.add("asked", asked)
	if before := c.turnBefore(turn.place); before > 0 {
		s.add("trail", short(digestOf(c.messages(before-1, before+1), 0)))
	}
	if turn.size < 0 {
		s.add("task", c.text(0))
	}
	return s
}

// longestQuestion bounds what is taken for a person's own words in a message that has context added.
const longestQuestion = 1024

// addQuestions adds what may be left of the last message once a client has taken its context off again: a part at either end.
func (c *Conversation) addQuestions(s *signs) {
	const most = 3
	text := c.text(len(c.items) - 1)
	head := lettersOf(text[:min(len(text), longestQuestion)])
	tail := head
	if len(text) > longestQuestion {
		tail = lettersOf(text[len(text)-longestQuestion:])
	}
	parts := func(l letters) []word {
		return slices.DeleteFunc(slices.Clone(l.words), func(w word) bool { return w.opens < partEnd || w.at == 0 })
	}
	starts := parts(head)
	for _, w := range starts[:min(len(starts), most)] {
		s.add("asked", string(head.text[:w.at]))
	}
	starts = parts(tail)
	for _, w := range starts[max(0, len(starts)-most):] {
		s.add("asked", string(tail.text[w.at:]))
		if end := tail.lineEnd(w.at); end < len(tail.text) {
			s.add("asked", string(tail.text[w.at:end]))
		}
	}
}

// Fits gives a function that says how well a turn's history fits the Signs of an answer that said the same. Zero is not
// at all, and Distinctive that nothing fits but the answer needs no history, so long as nobody else was given it.
func (c *Conversation) Fits(turn Shown) func(answered string) int {
	shown := c.signsOf(turn)
	return func(answered string) int {
		if shared := shown.shared(signs(answered)); shared > 0 {
			return Distinctive + shared
		}
		if turn.size >= distinctText || turn.size >= laterText && (turn.place == 0 || later.shared(signs(answered)) > 0) {
			return Distinctive
		}
		return 0
	}
}

// Distinctive is the least fit.
const Distinctive = 1

// Given is an answer with all by which later requests are known to follow it.
type Given struct {
	// Message has the form that it has when it comes back in a history.
	Message chat.Message
	// Shown are the forms in which a history may show it. The first is its copy.
	Shown []Shown
	kernel.Marks
	// Lines are those of its passages that are long enough to stand for a run, and CallID is its first call's, if that looks random.
	Lines  []Line
	CallID string
}

// Line is what an index keeps of a passage. Quotes gives the other side.
type Line struct{ Key, Proof string }

// Give describes the reply to this conversation. id is the provider's for it.
func (c *Conversation) Give(reply chat.Reply, id string) *Given {
	g := &Given{Message: plain(textcall.Read([]chat.Message{reply.Message})[0])}
	turn := c.shown(g.Message, len(c.items))
	g.Shown, g.Said = []Shown{turn}, turn.Said
	if turn.Distinct && len(g.Message.Calls) > 0 {
		g.CallID = g.Message.Calls[0].ID
	}
	s := c.signsOf(turn)
	if before := c.turnBefore(len(c.items)); before >= 0 && c.tied {
		// A client that keeps only the last turn shows the next one after the same history.
		s += later
		s.add("history", short(c.digests[before]))
	}
	if turn.size >= 0 && turn.size < distinctText && len(c.items) > 0 {
		c.addQuestions(&s)
	}
	if len(reply.ItemIDs) > 0 {
		g.Shown = append(g.Shown, c.referred(reply.ItemIDs[len(reply.ItemIDs)-1], 0))
		s += c.signsOf(g.Shown[1])
	}
	if c.request.Protocol.Traits().KeepsAnswers {
		s.add("kept", cmp.Or(c.request.Conversation, id))
		if c.request.Conversation != "" {
			s.add("kept", id)
		}
	}
	g.Signs = string(s)
	c.addPassages(g, reply.Message.Text)
	return g
}
