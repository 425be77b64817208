package guard_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/guard"
)

func turn(text, tool, args, result string, more ...chat.Message) []chat.Message {
	return append([]chat.Message{
		{Role: chat.Assistant, Text: text, Calls: []chat.ToolCall{{ID: "1", Name: tool, Args: args}}},
		{Role: chat.Tool, CallID: "1", Text: result},
	}, more...)
}

func converse(t *testing.T, n int, messages func(i int) []chat.Message) (int, *guard.Trip) {
	t.Helper()
	var m guard.Memory
	verdicts := make([]guard.Judgement, n)
	for i := range verdicts {
		verdicts[i] = m.Judge(guard.Turn{Number: i + 1, Messages: messages(i)}, limits.Guarded())
		m = stored(t, m)
	}
	return firstTrip(verdicts)
}

func TestResultsArePairedByIDOrElseByOrder(t *testing.T) {
	at, _ := converse(t, 5, func(i int) []chat.Message {
		a, b := fmt.Sprint("a", i), fmt.Sprint("b", i)
		results := []chat.Message{{Role: chat.Tool, CallID: b, Text: "rain"}, {Role: chat.Tool, CallID: a, Text: "noon"}}
		if i == 1 {
			a, b = "", ""
			results = []chat.Message{{Role: chat.Tool, Text: "noon"}, {Role: chat.Tool, Text: "rain"}}
		}
		return append([]chat.Message{{Role: chat.Assistant, Calls: []chat.ToolCall{{ID: a, Name: "clock"}, {ID: b, Name: "weather"}}}}, results...)
	})
	require.Equal(t, 3, at)
}

func TestANoteAfterEveryResultEndsNoStall(t *testing.T) {
	from := func(name string) func(int) []chat.Message {
		return func(int) []chat.Message {
			return turn("", "clock", "{}", "noon", chat.Message{Role: chat.User, Name: name, Text: "Try again."})
		}
	}
	at, _ := converse(t, 8, from("executor"))
	require.Equal(t, 3, at)
	at, _ = converse(t, 8, from(""))
	require.Equal(t, 4, at, "a note without a name looks like a person's the first time")
}

func TestSyntheticTransfersInTraffic(t *testing.T) {
	transfer := func(i int) string { return []string{"transfer_to_billing", "transfer_back_to_triage"}[i%2] }

	at, trip := converse(t, 9, func(i int) []chat.Message { return turn("Not mine.", transfer(i), "{}", "Transferred") })
	require.Equal(t, 3, at)
	require.Contains(t, trip.Message, "triage → billing → triage.")

	d := newDice()
	at, _ = converse(t, 9, func(i int) []chat.Message {
		return turn(d.words(4), transfer(i), `{"task":"refund it"}`, "Transferred")
	})
	require.Equal(t, 3, at, "a passing remark does not change the task")

	at, _ = converse(t, 60, func(i int) []chat.Message {
		if i%3 == 1 {
			return turn("", "history", fmt.Sprintf(`{"customer":%d}`, i), "[]")
		}
		return turn("", transfer(i%3/2), "{}", "Transferred")
	})
	require.Zero(t, at, "empty transfers with work between them")

	at, _ = converse(t, 15, func(i int) []chat.Message { return turn(d.words(20), transfer(i), "{}", "Transferred") })
	require.Zero(t, at, "the work is in what is said")
}

func TestSyntheticDelegationIsJudgedByItsAnswer(t *testing.T) {
	const args = `{"task":"next lead","coworker":"Scout"}`
	at, _ := converse(t, 15, func(i int) []chat.Message { return turn("", "delegate_work_to_coworker", args, fmt.Sprint("lead ", i)) })
	require.Zero(t, at)

	at, trip := converse(t, 15, func(int) []chat.Message { return turn("", "delegate_work_to_coworker", args, "none left") })
	require.Equal(t, 2, at)
	require.Contains(t, trip.Message, "the agent → Scout → the agent.")
}

func TestTransferOf(t *testing.T) {
	for name, want := range map[string]guard.Transfer{
		"transfer_to_billing_agent":   {Target: "billing_agent"},
		"transfer_back_to_supervisor": {Target: "supervisor"},
		"Delegate work to coworker":   {Target: "Scout", Returns: true},
		"ask_question_to_coworker":    {Target: "Scout", Returns: true},
		"transfer_money":              {},
		"transfer_to_":                {},
	} {
		got, ok := guard.TransferOf(chat.ToolCall{Name: name, Args: `{"co_worker":"Scout"}`})
		require.Equal(t, want, got, name)
		require.Equal(t, want.Target != "", ok, name)
	}
}
