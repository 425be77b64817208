package review

import (
	"cmp"
	"encoding/json"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

// Conversation is the evidence of a call that the gateway holds, ready to be read. Its texts come from people, models and tools.
type Conversation struct {
	Turns []Turn
	// LeftOut counts the messages between the first turn and the second.
	LeftOut int
}

// Turn is one message.
type Turn struct {
	Role chat.Role
	// Speaker says whose it is, such as "User" or "Result of lookup".
	Speaker, Text string
	Calls         []chat.ToolCall
}

// Conversation is nil if the item's evidence is anything else.
func (i *Item) Conversation() *Conversation {
	var evidence struct {
		Conversation []chat.Message `json:"conversation"`
		LeftOut      int            `json:"left_out"`
	}
	// A workflow's items have a step, and their evidence may be any output.
	if i.Tool == "" || i.Step != "" || json.Unmarshal(i.Evidence, &evidence) != nil || len(evidence.Conversation) == 0 {
		return nil
	}
	c, toolOf := &Conversation{LeftOut: evidence.LeftOut}, map[string]string{}
	for _, m := range evidence.Conversation {
		turn := Turn{Role: m.Role, Speaker: speaker(m, toolOf[m.CallID]), Text: m.Text}
		for _, served := range m.Served {
			turn.Calls = append(turn.Calls, served.ToolCall)
		}
		turn.Calls = append(turn.Calls, m.Calls...)
		for _, call := range m.Calls {
			toolOf[call.ID] = call.Name
		}
		c.Turns = append(c.Turns, turn)
	}
	return c
}

func speaker(m chat.Message, tool string) string {
	switch tool = cmp.Or(tool, m.Name, "a tool"); {
	case m.Summary:
		return "Summary of earlier messages"
	case m.Role == chat.Tool && m.IsError:
		return "Error from " + tool
	case m.Role == chat.Tool:
		return "Result of " + tool
	case m.Role == chat.Assistant:
		return "Agent"
	case m.Role == chat.User:
		return "User"
	}
	return "Instructions"
}
