package protocol

import (
	"bytes"
	"cmp"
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
func (*messagesProtocol) teller() teller             { return messagesTeller{} }

func (*messagesProtocol) edits(r *Request, o Options) []edit {
	if r.mends {
		return append(r.capEdits(o.Cap), mendNotes(r)...)
	}
	return r.capEdits(o.Cap)
}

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

// messages gives a message for each tool result of a user's turn, and then one for its text.
func (*messagesProtocol) messages(item []byte) []chat.Message {
	entry := gjson.ParseBytes(item)
	role, content := roleOf(entry.Get("role").Str), entry.Get("content")
	if !content.IsArray() {
		return []chat.Message{{Role: role, Text: content.Str}}
	}
	if role == chat.Assistant {
		var t turn
		for block := range content.Values() {
			t.addBlock(block, "")
		}
		return t.messages()
	}
	var messages []chat.Message
	var texts []string
	for block := range content.Values() {
		if block.Get("type").Str == "tool_result" {
			messages = append(messages, chat.Message{
				Role: chat.Tool, CallID: block.Get("tool_use_id").Str, Text: textOf(block.Get("content")), IsError: block.Get("is_error").Bool(),
			})
		} else {
			texts = append(texts, partText(block))
		}
	}
	if texts == nil {
		return messages
	}
	return append(messages, chat.Message{Role: role, Text: strings.Join(texts, "\n")})
}

// addBlock reads one block that a model wrote. In a stream the block is as it opened, and streamed is what its deltas gave.
func (t *turn) addBlock(block gjson.Result, streamed string) {
	switch kind := block.Get("type").Str; {
	case kind == "text":
		t.say(block.Get("text").Str + streamed)
	case kind == "tool_use":
		t.call(readToolUse(block, streamed))
	case strings.HasSuffix(kind, "_tool_use"):
		call := readToolUse(block, streamed)
		call.Name = qualified(block.Get("server_name").Str, call.Name)
		t.serve(call, "")
	case strings.HasSuffix(kind, "_tool_result"):
		t.served(block.Get("tool_use_id").Str, strings.TrimSuffix(kind, "_tool_result"), servedResult(block.Get("content")))
	case kind == "compaction":
		t.compact(block.Get("content").Str, block.Get("encrypted_content").Str)
	}
}

func readToolUse(block gjson.Result, streamed string) chat.ToolCall {
	return chat.ToolCall{ID: block.Get("id").Str, Name: block.Get("name").Str, Args: respelled(cmp.Or(streamed, block.Get("input").Str, block.Get("input").Raw))}
}
