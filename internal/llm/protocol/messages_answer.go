package protocol

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/repeat"
	"github.com/dizgin/dizgin/internal/money"
)

type messagesReader struct {
	*Answer
	counts anthropicCounts
	// head is the message without its content, if the answer Keeps.
	head string
}

func (*messagesProtocol) errorEvent(at Position, status int, code, message string) []byte {
	var events []byte
	// Unless some block has ended, Claude Code asks again without streaming, and that answer cannot be cut.
	// It gets a block of Dizgin's own, since the open one may be a call, which must never seem whole.
	if strings.HasPrefix(at.UserAgent, "claude-cli") && status == http.StatusForbidden {
		send := func(kind string, rest ...member) {
			events = appendEvent(events, kind, append(ordered{{"type", kind}, {"index", at.index}}, rest...))
		}
		send("content_block_start", member{"content_block", ordered{{"type", "text"}, {"text", ""}}})
		send("content_block_delta", member{"delta", ordered{{"type", "text_delta"}, {"text", "[Dizgin cut this answer off.]"}}})
		send("content_block_stop")
	}
	return fmt.Appendf(events, "event: error\ndata: %s\n\n", Messages.ErrorBody(status, code, message))
}

func (a *messagesReader) readEvent(event gjson.Result) (effect Effect) {
	a.noteFailure(event)
	switch index := event.Get("index").Int(); event.Get("type").Str {
	case "message_start":
		a.opening = true // it counts only the first output token
		if a.readBody(event.Get("message")); a.Keeps {
			a.head = event.Get("message").Raw
		}
	case "content_block_start":
		a.readBlock(index, event.Get("content_block"))
	case "content_block_delta":
		a.readBlockDelta(index, event.Get("delta"))
	case "content_block_stop":
		if p := a.find(0, index); p != nil {
			p.done, effect.EndsCall = true, p.isCall
		}
	case "ping":
		effect.Ping = true
	case "message_delta":
		usage := event.Get("usage")
		a.readStopReason(event.Get("delta.stop_reason").Str)
		a.opening = a.opening && !usage.IsObject()
		if a.readUsage(usage); a.Keeps {
			a.keepEnding(event)
		}
	case "message_stop":
		a.Finished, effect.Last = true, true
	}
	return effect
}

func (a *messagesReader) readBody(message gjson.Result) {
	content := message.Get("content")
	a.ID, a.answered = cmp.Or(message.Get("id").Str, a.ID), content.IsArray()
	for index, block := range elements(content) {
		a.readBlock(index.Int(), block).done = true
	}
	a.readStopReason(message.Get("stop_reason").Str)
	a.readUsage(message.Get("usage"))
	a.noteFailure(message)
}

func (a *messagesReader) readStopReason(reason string) {
	a.Ending = cmp.Or(reason, a.Ending)
	a.truncated = a.truncated || reason == MaxTokens || reason == "model_context_window_exceeded"
	a.Declined = a.Declined || reason == "refusal"
}

func (a *messagesReader) readBlock(index int64, block gjson.Result) *part {
	p := &part{index: index, raw: block.Raw, form: block.Get("type").Str}
	switch p.form {
	case "text":
		if a.Keeps {
			p.said = len(block.Get("text").Str)
			a.say(0, block.Get("text").Str)
		}
	case "server_tool_use", "mcp_tool_use":
		a.named = append(a.named, qualified(block.Get("server_name").Str, block.Get("name").Str))
	case "web_search_tool_result":
		a.searches.WebSearches++
	case "tool_use":
		p.isCall, p.call.Name = true, block.Get("name").Str
	}
	if a.add(p); len(block.Raw) >= repeat.LeastBytes {
		a.watchWhole(0, spoken, block.Get("text").Str)
		a.watchWhole(0, reasoned, block.Get("thinking").Str)
		a.watchWhole(0, argued, block.Get("input").Raw)
	}
	return p
}

var deltaChannels = map[string]channel{"text": spoken, "partial_json": argued, "thinking": reasoned}

