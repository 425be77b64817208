package protocol

import (
	"cmp"
	"slices"
	"strings"
)

// A keeper is a reader whose answers can be screened before their program has them, and kept.
type keeper interface {
	// choices reads every choice, as far as it has come.
	choices() []Choice
	// unsettled is as Answer.Unsettled.
	unsettled() bool
	// progress is where a reader stands who has had every event so far.
	progress() Progress
	// envelope is the body, or at least those of its members that name it. assemble is all of it.
	envelope() string
	assemble() []byte
	// complete fills in Sent.Rest, where the protocol needs it.
	complete(sent *Progress)
}

// Choices gives the calls and the text of every choice. Without Keeps, it has the text of only the first.
func (a *Answer) Choices() []Choice {
	if a.keeper == nil {
		return nil
	}
	return a.keeper.choices()
}

// Unsettled reports whether a program that had every event so far might run a call, or would have one whose name is not yet certain.
func (a *Answer) Unsettled() bool { return a.keeper != nil && a.keeper.unsettled() }

// Progress is where a program stands that has had every event so far. It needs Keeps.
func (a *Answer) Progress() Progress {
	if a.keeper == nil {
		return Progress{}
	}
	return a.keeper.progress()
}

// Kept gives the answer as one body, and completes the Progress of a stream that has carried part of it. It needs Keeps.
// An answer that came as a body is kept as that, so pass it in.
func (a *Answer) Kept(body []byte, sent *Progress) Kept {
	if !a.whole {
		body = a.keeper.assemble()
		a.keeper.complete(sent)
	}
	return Kept{a.traits.path, body}
}

func (*Answer) complete(*Progress) {}

// KeepAlive is as Kept.KeepAlive, for an answer that is still coming.
func (a *Answer) KeepAlive(sent Progress) []byte {
	if a.keeper == nil {
		return nil
	}
	return Kept{a.traits.path, []byte(a.keeper.envelope())}.KeepAlive(sent)
}

// say tells the Listener of the next piece of a choice's text.
func (a *Answer) say(choice int64, text string) {
	if a.Listener == nil || text == "" {
		return
	}
	if a.said == nil {
		a.said = map[int64]*strings.Builder{}
	}
	if a.said[choice] == nil {
		if len(a.said) >= maxAnswers {
			a.size = MaxEvent + 1
			return
		}
		a.said[choice] = &strings.Builder{}
	}
	a.said[choice].WriteString(text)
	a.Listener(choice, a.said[choice].String())
}

// oneChoice is choices for a protocol that has no alternatives.
func oneChoice(t *turn, text string) []Choice {
	choice := Choice{Text: text}
	for _, m := range t.messages() {
		for _, call := range m.Calls {
			choice.Calls = append(choice.Calls, Call{ToolCall: call})
		}
		for _, served := range m.Served {
			choice.Served = append(choice.Served, served.Name)
		}
	}
	return []Choice{choice}
}

// choiceAt finds a choice in a list that is in order, and adds it if it is not there.
func choiceAt(choices *[]Choice, index int64) *Choice {
	i, found := slices.BinarySearchFunc(*choices, index, func(c Choice, index int64) int { return cmp.Compare(c.Index, index) })
	if !found {
		*choices = slices.Insert(*choices, i, Choice{Index: index})
	}
	return &(*choices)[i]
}
