package protocol

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/money"
)

// anthropicCounts are as Anthropic reports them: the input leaves the cache counts out.
type anthropicCounts struct {
	input, output, read, written, written1h int64
	// compaction is billed, but is not in the counts above.
	compaction money.Tokens
}

func (a *messagesReader) readUsage(usage gjson.Result) {
	a.counts.overwrite(usage)
	for key, value := range usage.All() {
		switch key.Str {
		case "speed":
			a.noteService(value)
		case "inference_geo":
			a.region = cmp.Or(value.Str, a.region)
		case "server_tool_use":
			// A stream opens with a count of none, which says nothing about the searches that follow.
			if count := value.Get("web_search_requests"); !a.opening || count.Int() > 0 {
				a.noteBilledSearches(count)
			}
		case "iterations":
			if value.IsArray() {
				a.counts.compaction = compactionOf(value)
			}
		}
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
