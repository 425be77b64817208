package traffic

import (
	"slices"
	"strings"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/kernel"
)

// This file helps the loop rules to tell whose a message in the user's role is, where that takes more than one thread's memory.

// otherAgent is the speaker of a user's message that passes on another thread's answer.
const otherAgent = "another agent"

// markRelayed names the speaker of such messages, since agents that talk to each other are no people.
func markRelayed(news []chat.Message, answers []answered, own *kernel.Thread) {
	var passages []kernel.Passage
	var said []string
	for _, x := range answers {
		if x.thread != own && x.Action == "" && x.Marks.Said != "" {
			said = append(said, x.Marks.Said)
			passages = append(passages, slices.DeleteFunc(slices.Clone(x.Marks.Passages), func(p kernel.Passage) bool {
				return p.Copied || p.Size < longPassage && x.run.Parent() == nil && !x.thread.Converses
			})...)
		}
	}
	for i, m := range news {
		if m.Role != chat.User || m.Name != "" || len(said) == 0 || strings.TrimSpace(m.Text) == "" {
			continue
		}
		if l := lettersOf(m.Text); slices.Contains(said, saidOf(l)) || len(l.find(passages)) > 0 {
			news[i].Name = otherAgent
		}
	}
}

// Relays gives the Said of the last message, if that is the user's and could be another agent's answer.
func (c *Conversation) Relays() string {
	last := c.last(1)
	if len(last) != 1 || last[0].Role != chat.User || last[0].Name != "" || len(last[0].Text) < shortestPassage || len(last[0].Text) > longestSearched {
		return ""
	}
	return c.shown(chat.Message{Text: last[0].Text}, len(c.items)).Said
}

// bareQuestion gives the user's message before a sequel's turn, if the history has been rewritten and that may have lost its context.
func (c *Conversation) bareQuestion(s *sequel) string {
	if s.ByPerson || s.first == 0 || s.first >= len(c.items) || s.History == short(c.digests[s.first]) {
		return ""
	}
	if asked := c.item(s.first - 1); len(asked) == 1 && asked[0].Role == chat.User && len(asked[0].Text) < len(c.text(len(c.items)-1)) {
		return asked[0].Text
	}
	return ""
}
