package traffic

import (
	"bytes"
	"strings"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

// What CrewAI writes into a conversation.
const (
	roleOpening = "You are "
	goalLine    = "Your personal goal is: "
	// nudge follows a tool's result in the user's role.
	nudge = "Analyze the tool result. If requirements are met"
)

// Agent is the speaker's role, where the prompt is CrewAI's.
func (c *Conversation) Agent() string {
	history := c.request.History
	if len(history) == 0 || !bytes.Contains(history[0].Raw, []byte(goalLine)) {
		return ""
	}
	for _, m := range c.request.Messages(history[0]) {
		if rest, ok := strings.CutPrefix(strings.TrimSpace(m.Text), roleOpening); ok {
			role, _, _ := strings.Cut(rest, ". ")
			return Name(strings.TrimSpace(role))
		}
	}
	return ""
}

// Each of CrewAI's remarks is new once, which would put a stop off by several calls. So they are known by their words.

// speakerOf gives a message's Name, or CrewAI's for its nudge.
func speakerOf(m chat.Message) string {
	if m.Role == chat.User && strings.HasPrefix(m.Text, nudge) {
		return "crewai"
	}
	return Name(m.Name)
}

// withoutRemarks cuts what CrewAI appends to some results.
func withoutRemarks(result string) string {
	for _, remark := range [...]string{"\n\n\nYou ONLY have access to the following tools", "\n\nYou have called '"} {
		result, _, _ = strings.Cut(result, remark)
	}
	return result
}
