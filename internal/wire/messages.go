package wire

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/chat"
	"github.com/dizgin/dizgin/internal/money"
)

func (a *Answer) readMessagesEvent(event gjson.Result) (last bool) {
	var kind string
	var index int64
	var payload, usage gjson.Result
	for key, value := range event.All() {
		switch key.Str {
		case "type":
			kind = value.Str
		case "index":
			index = value.Int()
		case "message", "content_block", "delta":
			payload = value
		case "usage":
			usage = value
		case "error":
			a.Failure = failureOf(value)
		}
	}
	switch kind {
	case "message_start":
		a.readMessage(payload)
	case "content_block_start":
		a.readBlock(index, payload)
	case "content_block_delta":
		a.readBlockDelta(index, payload)
	case "message_delta":
		a.readStopReason(payload.Get("stop_reason").Str)
		a.readAnthropicUsage(usage)
		a.counts.final = a.counts.final || usage.IsObject()
	case "message_stop":
		a.Finished = true
		if !a.counts.final {
			a.usage = money.Tokens{} // message_start counts only the first output token
		}
		return true
	}
	return false
}

func (a *Answer) readMessage(message gjson.Result) {
	for key, value := range message.All() {
		switch key.Str {
		case "id":
			a.ID = value.Str
		case "content":
			a.answered = value.IsArray()
			var index int64
			for block := range elements(value) {
				a.readBlock(index, block)
				index++
			}
		case "stop_reason":
			a.readStopReason(value.Str)
		case "usage":
			a.readAnthropicUsage(value)
		case "error":
			a.Failure = failureOf(value)
		}
	}
}

func (a *Answer) readStopReason(reason string) {
	a.truncated = a.truncated || reason == MaxTokens || reason == "model_context_window_exceeded"
	a.Declined = a.Declined || reason == "refusal"
}

func (a *Answer) readBlock(index int64, block gjson.Result) {
	switch block.Get("type").Str {
	case "text":
		a.grow(&a.text, block.Get("text").Str)
	case "tool_use":
		a.add(&part{index: index, isCall: true, call: readToolUse(block)})
	case "thinking", "redacted_thinking":
		if gjson.Valid(block.Raw) { // it is kept as JSON, and the scanner did not look inside its strings
			a.add(&part{index: index, raw: block.Raw})
		}
	}
}

func readToolUse(block gjson.Result) chat.ToolCall {
	return chat.ToolCall{ID: block.Get("id").Str, Name: block.Get("name").Str, Args: block.Get("input").Raw}
}

func (a *Answer) readBlockDelta(index int64, delta gjson.Result) {
	for key, value := range delta.All() {
		switch key.Str {
		case "text":
			a.grow(&a.text, value.Str)
		case "partial_json", "thinking":
			if p := a.find(0, index); p != nil {
				a.grow(&p.deltas, value.Str)
			}
		case "signature":
			if p := a.find(0, index); p != nil {
				a.grow(&p.signature, value.Str)
			}
		}
	}
}

// anthropicCounts are as Anthropic reports them: the input leaves the cache counts out.
type anthropicCounts struct {
	input, output, read, written, written1h int64
	// compaction is billed, but is not in the counts above.
	compaction money.Tokens
	// final is set once a stream has given its closing counts.
	final bool
}

func (a *Answer) readAnthropicUsage(usage gjson.Result) {
	a.counts.overwrite(usage)
	if iterations := usage.Get("iterations"); iterations.IsArray() {
		a.counts.compaction = money.Tokens{}
		for iteration := range iterations.Values() {
			if iteration.Get("type").Str == "compaction" {
				one := anthropicCounts{compaction: a.counts.compaction}
				one.overwrite(iteration)
				a.counts.compaction = one.tokens()
			}
		}
	}
	a.usage = a.counts.tokens()
}

// overwrite takes the counts that are given: those of a stream are cumulative.
func (c *anthropicCounts) overwrite(usage gjson.Result) {
	for key, value := range usage.All() {
		switch key.Str {
		case "input_tokens":
			c.input = cmp.Or(value.Int(), c.input)
		case "output_tokens":
			c.output = cmp.Or(value.Int(), c.output)
		case "cache_read_input_tokens":
			c.read = cmp.Or(value.Int(), c.read)
		case "cache_creation_input_tokens":
			c.written = cmp.Or(value.Int(), c.written)
		case "cache_creation":
			c.written1h = cmp.Or(value.Get("ephemeral_1h_input_tokens").Int(), c.written1h)
		}
	}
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
