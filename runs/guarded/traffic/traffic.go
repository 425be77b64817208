// Package traffic reads a conversation out of the requests that pass the gateway: what is new in
// each, who is speaking, and which earlier answer it carries on from. It is pure. Every request
// resends its history, so that is only hashed, and messages are decoded from the end as far as needed.
package traffic

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/dizgin/dizgin/internal/format/stored"
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/llm/protocol"
	"github.com/dizgin/dizgin/runs/guard"
	"github.com/dizgin/dizgin/runs/kernel"
)

// maxNews is the most items of one history that enter a trace.
const maxNews = 512

// Conversation is the history of one request.
type Conversation struct {
	request *protocol.Request
	// The system prompt is kept apart, because a handoff changes it and keeps the rest.
	system, items []protocol.Item
	prompt        uint64
	// digests[i] covers items[:i].
	digests []uint64
	decoded map[int][]chat.Message
	// actsInText is set when the prompt asks for tool calls as "Action:" and "Action Input:" lines.
	actsInText bool
}

// Read hashes a request's history.
func Read(request *protocol.Request) *Conversation {
	c := &Conversation{request: request, items: request.History}
	for len(c.items) > 0 && c.items[0].IsSystem() {
		c.prompt = xxh3.HashSeed(c.items[0].Raw, c.prompt)
		c.items = c.items[1:]
	}
	c.system = request.History[:len(request.History)-len(c.items)]
	for _, item := range request.History[:min(len(request.History), len(c.system)+1)] {
		c.actsInText = c.actsInText || bytes.Contains(item.Raw, []byte(actionInput))
	}
	c.digests = make([]uint64, len(c.items)+1)
	c.digests[0] = xxh3.HashString(request.PreviousResponse + request.Conversation)
	for i, item := range c.items {
		if request.CacheMarks {
			c.digests[i+1] = digestOf(request.Messages(item), c.digests[i])
		} else {
			c.digests[i+1] = xxh3.HashSeed(item.Raw, c.digests[i])
		}
	}
	return c
}

func digestOf(messages []chat.Message, digest uint64) uint64 {
	for _, m := range messages {
		digest = xxh3.HashStringSeed(m.Text, xxh3.HashStringSeed(string(m.Role)+m.CallID, digest))
		for _, call := range m.Calls {
			digest = xxh3.HashStringSeed(call.Args, xxh3.HashStringSeed(call.ID+call.Name, digest))
		}
	}
	return digest
}

func short(digest uint64) string { return strconv.FormatUint(digest, 36) }

// Request describes the request to a run, and stores the messages that are new to it. A new run has no session.
func (c *Conversation) Request(session *kernel.Session, payloads kernel.Payloads) *kernel.ModelRequest {
	request := c.request
	q := &kernel.ModelRequest{ModelWant: kernel.ModelWant{Demand: request.Demand, MaxOutput: request.Cap, Streams: request.Stream}}
	q.LeastOutput = request.LeastOutput
	if request.Protocol.Traits().NoConversation {
		return q
	}
	q.Answers, q.History, q.Stateful = request.N, short(c.digests[len(c.items)]), c.stateful()
	var news []chat.Message
	if len(c.system) > 0 {
		if q.Prompt = short(c.prompt); session == nil || session.Prompt != q.Prompt {
			for _, item := range c.system[:min(len(c.system), maxNews)] {
				news = append(news, request.Messages(item)...)
			}
		}
	}
	first := c.firstNew(session)
	q.Extends = short(c.digests[first])
	for _, m := range append(news, c.messages(first, len(c.items))...) {
		sent := kernel.RequestMessage{Entry: kernel.Entry{Role: m.Role, AskID: Name(m.CallID), IsError: m.IsError, Note: isNudge(m)}, Name: Name(m.Name)}
		if m.Role == chat.Assistant {
			sent.Ref = payloads.Put(Encode(m))
		} else {
			sent.Ref = payloads.Put([]byte(m.Text))
		}
		q.Messages = append(q.Messages, sent)
	}
	c.decoded = nil // The call may stay open for minutes.
	return q
}

func (c *Conversation) stateful() bool {
	return c.request.PreviousResponse != "" || c.request.Conversation != ""
}

// firstNew is the place after the longest history that the run has been sent. If the program
// has trimmed or rewritten the history, so that there is none, it is the latest turn.
func (c *Conversation) firstNew(session *kernel.Session) int {
	earliest := max(0, len(c.items)-maxNews)
	if !session.Knows("") {
		return earliest
	}
	for end := len(c.items); end > earliest; end-- {
		if session.Knows(short(c.digests[end])) {
			return end
		}
	}
	start, _ := c.turnBefore(len(c.items))
	return max(start, earliest)
}

// turnBefore finds the items of the last assistant turn that ends at or before limit. With none, both are 0.
func (c *Conversation) turnBefore(limit int) (start, end int) {
	speaks := func(i int) bool { return len(c.item(i)) > 0 && c.item(i)[0].Role == chat.Assistant }
	for end = limit; end > 0 && !speaks(end-1); end-- {
		if limit-end == maxNews {
			return 0, 0
		}
	}
	return max(0, end-1), end
}

func (c *Conversation) item(i int) []chat.Message {
	messages, ok := c.decoded[i]
	if !ok {
		for _, m := range c.request.Messages(c.items[i]) {
			messages = append(messages, c.plain(m)...)
		}
		if c.decoded == nil {
			c.decoded = map[int][]chat.Message{}
		}
		c.decoded[i] = messages
	}
	return messages
}

// messages decodes items[start:end].
func (c *Conversation) messages(start, end int) (all []chat.Message) {
	for i := start; i < end; i++ {
		all = append(all, c.item(i)...)
	}
	return all
}

// Answer gives a model's answer the form that it has when it comes back in a history.
func (c *Conversation) Answer(m chat.Message) chat.Message {
	if c.actsInText && len(m.Calls) == 0 && strings.Contains(m.Text, finalAnswer) {
		return chat.Message{Role: chat.Assistant, Text: m.Text}
	}
	return c.plain(m)[0]
}

// plain takes a framework's and a provider's habits out of a message. One that holds a call and its result becomes two.
func (c *Conversation) plain(m chat.Message) []chat.Message {
	messages := []chat.Message{m}
	if c.actsInText {
		messages = readActions(m)
	}
	for i := range messages {
		m := &messages[i]
		if m.Thinking = nil; m.Role == chat.Tool {
			m.Text = withoutRemarks(m.Text)
		}
		for j, call := range m.Calls {
			args := cmp.Or(strings.TrimSpace(call.Args), "{}")
			if canonical, err := guard.Canonical([]byte(args)); err == nil {
				args = string(canonical)
			}
			m.Calls[j] = chat.ToolCall{ID: Name(call.ID), Name: Name(call.Name), Args: args}
		}
	}
	return messages
}

// Encode gives the payload of an assistant's message, which is the same whoever is named as its speaker.
func Encode(m chat.Message) []byte {
	return stored.MustPayload(chat.Message{Role: chat.Assistant, Text: m.Text, Calls: m.Calls})
}

// MaxName is the longest name of an agent, a tool, a workflow or a run, in bytes.
const MaxName = 200

// Name makes a name that a model or a program chose fit to store and to show.
func Name(name string) string {
	return strings.Map(func(c rune) rune {
		if c < ' ' || c == 0x7f {
			return -1
		}
		return c
	}, strings.ToValidUTF8(name[:min(len(name), MaxName)], ""))
}
