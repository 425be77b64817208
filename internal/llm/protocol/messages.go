package protocol

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

var anthropic = &API{
	Name: "anthropic", Version: "/v1", SchemaWithTools: true, keyHeader: "X-Api-Key",
	headers: map[string]string{"Anthropic-Version": "2023-06-01", "Anthropic-Beta": ""},
	SDK: SDK{
		Label: "Anthropic SDK", Model: "claude-haiku-4-5",
		Example: `from anthropic import Anthropic

reply = Anthropic().messages.create(
    model=%q, max_tokens=256, messages=[{"role": "user", "content": "Hello!"}]
)
print(reply.content[0].text)
`,
	},
}

// Messages is Anthropic's protocol.
var Messages Hosted = &messagesProtocol{base{Traits{
	API: anthropic, path: "/messages", freePath: "/messages/count_tokens", history: "messages", system: "system", CapNames: []string{MaxTokens},
}}}

type messagesProtocol struct{ base }

func (*messagesProtocol) newReader(a *Answer) reader { return &messagesReader{Answer: a} }

func (*messagesProtocol) ErrorBody(status int, _, message string) []byte {
	return marshal(ordered{{"type", "error"}, {"error", ordered{{"type", errorType(status)}, {"message", defuse(message)}}}})
}

func (*messagesProtocol) finishRequest(r *Request) error {
	// Each round of searches reads the input again. Searches may come several to a round, so only this many rounds are held.
	const mostRounds = 10
	r.Demand.Rereads = min(r.Demand.Searches, mostRounds)
	r.CacheMarks = slices.ContainsFunc(r.History, func(item Item) bool { return bytes.Contains(item.Raw, []byte(`"cache_control"`)) })
	return nil
}

// messages gives a message for each tool result of a turn, and then one for its text and calls.
func (*messagesProtocol) messages(entry gjson.Result) []chat.Message {
	turn, content := chat.Message{Role: roleOf(entry.Get("role").Str)}, entry.Get("content")
	if !content.IsArray() {
		turn.Text = content.Str
		return []chat.Message{turn}
	}
	var messages []chat.Message
	var texts []string
	for block := range content.Values() {
		switch block.Get("type").Str {
		case "tool_use":
			turn.Calls = append(turn.Calls, readToolUse(block))
		case "tool_result":
			messages = append(messages, chat.Message{
				Role: chat.Tool, CallID: block.Get("tool_use_id").Str, Text: textOf(block.Get("content")), IsError: block.Get("is_error").Bool(),
			})
		case "thinking", "redacted_thinking":
		default:
			texts = append(texts, partText(block))
		}
	}
	if len(texts) == 0 && len(turn.Calls) == 0 {
		return messages
	}
	turn.Text = strings.Join(texts, "\n")
	return append(messages, turn)
}
