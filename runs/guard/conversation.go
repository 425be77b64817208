package guard

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/llm/chat"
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
	// Unrelated is a fresh context that shows nothing of that answer.
	Unrelated Context = "unrelated"
)

// Judge judges one turn of a thread.
func (m *Memory) Judge(t Turn, l limits.Limits) Judgement {
	return m.Turn(t.Number, t.Messages, l)
}

// Turn judges one step of a conversation: an assistant message, then what follows it up to the next one.
// Messages that open a conversation have no assistant message before them, and only note the user.
//
// A user message with a name is the framework's feedback, and one without is the end user's,
// which ends any stall. Set Name on the assistant message where the speaker is known.
func (m *Memory) Turn(number int, messages []chat.Message, l limits.Limits) Judgement {
	var judgement Judgement
	if len(messages) > 0 && messages[0].Role == chat.Assistant {
		judgement = m.assistantTurn(number, messages[0], messages[1:], l)
	}
	for _, message := range messages {
		if message.Role == chat.User && message.Name == "" && m.UserSpoke(message.Text).Progress {
			judgement = Judgement{Progress: true, Person: true}
		}
	}
	return judgement
}

func (m *Memory) assistantTurn(number int, turn chat.Message, following []chat.Message, l limits.Limits) Judgement {
	step := Step{Number: number, Agent: cmp.Or(turn.Name, m.agent), Text: turn.Text, Feedback: feedbackIn(following)}
	results := resultsOf(turn.Calls, following)
	var (
		judgement Judgement
		transfers []chat.ToolCall
	)
	for i, call := range turn.Calls {
		transfer, ok := TransferOf(call)
		if !ok {
			step.Calls = append(step.Calls, Call{Name: call.Name, Args: []byte(call.Args), Result: []byte(results[i])})
			continue
		}
		if transfer.Returns && m.newFeedback(results[i]) {
			m.endStall()
			judgement.Progress = true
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
		return Judgement{Progress: true}
	}
	return Judgement{Trip: cmp.Or(other.Trip, v.Trip)}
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
