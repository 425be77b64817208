package guard_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/runs/guard"
)

// pass hands the tasks round a ring of agents.
func pass(t *testing.T, ring []string, n int, task func(i int) string) []guard.Judgement {
	t.Helper()
	var m guard.Memory
	verdicts := make([]guard.Judgement, n)
	for i := range verdicts {
		verdicts[i] = m.Handoff(i+1, ring[i%len(ring)], ring[(i+1)%len(ring)], fmt.Appendf(nil, `{"task":%q}`, task(i)), limits.Hosted())
		m = stored(t, m)
	}
	return verdicts
}

func TestSyntheticPingPongNamesTheCycle(t *testing.T) {
	unchanged := func(int) string { return "fix the invoice" }
	at, trip := firstTrip(pass(t, []string{"a", "b"}, 9, unchanged))
	require.Equal(t, 3, at)
	require.Equal(t, &guard.Trip{
		Reason: guard.RepeatedHandoff, Steps: []int{1, 3},
		Message: "The same input was handed to b at steps 1 and 3, with no progress between: a → b → a.",
	}, trip)

	at, trip = firstTrip(pass(t, []string{"a", "b", "c"}, 9, unchanged))
	require.Equal(t, 4, at)
	require.Contains(t, trip.Message, "a → b → c → a.")
}

func TestSyntheticHandoffsThatAdvanceNeverTrip(t *testing.T) {
	d := newDice()
	for name, task := range map[string]func(i int) string{
		"by a number": func(i int) string { return fmt.Sprintf("Continue with section %d of the report", i) },
		"by a word":   func(int) string { return "Write the " + d.words(1) + " section of the report" },
	} {
		for i, verdict := range pass(t, []string{"a", "b"}, 15, task) {
			require.Equal(t, advanced, verdict, "%s, handoff %d", name, i+1)
		}
	}
}

func TestProjections(t *testing.T) {
	var m guard.Memory
	lap := 0
	project := func(projection string) guard.Judgement {
		lap++
		m = stored(t, m)
		require.True(t, m.Observe(say("critic", fmt.Sprint("A fresh thought, number ", lap)), limits.Hosted()).Progress)
		return m.Project(lap, []byte(projection), limits.Hosted())
	}
	require.True(t, project(`[["e1"],["q1","q2"]]`).Progress)
	require.True(t, project(`[["q1","q2"],["e1"]]`).Progress, "the two fields swapped their contents")
	require.Equal(t, guard.Judgement{}, project(`[["e1"], ["q2","q1","q2"]]`), "lists are sets, and going back is not progress")
	require.True(t, project(`{"open":[1,2],"patch":"x"}`).Progress)
	require.Equal(t, guard.Judgement{}, project(`{"patch":"x","open":[2,1]}`))
	trip := project(`{"open":[1,2],"patch":"x"}`).Trip
	require.NotNil(t, trip, "two laps without change, however fresh the talk")
	require.Equal(t, guard.NoProgress, trip.Reason)
	require.Equal(t, []int{5, 6}, trip.Steps)

	m.Forgive()
	require.Equal(t, guard.Judgement{}, project(`{"open":[1,2],"patch":"x"}`))
	require.True(t, project(`["a","b"]`).Progress)
	require.False(t, project(`["b","a"]`).Progress)
}
