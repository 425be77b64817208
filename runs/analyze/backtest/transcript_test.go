package backtest_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/analyze/backtest"
)

const twoRuns = `{"id":7,"source":"s","outcome":"success","messages":[{"role":"developer","content":"Be brief."},` +
	`{"role":"user","content":[{"type":"text","text":"What is this?"},{"type":"image_url","image_url":{"url":"a.png"}}]},` +
	`{"role":"assistant","name":"eye","content":null,"tool_calls":[{"id":"c1","function":{"name":"zoom","arguments":"{\"x\":1}"}},` +
	`{"id":null,"function":{"name":"pan","arguments":{"y":2}}}]},{"role":"tool","tool_call_id":"c1","content":"a cat"}]}

{"outcome":"failure","loop":true,"messages":[]}
`

func readAll(r io.Reader) (all []backtest.Transcript, err error) {
	for transcript, err := range backtest.Read("runs.jsonl", r) {
		if err != nil {
			return all, err
		}
		all = append(all, transcript)
	}
	return all, nil
}

func gzipped(t *testing.T, text string) string {
	t.Helper()
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, text)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return packed.String()
}

func TestRead(t *testing.T) {
	want := []backtest.Transcript{{
		Labels: backtest.Labels{ID: "7", Source: "s", Succeeded: true},
		Messages: []chat.Message{
			{Role: chat.System, Text: "Be brief."},
			{Role: chat.User, Text: "What is this?\n" + `{"type":"image_url","image_url":{"url":"a.png"}}`},
			{Role: chat.Assistant, Name: "eye", Calls: []chat.ToolCall{{ID: "c1", Name: "zoom", Args: `{"x":1}`}, {Name: "pan", Args: `{"y":2}`}}},
			{Role: chat.Tool, CallID: "c1", Text: "a cat"},
		},
	}, {Labels: backtest.Labels{ID: "runs.jsonl:3", Loop: true}, Messages: []chat.Message{}}}

	for name, file := range map[string]string{
		"plain":                twoRuns,
		"gzipped":              gzipped(t, twoRuns),
		"saved by Windows":     "\ufeff" + strings.ReplaceAll(twoRuns, "\n", "\r\n"),
		"with no last newline": strings.TrimSpace(twoRuns),
	} {
		got, err := readAll(strings.NewReader(file))
		require.NoError(t, err, name)
		require.Equal(t, want, got, name)
	}
}

func TestBadInputNamesFileLineAndCause(t *testing.T) {
	for line, cause := range map[string]string{
		`{`:                 "not valid JSON",
		`[{"messages":[]}]`: "the line cannot be a JSON array; each line must be one run",
		"{\"id\":\"I\xfe\xfdl\",\"messages\":[]}": "this is not UTF-8",
		`{"id":"a"}`:                      `no "messages"`,
		`{"messages":"hello"}`:            "messages cannot be a JSON string",
		`{"messages":[{"role":"robot"}]}`: `messages[0] has the role "robot"`,
		`{"messages":[{"role":"assistant","tool_calls":[{"name":"f"}]}]}`:   "messages[0].tool_calls[0] has no function.name",
		`{"messages":[{"role":"user","content":[{"type":"tool_result"}]}]}`: "calls must be in OpenAI's chat format",
	} {
		before, err := readAll(strings.NewReader(twoRuns + line))
		require.Len(t, before, 2)
		require.ErrorContains(t, err, "runs.jsonl:4: "+cause)
		require.True(t, problem.Is(err, problem.Invalid))
	}
}

func TestACutFileIsAnError(t *testing.T) {
	packed := gzipped(t, twoRuns)
	for _, size := range []int{5, len(packed) / 2, len(packed) - 4} {
		_, err := readAll(strings.NewReader(packed[:size]))
		require.ErrorContains(t, err, "cut short", "%d bytes", size)
	}
}

func TestAnEndlessLineIsRefused(t *testing.T) {
	_, err := readAll(strings.NewReader(twoRuns + strings.Repeat("x", backtest.MaxTranscript+1)))
	require.ErrorContains(t, err, "runs.jsonl:4: the line is over 64 MiB")
	require.True(t, problem.Is(err, problem.TooLarge))
}
