package guard

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/guard/textcall"
)

// Turn is one step of a thread, as its next request or a transcript shows it.
type Turn struct {
	Number int
	// Messages are an assistant message and all that follows it, up to the next one. Those that open a thread have no assistant message.
	Messages []chat.Message
	// Next says where the messages after the assistant's were found.
	Next Context
	// WaitedMs is the time from the answer to the next request, or zero where that was not recorded.
	WaitedMs int64
	// Polls and Writes name the tools that the config or an adapter says are such.
	Polls, Writes []string
}

// Context says how a request follows the answer before it.
type Context string

const (
	// Same is a history that carries on.
	Same Context = ""
	// Compacted is a fresh context of the same agent, which opens with that answer as the summary of its work.
	Compacted Context = "compacted"
	// HandedOn is a fresh context that opens with that answer, and is no compaction: the next agent of a pipeline, say.
	HandedOn Context = "handed_on"
)

// Judge judges one turn of a thread. Set Name on the assistant message where the speaker is known.
// A user-role message with a Name is the framework's feedback. Comparison decides whose one without is.
func (m *Memory) Judge(t Turn, l limits.Limits) Judgement {
	if len(t.Messages) == 0 || t.Messages[0].Role != chat.Assistant {
		return m.heed(Judgement{}, m.hear(t.Messages, "", false), true)
	}
	turn, following := t.Messages[0], t.Messages[1:]
	if t.Next == Compacted || t.Next == Same && m.worked && isSummary(turn, following) {
		m.hear(following, "", true)
		return m.compacted(t.Number, l)
	}
	if t.Next == HandedOn {
		// The next context's opening is no result, and the time before it no wait.
		t.WaitedMs = 0
		step, opening := splitOpening(t.Messages)
		m.hear(opening, "", true)
		step = append(slices.Clip(step), asFeedback(opening)...)
		return m.assistantTurn(t, step[0], step[1:], l)
	}
	read := textcall.Read(t.Messages)
	turn, following = read[0], read[1:]
	acted, lookedFirst := len(turn.Calls) > 0, m.worked
	said := m.hear(following, turn.Text, acted)
	if !acted && said.voice != person {
		turn, following = asAction(turn, following)
	}
	judgement := m.assistantTurn(t, turn, following, l)
	if judgement = m.heed(judgement, said, lookedFirst && !m.worked); judgement.Trip != nil && acted {
		m.hear(t.Messages[1:], "", true) // A retry will send a written report again, without its call.
	}
	return judgement
}

// splitOpening parts a turn with its results from the messages that open the next context.
func splitOpening(messages []chat.Message) (turn, opening []chat.Message) {
	at := 1
	for at < len(messages) && messages[at].Role == chat.Tool {
		at++
	}
	return messages[:at], messages[at:]
}

// asFeedback names the harness as the author of the user-role messages.
func asFeedback(messages []chat.Message) []chat.Message {
	named := slices.Clone(messages)
	for i := range named {
		named[i].Name = cmp.Or(named[i].Name, "harness")
	}
	return named
}

// asAction reads a code block as a call, where the message after it is known to be no person's.
func asAction(turn chat.Message, following []chat.Message) (chat.Message, []chat.Message) {
	if len(following) == 0 || following[0].Role != chat.User || following[0].Name != "" {
		return turn, following
	}
	thought, calls := textcall.Calls(turn.Text)
	if len(calls) == 0 {
		return turn, following
	}
	turn.Text, turn.Calls = thought, calls
	return turn, append([]chat.Message{{Role: chat.Tool, Text: following[0].Text}}, following[1:]...)
}

func (m *Memory) assistantTurn(t Turn, turn chat.Message, following []chat.Message, l limits.Limits) Judgement {
	number := t.Number
	step := Step{Number: number, Agent: cmp.Or(turn.Name, m.agent), Text: turn.Text, Feedback: feedbackIn(following), WaitedMs: t.WaitedMs}
	for _, served := range turn.Served {
		step.Calls = append(step.Calls, t.call(served.ToolCall, withoutSeals(served.Result)))
	}
	if len(turn.Served) > 0 && len(turn.Calls) == 0 && slices.ContainsFunc(following, fromUser) {
		// The turn is over, so its text is an answer and not just the reasoning beside its calls.
		step.Feedback += turn.Text
	}
	results := resultsOf(turn.Calls, following)
	var (
		judgement Judgement
		transfers []chat.ToolCall
	)
	for i, call := range turn.Calls {
		transfer, ok := TransferOf(call)
		if !ok {
			step.Calls = append(step.Calls, t.call(call, results[i]))
			continue
		}
		if transfer.Returns && m.newFeedback(results[i]) {
			m.endStall()
			judgement = Judgement{Progress: true, Advanced: true}
		}
		// Asking twice within one turn is not a cycle.
		if len(transfers) < keptHandoffs &&
			!slices.ContainsFunc(transfers, func(c chat.ToolCall) bool { return c.Name == call.Name && c.Args == call.Args }) {
			transfers = append(transfers, call)
		}
	}
	if len(step.Calls) > 0 || len(transfers) == 0 {
		judgement = judgement.and(m.Observe(step, l))
	}
	for _, call := range transfers {
		transfer, _ := TransferOf(call)
		input := call.Args
		if !transfer.Returns {
			m.agent, input = clip(transfer.Target), briefing(turn.Text, call.Args)
		}
		judgement = judgement.and(m.Handoff(number, step.Agent, transfer.Target, []byte(input), l))
	}
	return judgement
}

func (t Turn) call(call chat.ToolCall, result string) Call {
	return Call{
		Name: call.Name, Args: []byte(call.Args), Result: []byte(result),
		Poll: slices.Contains(t.Polls, call.Name), Write: slices.Contains(t.Writes, call.Name),
	}
}

// briefing is what the target of a transfer receives. It reads the conversation, so what was just
// said counts too, unless that is a passing remark beside arguments that state the task.
func briefing(text, args string) string {
	statesTask := strings.Trim(args, "{} \n") != ""
	if text == "" || statesTask && readFreeText(text, 1).words < draftWords {
		return args
	}
	return text + "\n" + args
}

// and joins the judgements on two parts of one step: progress in either is progress.
func (v Judgement) and(other Judgement) Judgement {
	if v.Progress || other.Progress {
		return Judgement{Progress: true, Advanced: true}
	}
	trip := cmp.Or(other.Trip, v.Trip)
	return Judgement{Trip: trip, Polled: trip == nil && (v.Polled || other.Polled)}
}

func feedbackIn(messages []chat.Message) string {
	var parts []string
	for _, message := range messages {
		if message.Role == chat.User && message.Name != "" {
			parts = append(parts, message.Text)
		}
	}
	return strings.Join(parts, "\n")
}

// resultsOf pairs results with calls by id, and those whose id fits no call by order.
func resultsOf(calls []chat.ToolCall, messages []chat.Message) []string {
	open := make(map[string]int, len(calls))
	for i, call := range slices.Backward(calls) {
		open[call.ID] = i
	}
	results, answered := make([]string, len(calls)), make([]bool, len(calls))
	var unpaired []string
	for _, message := range messages {
		if message.Role != chat.Tool {
			continue
		}
		text := message.Text
		if message.IsError {
			text = "Error: " + text
		}
		if i, ok := open[message.CallID]; ok && message.CallID != "" && !answered[i] {
			results[i], answered[i] = text, true
		} else {
			unpaired = append(unpaired, text)
		}
	}
	for i := range calls {
		if !answered[i] && len(unpaired) > 0 {
			results[i], unpaired = unpaired[0], unpaired[1:]
		}
	}
	return results
}
