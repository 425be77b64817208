package protocol

import (
	"cmp"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/money"
)

// openAI is the API of Chat, Responses and Embeddings, which also share the shapes of usage and errors in this file.
var openAI = &API{
	Name:    "openai",
	headers: map[string]string{"Openai-Beta": ""},
	SDK: SDK{
		Label: "OpenAI SDK", Path: "/v1", Model: "gpt-5-mini",
		Variables: "# Or the Agents SDK would send this key to OpenAI with its traces:\nexport OPENAI_AGENTS_DISABLE_TRACING=1\n",
		Example: `from openai import OpenAI

reply = OpenAI().chat.completions.create(
    model=%q, messages=[{"role": "user", "content": "Hello!"}]
)
print(reply.choices[0].message.content)
`,
	},
}

// openAIBase is what the three protocols have in common.
type openAIBase struct{ base }

func (*openAIBase) ErrorBody(status int, code, message string) []byte {
	return marshal(object{"error": openAIError(status, code, message)})
}

func (p *openAIBase) errorEvent(_ Position, status int, code, message string) []byte {
	return fmt.Appendf(nil, "data: %s\n\n", p.ErrorBody(status, code, message))
}

func openAIError(status int, code, message string) ordered {
	return ordered{{"type", errorType(status)}, {"message", defuse(message)}, {"param", nil}, {"code", code}}
}

func (m *meter) readOpenAIUsage(usage gjson.Result, onlyInput bool) {
	m.usage = openAITokens(usage, onlyInput)
	m.noteBilledSearches(usage.Get("server_tool_use.web_search_requests"))
}

// openAITokens reads counts whose input includes those of the cache.
func openAITokens(usage gjson.Result, onlyInput bool) (t money.Tokens) {
	var total, written int64
	for key, value := range usage.All() {
		switch key.Str {
		case "prompt_tokens", "input_tokens":
			t.Input = value.Int()
		case "completion_tokens", "output_tokens":
			t.Output = value.Int()
		case "total_tokens":
			total = value.Int()
		case "cached_tokens", "prompt_cache_hit_tokens":
			t.CacheRead = max(t.CacheRead, value.Int())
		case "prompt_tokens_details", "input_tokens_details":
			for key, count := range value.All() {
				switch key.Str {
				case "cached_tokens":
					t.CacheRead = cmp.Or(count.Int(), t.CacheRead)
				case "cache_write_tokens":
					written = count.Int()
				case "cache_write_tokens_details":
					t.CacheWrite12h = count.Get("ttl_12h_tokens").Int()
				case "audio_tokens":
					t.AudioInput = count.Int()
				case "image_tokens":
					t.ImageInput = count.Int()
				}
			}
		case "completion_tokens_details", "output_tokens_details":
			t.AudioOutput, t.ImageOutput = value.Get("audio_tokens").Int(), value.Get("image_tokens").Int()
		}
	}
	if onlyInput {
		t.Input = cmp.Or(t.Input, total)
	}
	// A server that leaves reasoning out of its output count still has it in the total.
	t.Output = max(t.Output, total-t.Input)
	t.CacheRead = min(t.CacheRead, t.Input)
	t.CacheWrite12h = min(t.CacheWrite12h, t.Input-t.CacheRead)
	t.CacheWrite = min(max(written, t.CacheWrite12h), t.Input-t.CacheRead) - t.CacheWrite12h
	return t
}
