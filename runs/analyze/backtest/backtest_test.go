package backtest_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/runs/analyze/backtest"
	"github.com/dizgin/dizgin/runs/guard"
)

// synthetic has a prompt of 10 tokens, then a step for each key: a call of 2 tokens and a result of 8.
// Step n therefore costs 10n + 2 tokens, and opens at message 2n - 1.
func synthetic(labels backtest.Labels, tool string, keys ...int) backtest.Transcript {
	t := backtest.Transcript{Labels: labels, Messages: []chat.Message{{Role: chat.User, Text: strings.Repeat("ş", 40)}}}
	for _, key := range keys {
		t.Messages = append(t.Messages,
			chat.Message{Role: chat.Assistant, Calls: []chat.ToolCall{{Name: tool, Args: fmt.Sprintf("%5d", key)}}},
			chat.Message{Role: chat.Tool, Text: fmt.Sprintf("%32d", key)})
	}
	return t
}

func upTo(n int) []int {
	keys := make([]int, n)
	for i := range keys {
		keys[i] = i
	}
	return keys
}

func TestALoopIsStoppedAndItsRestSaved(t *testing.T) {
	r := backtest.Try(synthetic(backtest.Labels{ID: "a"}, "get", 1, 1, 1, 1, 1), limits.Limits{}, backtest.DefaultRates())
	require.Equal(t, backtest.Spend{Tokens: 160, Cost: 150*3 + 10*15}, r.Spent)
	require.Equal(t, backtest.Spend{Tokens: 42 + 52, Cost: 90*3 + 4*15}, r.Saved)
	line, err := json.Marshal(r)
	require.NoError(t, err)
	require.JSONEq(t, `{"id":"a","stopped_at":7,"reason":"repeated_action",
		"message":"get was called with the same arguments and gave the same result at steps 1, 2 and 3, with no progress between."}`, string(line))
}

func TestATripAtTheLastStepStopsNothing(t *testing.T) {
	line, err := json.Marshal(backtest.Try(synthetic(backtest.Labels{ID: "a"}, "get", 1, 1, 1), limits.Limits{}, backtest.DefaultRates()))
	require.NoError(t, err)
	require.JSONEq(t, `{"id":"a","stopped_at":null,"reason":null}`, string(line))
}

func TestCeilings(t *testing.T) {
	for _, c := range []struct {
		limits limits.Limits
		tool   string
		reason guard.Reason
		at     int
	}{
		{limits.Limits{}, "get", guard.StepLimit, 1001},
		{limits.Limits{Steps: 2}, "get", guard.StepLimit, 5},
		{limits.Limits{Tokens: 12 + 22 + 32}, "get", guard.TokenBudget, 7},
		{limits.Limits{CostUSD: 0.0001}, "get", guard.CostBudget, 3},
		{limits.Limits{ToolCalls: 2}, "get", guard.ToolCallLimit, 6},
		{limits.Limits{ToolCalls: 1, Handoffs: 3}, "transfer_to_b", guard.HandoffLimit, 8},
	} {
		r := backtest.Try(synthetic(backtest.Labels{}, c.tool, upTo(510)...), c.limits, backtest.DefaultRates())
		require.Equal(t, c.reason, r.Trip.Reason)
		require.Equal(t, c.at, *r.StoppedAt, c.reason)
	}
}

func TestSummary(t *testing.T) {
	rates := money.Rates{Input: 1000 * money.Dollar, Output: 2000 * money.Dollar}
	var s backtest.Summary
	for _, transcript := range []backtest.Transcript{
		synthetic(backtest.Labels{ID: "caught", Source: "x", Loop: true}, "get", 1, 1, 1, 1, 1),
		synthetic(backtest.Labels{ID: "missed", Source: "x", Loop: true}, "get", 1, 1),
		synthetic(backtest.Labels{ID: "lucky\x1b[2J", Source: "y", Succeeded: true}, "get", 1, 1, 1, 2),
		synthetic(backtest.Labels{ID: "long", Source: "y", Succeeded: true}, "get", upTo(30)...),
	} {
		s.Add(backtest.Try(transcript, limits.Limits{}, rates))
	}
	var text strings.Builder
	require.NoError(t, s.WriteText(&text, rates))
	const reason = "repeated_action: get was called with the same arguments and gave the same result at steps 1, 2 and 3, with no progress between."
	require.Equal(t, `RUN           WAS      AT MESSAGE  TOKENS SAVED  REASON
lucky\x1b[2J  success  7           42            `+reason+`
caught        loop     7           94            `+reason+`

SOURCE  RUNS STOPPED    LOOPS STOPPED   SUCCESSES STOPPED  LOOP TOKENS SAVED  MEAN PER LOOP
x       1 of 2 (50.0%)  1 of 2 (50.0%)  -                  48.5%              29.4%
y       1 of 2 (50.0%)  -               1 of 2 (50.0%)     -                  -

Runs stopped               2 of 4 (50.0%)
Loops stopped              1 of 2 (50.0%)
Loop tokens saved          48.5% pooled, 29.4% mean per loop
Successes wrongly stopped  1 of 2 (50.0%)
  with 30 steps or more    0 of 1 (0.0%)
Tokens saved               136 of 5,012, estimated at 4 characters each
Dollars saved              $0.142 of $5.09, at $1,000.00 per million input tokens and $2,000.00 per million output tokens
`, text.String())
}
