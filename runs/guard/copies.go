package guard

// copyLookBack bounds the search for the start of a copy, which keeps the work linear.
const copyLookBack = 32

// withoutCopies drops each stretch of hashes that repeats the stretch just before it, in place.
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
