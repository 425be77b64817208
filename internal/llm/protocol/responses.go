package protocol

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

const maxOutputTokens = "max_output_tokens"

// Responses is OpenAI's newer protocol.
var Responses Protocol = &responsesProtocol{openAIBase{base{Traits{
	API: openAI, path: "/responses", history: "input", system: "instructions", CapNames: []string{maxOutputTokens},
	SplitsTurns: true, KeepsAnswers: true,
}}}}

type responsesProtocol struct{ openAIBase }

func (*responsesProtocol) newReader(a *Answer) reader { return &responsesReader{Answer: a} }

// finishRequest takes an input that is bare text as the user's message.
func (*responsesProtocol) finishRequest(r *Request) error {
	if input := r.raw("input"); len(input) > 0 && input[0] == '"' {
		r.History = append(r.History, Item{Raw: input, role: chat.User})
	}
	return nil
}

// messages gives nothing for an item of reasoning.
func (*responsesProtocol) messages(item gjson.Result) []chat.Message {
	switch kind := item.Get("type").Str; {
	case kind == "message" || kind == "" && item.Get("role").Exists():
		return []chat.Message{{Role: roleOf(item.Get("role").Str), Text: textOf(item.Get("content"))}}
	case strings.HasSuffix(kind, "_call_output"):
		return []chat.Message{{Role: chat.Tool, CallID: item.Get("call_id").Str, Text: textOf(item.Get("output"))}}
	}
	if call, ok := readCallItem(item); ok {
		return []chat.Message{{Role: chat.Assistant, Calls: []chat.ToolCall{call}}}
	}
	return nil
}
