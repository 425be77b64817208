package guard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/runs/guard"
)

// BenchmarkObserve judges steps that are all new, with a memory that is full.
func BenchmarkObserve(b *testing.B) {
	d := newDice()
	for _, kind := range []struct {
		name   string
		result func(size int) string
	}{
		{"hex", d.hex},
		{"prose", func(size int) string { return d.words(size / 4)[:size] }},
		{"json", func(size int) string {
			var rows strings.Builder
			for rows.Len() < size {
				fmt.Fprintf(&rows, `{"id":%d,"name":%q,"amount":%d.50,"created_at":"2027-01-02T09:00:00Z"},`, d.IntN(1e6), d.words(2), d.IntN(999))
			}
			return rows.String()[:size]
		}},
	} {
		for _, size := range []int{1 << 10, 4 << 10} {
			steps := times(512, func(i int) guard.Step {
				return call("search", fmt.Sprintf(`{"query":"rejected withdrawals","page":%d}`, i), kind.result(size))
			})
			b.Run(fmt.Sprintf("%s/%dKB", kind.name, size>>10), func(b *testing.B) {
				m, l := busy(300), limits.Guarded()
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					m.Observe(steps[i%len(steps)], l)
				}
			})
		}
	}
}