func (a *messagesReader) readBlockDelta(index int64, delta gjson.Result) {
	p := a.find(0, index)
	if p == nil {
		p = &part{index: index, raw: `{"type":"text"}`, form: "text"}
		a.add(p)
	}
	for key, value := range delta.All() {
		switch key.Str {
		case "text", "partial_json", "thinking":
			a.hear(0, deltaChannels[key.Str], value.Str)
			if a.grow(&p.deltas, value.Str); p.form == "text" {
				a.say(0, value.Str)
			}
		case "citation":
			if a.Keeps {
				a.keptSize, p.citations = a.keptSize+len(value.Raw), append(p.citations, verbatim(value))
			}
		case "signature":
			a.grow(&p.signature, value.Str)
		case "content", "encrypted_content":
			// A compaction's delta is the whole of it.
			a.restate(p, string(marshal(object{"type": "compaction", "content": delta.Get("content").Str, "encrypted_content": delta.Get("encrypted_content").Str})))
		}
	}
}

func (a *messagesReader) retell(t *turn) {
	for _, p := range a.parts {
		t.addBlock(gjson.Parse(p.raw), string(p.deltas))
	}
}

// thinking puts each block together again from its deltas, since the provider wants it back with its signature.
func (a *messagesReader) thinking() (blocks []json.RawMessage) {
	for _, p := range a.parts {
		switch {
		case !strings.HasSuffix(gjson.Get(p.raw, "type").Str, "thinking"):
		case len(p.deltas)+len(p.signature) == 0:
			blocks = append(blocks, json.RawMessage(p.raw))
		default:
			text, signature := gjson.Get(p.raw, "thinking").Str+string(p.deltas), cmp.Or(string(p.signature), gjson.Get(p.raw, "signature").Str)
			blocks = append(blocks, marshal(ordered{{"type", "thinking"}, {"thinking", text}, {"signature", signature}}))
		}
	}
	return blocks
}

// anthropicCounts are as Anthropic reports them: the input leaves the cache counts out.
type anthropicCounts struct {
	input, output, read, written, written1h int64
	// compaction is billed, but is not in the counts above.
	compaction money.Tokens
}

func (a *messagesReader) readUsage(usage gjson.Result) {
	a.counts.overwrite(usage)
	a.noteService(usage.Get("speed"))
	a.region = cmp.Or(usage.Get("inference_geo").Str, a.region)
	// A stream opens with a count of none, which says nothing about the searches that follow.
	if count := usage.Get("server_tool_use.web_search_requests"); !a.opening || count.Int() > 0 {
		a.noteBilledSearches(count)
	}
	if iterations := usage.Get("iterations"); iterations.IsArray() {
		a.counts.compaction = compactionOf(iterations)
	}
	a.usage = a.counts.tokens()
}

func compactionOf(iterations gjson.Result) (sum money.Tokens) {
	for iteration := range iterations.Values() {
		if iteration.Get("type").Str == "compaction" {
			one := anthropicCounts{compaction: sum}
			one.overwrite(iteration)
			sum = one.tokens()
		}
	}
	return sum
}

// overwrite takes the counts that are given: those of a stream are cumulative.
func (c *anthropicCounts) overwrite(usage gjson.Result) {
	c.input = cmp.Or(usage.Get("input_tokens").Int(), c.input)
	c.output = cmp.Or(usage.Get("output_tokens").Int(), c.output)
	c.read = cmp.Or(usage.Get("cache_read_input_tokens").Int(), c.read)
	c.written = cmp.Or(usage.Get("cache_creation_input_tokens").Int(), c.written)
	c.written1h = cmp.Or(usage.Get("cache_creation.ephemeral_1h_input_tokens").Int(), c.written1h)
}

func (c *anthropicCounts) tokens() money.Tokens {
	t, written := c.compaction, max(c.written, c.written1h)
	t.Input += c.input + c.read + written
	t.Output += c.output
	t.CacheRead += c.read
	t.CacheWrite += written - c.written1h
	t.CacheWrite1h += c.written1h
	return t
}
