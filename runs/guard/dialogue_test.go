package guard_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/guard"
)

// thread judges turns as the kernel does, with its memory stored after each.
type thread struct {
	t      *testing.T
	memory guard.Memory
	steps  int
}

func newThread(t *testing.T, opening string) *thread {
	t.Helper()
	th := &thread{t: t}
	require.True(t, th.judge(guard.Turn{Messages: []chat.Message{user(opening)}}).Person)
	return th
}

func (th *thread) judge(turn guard.Turn) guard.Judgement {
	th.t.Helper()
	if len(turn.Messages) > 0 && turn.Messages[0].Role == chat.Assistant {
		th.steps++
	}
	turn.Number = th.steps
	judgement := th.memory.Judge(turn, limits.Guarded())
	th.memory = stored(th.t, th.memory)
	return judgement
}

// stop judges up to n turns, and returns the step that tripped, or 0.
func (th *thread) stop(n int, turn func(i int) guard.Turn) (int, *guard.Trip) {
	th.t.Helper()
	for i := range n {
		if trip := th.judge(turn(i)).Trip; trip != nil {
			return th.steps, trip
		}
	}
	return 0, nil
}

func user(text string) chat.Message { return chat.Message{Role: chat.User, Text: text} }

// exchange is a text answer and the user-role messages after it.
func exchange(answer string, replies ...string) guard.Turn {
	messages := []chat.Message{{Role: chat.Assistant, Text: answer}}
	for _, reply := range replies {
		messages = append(messages, user(reply))
	}
	return guard.Turn{Messages: messages}
}

func calling(tool, args, result string, more ...chat.Message) guard.Turn {
	return guard.Turn{Messages: turn("", tool, args, result, more...)}
}

func shell(command, result string) guard.Turn {
	return calling("bash", fmt.Sprintf(`{"command":%q}`, command), result)
}

func after(ms int64, turn guard.Turn) guard.Turn {
	turn.WaitedMs = ms
	return turn
}

func then(next guard.Context, turn guard.Turn) guard.Turn {
	turn.Next = next
	return turn
}

// turns gives the turn of each step, from 0.
type turns = func(i int) guard.Turn

func requireStopsBy(t *testing.T, most int, loops map[string]turns) {
	t.Helper()
	for name, loop := range loops {
		t.Run(name, func(t *testing.T) {
			at, _ := newThread(t, "Please see to it.").stop(most, loop)
			require.NotZero(t, at, "not stopped in %d steps", most)
		})
	}
}

func requireNeverStops(t *testing.T, steps int, runs map[string]turns) {
	t.Helper()
	for name, run := range runs {
		t.Run(name, func(t *testing.T) {
			at, trip := newThread(t, "Please see to it.").stop(steps, run)
			require.Nil(t, trip, "stopped at step %d", at)
		})
	}
}

// tell judges one message in the user's role.
func tell(m *guard.Memory, text string) guard.Judgement {
	return m.Judge(guard.Turn{Messages: []chat.Message{user(text)}}, limits.Guarded())
}
