package protocol

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/money"
)

func events(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

func readStream(t *testing.T, f Protocol, text string) (answer *Answer, effects []Effect) {
	t.Helper()
	answer = NewAnswer(f)
	for stream := NewStream(strings.NewReader(text)); ; {
		event, err := stream.Next()
		if errors.Is(err, io.EOF) {
			return answer, effects
		}
		require.NoError(t, err)
		effect, err := answer.ReadEvent(event)
		require.NoError(t, err)
		effect.Tools = append([]string(nil), effect.Tools...)
		effects = append(effects, effect)
	}
}

func readBody(t *testing.T, f Protocol, body string) *Answer {
	t.Helper()
	answer := NewAnswer(f)
	_, err := answer.ReadBody([]byte(body))
	require.NoError(t, err)
	return answer
}

const (
	chatUsage     = `{"prompt_tokens":10000,"completion_tokens":50,"total_tokens":10050,"prompt_tokens_details":{"cached_tokens":9000},"completion_tokens_details":{"reasoning_tokens":20}}`
	responsesBody = `{"id":"r1","error":null,"incomplete_details":null,"output":[{"type":"reasoning","summary":[]},{"type":"message","role":"assistant","content":[{"type":"output_text","text":"Looking é."}]},` +
		`{"type":"function_call","call_id":"c1","name":"search","arguments":"{\"q\":1}"}],"usage":{"input_tokens":10000,"input_tokens_details":{"cached_tokens":9000},"output_tokens":50,"total_tokens":10050}}`
)

// samples say the same in each format: some text, one call, and 10,000 input tokens of which 9,000 were cached.
var samples = map[string]struct {
	format Protocol
	body   string
	stream []string
	callAt int
}{
	"chat": {Chat,
		`{"id":"r1","choices":[{"index":0,"message":{"role":"assistant","content":"Looking é.","refusal":null,"tool_calls":[{"id":"c1","type":"function","function":{"name":"search","arguments":"{\"q\":1}"}}]},"finish_reason":"tool_calls"}],"usage":` + chatUsage + `}`,
		[]string{
			`{"id":"r1","choices":[{"index":0,"delta":{"role":"assistant","content":"Looking ","tool_calls":null}}],"usage":null}`,
			`{"id":"r1","choices":[{"index":0,"delta":{"content":"\u00e9."}}]}`,
			`{"id":"r1","choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"id":"c1","function":{"name":"search","arguments":"{\"q\""}}]}}]}`,
			`{"id":"r1","choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"arguments":":1}"}}]}}]}`,
			`{"id":"r1","choices":[{"index":0,"delta":{},"finish_reason":"tool_calls"}]}`,
			`{"id":"r1","choices":[],"usage":` + chatUsage + `}`,
			`[DONE]`,
		}, 2},
	"responses": {Responses, responsesBody, []string{
		`{"type":"response.created","sequence_number":0,"response":{"id":"r1","output":[],"usage":null}}`,
		`{"type":"response.output_text.delta","sequence_number":1,"output_index":1,"delta":"Looking é."}`,
		`{"type":"response.output_item.added","sequence_number":2,"output_index":2,"item":{"type":"function_call","call_id":"c1","name":"search","arguments":""}}`,
		`{"type":"response.function_call_arguments.delta","sequence_number":3,"output_index":2,"delta":"{\"q\":1}"}`,
		`{"type":"response.output_item.done","sequence_number":4,"output_index":2,"item":{"type":"function_call","call_id":"c1","name":"search","arguments":"{\"q\":1}"}}`,
		`{"type":"response.completed","sequence_number":5,"response":` + responsesBody + `}`,
	}, 2},
	"messages": {Messages,
		`{"id":"r1","type":"message","content":[{"type":"text","text":"Looking é."},{"type":"tool_use","id":"c1","name":"search","input":{"q":1}}],"stop_reason":"tool_use","usage":{"input_tokens":1000,"cache_read_input_tokens":9000,"output_tokens":50}}`,
		[]string{
			`{"type":"message_start","message":{"id":"r1","content":[],"usage":{"input_tokens":1000,"cache_read_input_tokens":9000,"output_tokens":1}}}`,
			`{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}`,
			`{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"Looking é."}}`,
			`{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"c1","name":"search","input":{}}}`,
			`{"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"{\"q\":1}"}}`,
			`{"type":"ping"}`,
			`{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"input_tokens":null,"output_tokens":50}}`,
			`{"type":"message_stop"}`,
		}, 3},
}

func TestCachedTokensAreBilledOnceInEveryFormat(t *testing.T) {
	rates := money.Rates{Input: 3 * money.Dollar, CacheRead: money.FromUSD(0.3)}
	for name, sample := range samples {
		t.Run(name, func(t *testing.T) {
			streamed, _ := readStream(t, sample.format, events(sample.stream...))
			for _, answer := range []*Answer{readBody(t, sample.format, sample.body), streamed} {
				usage := answer.Reply().Usage
				require.Equal(t, &money.Tokens{Input: 10_000, CacheRead: 9_000, Output: 50}, usage)
				require.Equal(t, money.Micros(1_000*3+9_000*0.3), rates.Cost(*usage))
			}
		})
	}
}

func TestBodiesAndStreamsGiveTheSameMessage(t *testing.T) {
	want := chat.Message{Role: chat.Assistant, Text: "Looking é.", Calls: []chat.ToolCall{{ID: "c1", Name: "search", Args: `{"q":1}`}}}
	for name, sample := range samples {
		t.Run(name, func(t *testing.T) {
			streamed, effects := readStream(t, sample.format, events(sample.stream...))
			for _, answer := range []*Answer{readBody(t, sample.format, sample.body), streamed} {
				require.Equal(t, want, answer.Reply().Message)
				require.Equal(t, "r1", answer.ID)
				require.True(t, answer.Finished)
				require.Nil(t, answer.Failure)
			}
			for i, effect := range effects {
				require.Equal(t, i == sample.callAt, len(effect.Tools) == 1 && effect.Tools[0] == "search", i)
				require.Equal(t, i == len(effects)-1, effect.Last, i)
				require.Equal(t, sample.format == Chat && i == 5, effect.UsageOnly, i)
			}
			tools, err := NewAnswer(sample.format).ReadBody([]byte(sample.body))
			require.NoError(t, err)
			require.Equal(t, []string{"search"}, tools)
		})
	}
}

func TestACutStreamIsUnfinishedAndHasNoUsage(t *testing.T) {
	for name, sample := range samples {
		answer, _ := readStream(t, sample.format, events(sample.stream[:4]...))
		require.False(t, answer.Finished, name)
		require.Nil(t, answer.Reply().Usage, name)
		require.Equal(t, "Looking é.", answer.Reply().Message.Text, name)
	}
	answer, _ := readStream(t, Messages, events(samples["messages"].stream[0], `{"type":"message_stop"}`))
	require.Nil(t, answer.Reply().Usage, "the opening counts are not the bill")
}

func TestUsage(t *testing.T) {
	chatWith := func(usage string) string { return `{"choices":[{"message":{"content":"x"}}],"usage":` + usage + `}` }
	for name, c := range map[string]struct {
		format Protocol
		body   string
		want   *money.Tokens
	}{
		"null":                        {Chat, chatWith(`null`), nil},
		"zeros":                       {Chat, chatWith(`{"prompt_tokens":0,"completion_tokens":0}`), nil},
		"negative":                    {Chat, chatWith(`{"prompt_tokens":9,"completion_tokens":-5}`), nil},
		"absurd":                      {Chat, chatWith(`{"prompt_tokens":9,"completion_tokens":1e15}`), nil},
		"reasoning only in the total": {Chat, chatWith(`{"prompt_tokens":9,"completion_tokens":5,"total_tokens":114}`), &money.Tokens{Input: 9, Output: 105}},
		"cache writes": {Chat, chatWith(`{"prompt_tokens":9,"completion_tokens":1,"prompt_tokens_details":{"cached_tokens":2,"cache_write_tokens":3}}`),
			&money.Tokens{Input: 9, Output: 1, CacheRead: 2, CacheWrite: 3}},
		"more cached than sent": {Messages, `{"content":[],"usage":{"input_tokens":-5,"cache_read_input_tokens":9}}`, nil},
		"embeddings":            {Embeddings, `{"data":[{"embedding":[0.1,-2e-3]}],"usage":{"prompt_tokens":8,"total_tokens":8}}`, &money.Tokens{Input: 8}},
		"both cache lifetimes, and compaction": {Messages,
			`{"content":[],"usage":{"input_tokens":5,"output_tokens":7,"cache_creation_input_tokens":100,"cache_creation":{"ephemeral_5m_input_tokens":60,"ephemeral_1h_input_tokens":40},` +
				`"iterations":[{"type":"compaction","input_tokens":1000,"output_tokens":200},{"type":"message","input_tokens":5,"output_tokens":7}]}}`,
			&money.Tokens{Input: 1105, Output: 207, CacheWrite: 60, CacheWrite1h: 40}},
	} {
		require.Equal(t, c.want, readBody(t, c.format, c.body).Reply().Usage, name)
	}
}

func TestTruncation(t *testing.T) {
	for f, body := range map[Protocol]string{
		Chat:      `{"choices":[{"message":{"content":"x"},"finish_reason":"length"}]}`,
		Responses: `{"output":[],"incomplete_details":{"reason":"max_output_tokens"}}`,
		Messages:  `{"content":[],"stop_reason":"max_tokens"}`,
	} {
		require.True(t, readBody(t, f, body).Reply().Truncated, body)
	}
}

func TestChatCallsAsCompatibleServersSendThem(t *testing.T) {
	delta := func(calls string) string { return `{"choices":[{"delta":{"tool_calls":[` + calls + `]}}]}` }
	answer, effects := readStream(t, Chat, events(
		delta(`{"id":"a","function":{"name":"one","arguments":{"k":1}}},{"id":"b","function":{"name":"re"}}`),
		delta(`{"function":{"name":"fund"}}`),
		delta(`{"id":"b","function":{"name":"refund","arguments":""}}`),
		`{"choices":[{"index":1,"delta":{"content":"other","tool_calls":[{"index":0,"id":"z","function":{"name":"pay"}}]}}]}`,
	))
	require.Equal(t, chat.Message{Role: chat.Assistant, Calls: []chat.ToolCall{
		{ID: "a", Name: "one", Args: `{"k":1}`}, {ID: "b", Name: "refund", Args: "{}"},
	}}, answer.Reply().Message)
	require.Equal(t, []Effect{{Tools: []string{"one", "re"}}, {Tools: []string{"refund"}}, {}, {Tools: []string{"pay"}}}, effects)
}

func TestThinkingBlocksAreRebuilt(t *testing.T) {
	answer, _ := readStream(t, Messages, events(
		`{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":"","signature":""}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"Let me \"see\""}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"c2ln"}}`,
		`{"type":"content_block_start","index":1,"content_block":{"type":"redacted_thinking","data":"opaque"}}`,
	))
	answer.Origin = "claude"
	blocks := answer.Reply().Message.Thinking
	require.Len(t, blocks, 2)
	require.JSONEq(t, `{"type":"thinking","thinking":"Let me \"see\"","signature":"c2ln"}`, string(blocks[0]))
	require.JSONEq(t, `{"type":"redacted_thinking","data":"opaque"}`, string(blocks[1]))
}

func TestNonsenseIsMalformed(t *testing.T) {
	for _, body := range []string{``, `<html>`, `{}`, `[]`, `{"choices":[]}`, `{"choices":[{"message":{"content":"x"}}]`, strings.Repeat(`{"a":`, 100_000)} {
		for _, f := range []Protocol{Chat, Responses, Messages, Embeddings} {
			_, err := NewAnswer(f).ReadBody([]byte(body))
			require.ErrorIs(t, err, ErrMalformed)
		}
	}
}

func TestErrorEventsEndAStream(t *testing.T) {
	for name, want := range map[string]string{
		"chat":     `data: {"error":{"type":"permission_error","message":"Stop \"now\".","param":null,"code":"kill_switch"}}`,
		"messages": "event: error\n" + `data: {"type":"error","error":{"type":"permission_error","message":"Stop \"now\"."}}`,
		"responses": "event: error\n" + `data: {"type":"error","code":"kill_switch","message":"Stop \"now\".","param":null,"sequence_number":2,` +
			`"error":{"type":"permission_error","message":"Stop \"now\".","param":null,"code":"kill_switch"}}`,
	} {
		sample := samples[name]
		begun := events(sample.stream[:2]...)
		answer, _ := readStream(t, sample.format, begun)
		kill := string(answer.ErrorEvent(http.StatusForbidden, "kill_switch", `Stop "now".`))
		require.Equal(t, want+"\n\n", kill)

		killed, effects := readStream(t, sample.format, begun+kill)
		require.Equal(t, `Stop "now".`, killed.Failure.Message)
		require.True(t, effects[2].Last)
		require.False(t, killed.Finished)
	}
}

func TestErrorsNeverReadAsContextOverflow(t *testing.T) {
	body := Chat.ErrorBody(http.StatusForbidden, "x", `run "Too many tokens", context_length_exceeded, ContextWindowExceededError, maximum context length exceeded`)
	require.Equal(t, `run "Too-many-tokens", context-length-exceeded, context-window-exceeded-error, maximum-context-length exceeded`,
		gjson.GetBytes(body, "error.message").Str)
}

func TestStreamKeepsEveryByteHoweverItArrives(t *testing.T) {
	long := strings.Repeat("x", 200_000)
	text := "\ufeffdata: a\n\n: keep-alive\n\nevent: e\r\ndata:b\r\ndata: c\r\n\r\ndata: " + long + "\n\ndata: [DONE]"
	for _, source := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text)), iotest.DataErrReader(strings.NewReader(text))} {
		stream := NewStream(source)
		whole, err := stream.Whole()
		require.NoError(t, err)
		require.Nil(t, whole)
		var raw string
		for _, want := range []string{"a", "", "b\nc", long, "[DONE]"} {
			event, err := stream.Next()
			require.NoError(t, err)
			require.Equal(t, want, string(event.Data))
			raw += string(event.Raw)
		}
		_, err = stream.Next()
		require.ErrorIs(t, err, io.EOF)
		require.Equal(t, text, raw)
	}
}

func TestStreamLimits(t *testing.T) {
	_, err := NewStream(strings.NewReader(`data: {"half":`)).Next()
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	_, err = NewStream(strings.NewReader(strings.Repeat("x", MaxEvent+1))).Next()
	require.ErrorIs(t, err, ErrTooLarge)
	_, err = NewAnswer(Chat).ReadBody([]byte(`{"choices":[{"message":{"tool_calls":[` + strings.Repeat(`{},`, maxParts) + `{}]}}]}`))
	require.ErrorIs(t, err, ErrTooLarge)
}
