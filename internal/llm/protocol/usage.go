package protocol

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/money"
)

// meter is what an answer has reported of its cost, and what it has shown.
type meter struct {
	usage, drawn    money.Tokens
	counts          anthropicCounts
	service, region string
	// opening is set while the usage is only that which a stream began with.
	opening bool
	// begun is set once the model has started on any output. shown and letters measure the text of that.
	begun   bool
	shown   int
	letters int64
	// searches counts the provider's searches that the answer holds. billed is its own count of those on the web, if it gives one.
	searches money.Tokens
	billed   *int64
}

// show counts output as it arrives. Letters stand for tokens better than bytes do, except in the
// scripts of East Asia, where one takes about as many tokens as three others.
func (m *meter) show(text string) {
	const firstWide = 0x2e80
	m.begun, m.shown = m.begun || text != "", m.shown+len(text)
	for _, c := range text {
		if m.letters++; c >= firstWide {
			m.letters += 2
		}
	}
}

// Refused reports whether an error came in place of any output, as a status would have. A timeout is not that: the model may have run.
func (a *Answer) Refused() bool {
	return a.Failure != nil && !a.begun && !strings.Contains(a.Failure.Type+a.Failure.Code, "timeout") && a.Failure.Code != "504"
}

// bill gives a reply its Usage, or else what was Seen: the counts of a cut stream are only a lower bound.
func (a *Answer) bill(reply *chat.Reply) {
	usage := a.usage
	if !plausible(usage) {
		usage = money.Tokens{}
	}
	usage.FileSearches, usage.WebSearches = a.searches.FileSearches, *cmp.Or(a.billed, &a.searches.WebSearches)
	if reply.Service, reply.Region = a.service, a.region; plausible(a.drawn) {
		reply.Drawn = a.drawn
	}
	if usage.Input > 0 && (a.Finished && !a.opening || a.Refused()) {
		reply.Usage = &usage
		return
	}
	size := len(reply.Message.Text)
	for _, call := range reply.Message.Calls {
		size += len(call.Name) + len(call.Args)
	}
	usage.Output = max(usage.Output, money.EstimateTokens(max(size, a.shown)))
	reply.Seen = money.Seen{Tokens: usage, Whole: a.Finished && a.Failure == nil}
}

// plausible is false for counts that are missing or absurd. No call has no input.
func plausible(t money.Tokens) bool {
	for _, n := range [...]int64{t.Input, t.Output, t.CacheRead, t.CacheWrite, t.CacheWrite1h, t.CacheWrite12h, t.AudioInput, t.AudioOutput, t.ImageInput, t.ImageOutput} {
		if n < 0 || n > maxCount {
			return false
		}
	}
	return t.Input > 0 && t.CacheRead+t.Written() <= t.Input
}

// noteService takes the tier that an answer names. A stream may begin by repeating the request's "auto".
func (m *meter) noteService(name gjson.Result) {
	if name.Str != "" && name.Str != "auto" {
		m.service = name.Str
	}
}

func (m *meter) noteBilledSearches(count gjson.Result) {
	if count.Type == gjson.Number {
		m.billed = new(min(max(count.Int(), 0), maxCount))
	}
}

// readOpenAIUsage takes the usage of Chat, Responses or embeddings.
func (a *Answer) readOpenAIUsage(usage gjson.Result) {
	a.usage = openAITokens(usage, a.Format == Embeddings)
	a.noteBilledSearches(usage.Get("server_tool_use.web_search_requests"))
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

// readToolUsage takes what the provider's own tools used in a Response.
func (a *Answer) readToolUsage(tools gjson.Result) {
	a.noteBilledSearches(tools.Get("web_search.num_requests"))
	a.drawn = openAITokens(tools.Get("image_gen"), false)
	if !tools.Get("image_gen.output_tokens_details").IsObject() {
		a.drawn.ImageOutput = a.drawn.Output
	}
}

// countSearch takes an item of a Response. Opening a page that was found is not a search.
func (a *Answer) countSearch(item gjson.Result) {
	switch item.Get("type").Str {
	case "web_search_call":
		if action := item.Get("action.type").Str; action == "" || action == "search" {
			a.searches.WebSearches++
		}
	case "file_search_call":
		a.searches.FileSearches++
	}
}

// anthropicCounts are as Anthropic reports them: the input leaves the cache counts out.
type anthropicCounts struct {
	input, output, read, written, written1h int64
	// compaction is billed, but is not in the counts above.
	compaction money.Tokens
}

func (a *Answer) readAnthropicUsage(usage gjson.Result) {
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
