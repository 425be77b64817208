package traffic

import (
	"bytes"
	"strings"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

// What CrewAI writes into a conversation. Other ReAct agents use the first four too.
const (
	action      = "Action:"
	actionInput = "Action Input:"
	observation = "Observation:"
	finalAnswer = "Final Answer:"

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

func isNudge(m chat.Message) bool { return m.Role == chat.User && strings.HasPrefix(m.Text, nudge) }

// withoutRemarks cuts what CrewAI appends to some results, which would make an old result look new.
func withoutRemarks(result string) string {
	for _, remark := range [...]string{"\n\n\nYou ONLY have access to the following tools", "\n\nYou have called '"} {
		result, _, _ = strings.Cut(result, remark)
	}
	return result
}

// readActions turns a call that is written as text, and the result that the program has added to it, into messages.
func readActions(m chat.Message) []chat.Message {
	if result, ok := strings.CutPrefix(m.Text, observation); ok && m.Role == chat.User {
		return []chat.Message{{Role: chat.Tool, Text: strings.TrimSpace(result)}}
	}
	turn, result, observed := strings.Cut(m.Text, "\n"+observation)
	head, args, calls := strings.Cut(turn, actionInput)
	at := strings.LastIndex(head, action)
	if m.Role != chat.Assistant || len(m.Calls) > 0 || !calls || at < 0 || strings.Contains(turn, finalAnswer) {
		return []chat.Message{m}
	}
	const decoration = " \t\r\n*`"
	m.Text = strings.Trim(head[:at], decoration)
	m.Calls = []chat.ToolCall{{Name: strings.Trim(head[at+len(action):], decoration), Args: strings.Trim(args, decoration)}}
	if !observed {
		return []chat.Message{m}
	}
	return []chat.Message{m, {Role: chat.Tool, Text: strings.TrimPrefix(result, " ")}}
}
