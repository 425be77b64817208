package guard_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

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

func TestOpeningsDifferByTheirSubjectAndNotByAClock(t *testing.T) {
	d := newDice()
	require.NotEqual(t, guard.Opening(draft+"\nTicket: 1000"), guard.Opening(draft+"\nTicket: 1001"))
	require.NotEqual(t, guard.Opening("Classify ticket id="+d.uuid()), guard.Opening("Classify ticket id="+d.uuid()))
	require.NotEqual(t, guard.Opening("You are worker 1", "Review the code."), guard.Opening("You are worker 2", "Review the code."))
	require.Equal(t, guard.Opening("Classify ticket 1001. Sent Mon, 4 Jan 2027 09:14:01"), guard.Opening("Classify ticket 1001. Sent Mon, 4 Jan 2027 09:14:37"))
}
