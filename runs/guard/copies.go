package guard

import (
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

// copyLookBack bounds the search for the start of a copy, which keeps the work linear.
const copyLookBack = 32

// withoutCopies drops each stretch of items that repeats the stretch just before it, in place.
func withoutCopies[T comparable](items []T, hash func(T) uint64) []T {
	if len(items) < 2 {
		return items
	}
	var latest [512]int32 // where each hash last stood, from 1
	kept, period, matched := items[:0], 0, 0
	for _, item := range items {
		n, cell := len(kept), &latest[hash(item)>>8%uint64(len(latest))]
		if period > 0 && period <= n && kept[n-period] == item {
			matched++
		} else if at := int(*cell) - 1; at >= 0 && at < n && kept[at] == item {
			period = n - at
			for matched = 1; matched < min(period, at+1, copyLookBack) && kept[at-matched] == kept[n-matched]; {
				matched++
			}
		} else {
			period = 0
		}
		if kept = append(kept, item); period > 0 && matched == period {
			kept, matched = kept[:len(kept)-period], 0
		} else if period == 0 {
			*cell = int32(n + 1)
		}
	}
	return kept
}

// withoutCopiedLines drops the copies from a text that is largely those, so that its first and last lines stay where they are as it grows.
// The rows of a grid or a bar are no copies, unless the call that gave them has grown too.
func withoutCopiedLines(text string, grown bool) string {
	count := strings.Count(text, "\n") + 1
	if count == 1 {
		return text
	}
	var buffer [128]string
	lines := withoutCopies(slices.AppendSeq(buffer[:0], strings.SplitSeq(text, "\n")), xxh3.HashString)
	if 3*len(lines) > 2*count {
		return text
	}
	once := strings.Join(lines, "\n")
	if !grown && labelOf(once).size < shortestCopy {
		return text
	}
	return once
}
