package traffic

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/dizgin/dizgin/internal/format/stored"
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/llm/protocol"
)

// This file has what the gate needs of a conversation whose answer it holds.

// Identity is the same for a request that is sent again, whether or not it then asks for a stream.
func (c *Conversation) Identity() string { return c.promptMark() + " " + c.history() }

// Opening stands for a conversation that has had no answer yet. It is empty for any other.
func (c *Conversation) Opening() string {
	if c.stateful() || !c.isFresh() {
		return ""
	}
	return c.openingMark(c.opening())
}

func (c *Conversation) openingMark(text string) string {
	return c.promptMark() + " " + short(xxh3.HashString(strings.TrimSpace(text)))
}

// EarlierOpenings gives what Opening may have been when the conversation was sent before, if it has had no whole answer since.
// A client may have kept the words that were streamed, and may have joined a later message to the first as more lines.
func (c *Conversation) EarlierOpenings() (openings []string) {
	const mostItems, mostLines, longest = 32, 32, 256 << 10
	if c.stateful() || len(c.items) > mostItems {
		return nil
	}
	messages := c.messages(0, len(c.items))
	begun := slices.IndexFunc(messages, func(m chat.Message) bool { return m.Role == chat.Assistant })
	if begun >= 0 {
		messages = messages[:begun]
	}
	text := strings.TrimSpace(textOf(slices.DeleteFunc(messages, func(m chat.Message) bool { return m.Role != chat.User })))
	if begun >= 0 {
		return []string{c.openingMark(text)}
	}
	for end := strings.LastIndexByte(text, '\n'); end >= 0 && len(text) <= longest && len(openings) < mostLines; end = strings.LastIndexByte(text, '\n') {
		text = strings.TrimSpace(text[:end])
		openings = append(openings, c.openingMark(text))
	}
	return openings
}

// Secret is the same for requests with the same Identity, and cannot be worked out from anything that is stored of them.
func (c *Conversation) Secret() [sha256.Size]byte {
	hash := sha256.New()
	hash.Write([]byte(c.request.PreviousResponse + c.request.Conversation))
	for _, item := range c.system {
		hash.Write(item.Raw)
	}
	for _, item := range c.items {
		if !c.request.CacheMarks {
			hash.Write(item.Raw)
			continue
		}
		for _, m := range c.request.Messages(item) {
			hash.Write([]byte(m.Text))
		}
	}
	return [sha256.Size]byte(hash.Sum(nil))
}

// What a reviewer is shown of a conversation. The trace has the rest.
const evidenceItems, evidenceBytes = 12, 4 << 10

// Evidence gives the conversation as a reviewer is to see it: how it began, its latest messages and the answer.
func (c *Conversation) Evidence(answer chat.Message) []byte {
	var evidence struct {
		Conversation []chat.Message `json:"conversation"`
		LeftOut      int            `json:"left_out,omitempty"`
	}
	first := max(0, len(c.items)-evidenceItems)
	for i := range min(first, evidenceItems) {
		if opening := c.item(i); len(opening) > 0 && opening[0].Role == chat.User {
			evidence.Conversation = append(evidence.Conversation, opening[0])
			break
		}
	}
	evidence.LeftOut = first - len(evidence.Conversation)
	latest := c.messages(first, len(c.items))
	skipped := max(0, len(latest)-4*evidenceItems)
	evidence.LeftOut += skipped
	evidence.Conversation = slices.Concat(evidence.Conversation, latest[skipped:], []chat.Message{answer})
	for i, m := range evidence.Conversation {
		m = plain(m)
		m.Text, m.Served, m.Calls = clipped(m.Text), nil, m.Calls[:min(len(m.Calls), 4*evidenceItems)]
		for n := range m.Calls {
			m.Calls[n].Args = clipped(m.Calls[n].Args)
		}
		evidence.Conversation[i] = m
	}
	return stored.MustPayload(evidence)
}

func clipped(text string) string {
	if len(text) <= evidenceBytes {
		return text
	}
	return strings.ToValidUTF8(text[:evidenceBytes/2]+" […] "+text[len(text)-evidenceBytes/2:], "")
}

// Shrunk gives a conversation that is good only for Give, with a request that has no body. Thousands may wait for
// minutes, so it has copies of just the items that Give reads: the first, the last turn with the one before it, and the last two.
func (c *Conversation) Shrunk() (*Conversation, *protocol.Request) {
	r := c.request
	request := &protocol.Request{
		Protocol: r.Protocol, Model: r.Model, Stream: r.Stream, Demand: r.Demand, PreviousResponse: r.PreviousResponse, Conversation: r.Conversation,
	}
	turn := c.turnBefore(len(c.items))
	shrunk := &Conversation{request: request, tied: turn >= 0, reading: reading{agentRole: new(c.role())}}
	for i, item := range c.items {
		if i == 0 || i == turn-1 || i == turn || i >= len(c.items)-2 || turn < 0 && i < evidenceItems {
			item.Raw = bytes.Clone(item.Raw)
			shrunk.items, shrunk.digests = append(shrunk.items, item), append(shrunk.digests, c.digests[i])
		}
	}
	shrunk.digests = append(shrunk.digests, c.digests[len(c.items)])
	return shrunk, request
}
