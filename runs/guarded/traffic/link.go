package traffic

import (
	"slices"
	"strings"
	"unicode"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

// Link is an answer as a later request shows it, by which a request that names no run finds its own.
type Link struct {
	// Turn stands for the answer, and History for all that came before it.
	Turn, History string
	// Distinct is set when Turn is a call's id that looks random, and so needs no History to tell it from others.
	Distinct bool
}

// LinkOf is the link that the next request of this conversation will show. The answer has been through Answer.
func (c *Conversation) LinkOf(answer chat.Message) Link { return c.link(answer, len(c.items)) }

// lookBack is how many turns of its own a program may have added since it last had one from the model.
const lookBack = 4

// Links lists the answers that the request may carry on from, the latest first. That is its last turn,
// and after a transfer back, which LangGraph's supervisor writes itself, a few before it.
func (c *Conversation) Links() (links []Link) {
	for limit := len(c.items); len(links) < lookBack && !c.stateful(); {
		start, end := c.turnBefore(limit)
		if end == 0 {
			break
		}
		messages := c.item(start)
		turn := messages[max(0, slices.IndexFunc(messages, func(m chat.Message) bool { return !m.Summary }))]
		if links, limit = append(links, c.link(turn, start)), start; len(links) == 1 && !transfersBack(turn) {
			break
		}
	}
	return links
}

func transfersBack(turn chat.Message) bool {
	return len(turn.Calls) == 1 && strings.HasPrefix(turn.Calls[0].Name, "transfer_back_to_")
}

func (c *Conversation) link(turn chat.Message, place int) Link {
	link := Link{History: short(c.digests[place])}
	switch {
	case len(turn.Calls) == 0:
		link.Turn = "text " + strings.TrimSpace(turn.Text)
	case looksRandom(turn.Calls[0].ID):
		link.Turn, link.Distinct = "call "+turn.Calls[0].ID+" "+turn.Calls[0].Name, true
	default:
		link.Turn = "calls " + short(digestOf([]chat.Message{{Calls: turn.Calls}}, 0))
	}
	return link
}

// looksRandom is false of ids that a server counts up in each conversation: call_0, call_00000001, functions.search:0.
func looksRandom(id string) bool {
	const least = 8
	tail := id[strings.LastIndexFunc(id, func(c rune) bool { return c > unicode.MaxASCII || !unicode.IsLetter(c) && !unicode.IsDigit(c) })+1:]
	return len(strings.TrimLeft(tail, "0")) >= least
}
