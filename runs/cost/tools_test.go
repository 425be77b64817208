package cost

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/runs/kernel"
)

func TestByToolOutlastsMoreNamesThanABreakdownHolds(t *testing.T) {
	d, err := db.Open(t.Context(), dbtest.SQLite(t))
	require.NoError(t, err)
	t.Cleanup(func() { _ = d.Close() })
	const each, tasks = 200, mostGroups/200 + 5
	l := NewLedger(d, nil)
	var postings []byte
	for task := range tasks {
		a := newTracked(21_900 * dayMs)
		a.Workflow = fmt.Sprintf("w%04d", task)
		var calls []kernel.Charge
		for i := range each {
			calls = append(calls, kernel.Charge{Tool: fmt.Sprint("made-up-", task, "-", i), At: a.At, Cost: 1})
		}
		if task == tasks-1 {
			calls[each-1].Tool = "refund"
		}
		postings = append(postings, a.decide(t, kernel.Succeeded, false, calls...)...)
	}
	post(t, l, postings)

	uses, err := l.ByTool(t.Context(), Source{}, Days{}, func(name string) bool { return name == "refund" })
	require.NoError(t, err)
	require.LessOrEqual(t, len(uses), mostGroups+2)
	require.Equal(t, &ToolUse{Calls: 1, Cost: 1}, uses["refund"])
	var calls int64
	for _, use := range uses {
		calls += use.Calls
	}
	require.EqualValues(t, each*tasks, calls)
}
