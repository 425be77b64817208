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
