package guard_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/guard"
)

func readFile(n int) guard.Turn {
	return calling("read_file", fmt.Sprintf(`{"path":"f%d.go"}`, n), fmt.Sprint("package f", n))
}

func TestCompactions(t *testing.T) {
	d := newDice()
	for _, next := range []guard.Context{guard.Compacted, guard.Same} {
		summary := func() guard.Turn {
			text := d.words(60)
			return then(next, exchange(text, "This session goes on from an earlier one.\n"+text+"\nCarry on."))
		}
		for _, files := range []int{1, 3, 10, 60} {
			t.Run(fmt.Sprintf("laps that only read %d files again, next %q", files, next), func(t *testing.T) {
				at, trip := newThread(t, "Fix it.").stop(5*(files+1), func(i int) guard.Turn {
					if i%(files+1) == files {
						return summary()
					}
					return readFile(i % (files + 1))
				})
				require.Equal(t, 4*(files+1), at)
				require.Contains(t, trip.Message, "The context was compacted at steps")
			})
			t.Run(fmt.Sprintf("laps that read %d files again and edit one, next %q", files, next), func(t *testing.T) {
				th := newThread(t, "Fix it.")
				for lap := range 12 {
					for file := range files {
						require.Nil(t, th.judge(readFile(file)).Trip)
						require.Zero(t, th.memory.Streak())
					}
					require.True(t, th.judge(calling("edit", fmt.Sprintf(`{"line":%d}`, lap), "ok")).Advanced)
					require.Equal(t, guard.Judgement{}, th.judge(summary()))
				}
				at, _ := th.stop(4, inTurn(readFile(0)))
				require.NotZero(t, at, "only the first reading is free")
			})
		}
	}
}

func TestAPipelineIsJudgedByWhatItHandsOn(t *testing.T) {
	d := newDice()
	th := newThread(t, "Write a notice.")
	for range 20 {
		text := d.words(30)
		require.Equal(t, advanced, th.judge(then(guard.HandedOn, exchange(text, "Review this:\n"+text))))
	}
	at, _ := th.stop(4, inTurn(then(guard.HandedOn, exchange(draft, "Review this:\n"+draft))))
	require.NotZero(t, at)
}

func TestUnrelatedContexts(t *testing.T) {
	d := newDice()
	classify := func(opening func(i int) string) turns {
		return func(i int) guard.Turn { return then(guard.Unrelated, exchange("spam", opening(i))) }
	}
	requireNeverStops(t, 500, map[string]turns{
		"tickets by number": classify(func(i int) string { return fmt.Sprint(draft, "\nTicket: ", 1000+i) }),
		"tickets by id":     classify(func(int) string { return "Classify ticket id=" + d.uuid() }),
	})
	requireStopsBy(t, 5, map[string]turns{
		"one ticket with a clock": classify(func(i int) string { return fmt.Sprintf("Classify ticket 1001. Sent Mon, 4 Jan 2027 09:14:%02d", i) }),
	})

	th := newThread(t, "You are worker 0.")
	for worker := range 5 {
		for file := range 30 {
			require.Equal(t, advanced, th.judge(readFile(file)), "worker %d", worker)
		}
		opening := []chat.Message{{Role: chat.System, Text: fmt.Sprint("You are worker ", worker+1)}, user("Review the code.")}
		require.True(t, th.judge(guard.Turn{Messages: opening, Next: guard.Unrelated}).Progress)
	}
}
