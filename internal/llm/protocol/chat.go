package protocol

import (
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

// The two names of the output cap in Chat. Messages also uses MaxTokens.
const (
	MaxTokens           = "max_tokens"
	MaxCompletionTokens = "max_completion_tokens"
)

// Chat is OpenAI's Chat Completions, which most servers offer.
var Chat Hosted = &chatProtocol{openAIBase{base{Traits{
	API: openAI, path: "/chat/completions", history: "messages", CapNames: []string{MaxCompletionTokens, MaxTokens},
	UsageIsOptional: true, endsWithDone: true,
}}}}

type chatProtocol struct{ openAIBase }

func (*chatProtocol) newReader(a *Answer) reader { return &chatReader{Answer: a} }
func (*chatProtocol) teller() teller             { return chatTeller{} }

// edits also asks a stream for its usage, and keeps the caller's other stream options.
func (*chatProtocol) edits(r *Request, o Options) []edit {
	edits := r.capEdits(o.Cap)
	if !r.Stream || r.IncludeUsage || o.NoUsage {
		return edits
	}
	options := `{"include_usage":true`
	if given := r.get("stream_options"); given.IsObject() {
		for key, value := range given.All() {
			if key.Str != "include_usage" {
				options += "," + key.Raw + ":" + value.Raw
			}
		}
	}
	return append(edits, r.set("stream_options", options+"}"))
}

func (*chatProtocol) messages(item []byte) []chat.Message {
	m := chat.Message{Role: chat.User}
	var content, refusal gjson.Result
	var t turn
	for key, value := range gjson.ParseBytes(item).All() {
		switch key.Str {
		case "role":
			m.Role = roleOf(value.Str)
		case "name":
			m.Name = value.Str
		case "content":
			content = value
		case "refusal":
			refusal = value
		case "tool_call_id":
			m.CallID = value.Str
		case "tool_calls":
			for _, call := range elements(value) {
				t.call(readChatCall(call).ToolCall)
			}
		case "function_call":
			if value.IsObject() {
				t.call(readFunction(value))
			}
		}
	}
	if m.Role != chat.Assistant {
		m.Text = textOf(content)
		return []chat.Message{m}
	}
	t.say(spokenText(content))
	t.say(spokenText(refusal))
	messages := t.messages()
	messages[0].Name = m.Name
	return messages
}
