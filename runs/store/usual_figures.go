package store

import (
	"math"
	"slices"

	"github.com/dizgin/dizgin/runs/guard"
)

type cacheShare struct{ input, cached average }

func (c *cacheShare) add(s guard.Sample) {
	c.input.add(s.Input)
	c.cached.add(s.Cached)
}

func (c cacheShare) percent() int64 { return int64(100 * c.cached.mean / max(1, c.input.mean)) }

// average follows about the last averageWindow values.
type average struct{ count, mean, variance float64 }

const averageWindow = 64

func (a *average) add(value int64) {
	a.count = min(a.count+1, averageWindow)
	off := float64(value) - a.mean
	a.mean += off / a.count
	a.variance = (1 - 1/a.count) * (a.variance + off*off/a.count)
}

// leaningHigh is above the mean by half the spread, so that the errors of many guesses do not add up to less than the bill.
func (a average) leaningHigh() int64 {
	return int64(math.Ceil(a.mean + min(math.Sqrt(a.variance), a.mean)/2))
}

// peak is the highest value of the last hour or so. It must lapse, since it can refuse the very calls that would correct it.
type peak struct{ value, at int64 }

const peakMs = 60 * 60 * 1000

func (p peak) of(at int64) int64 {
	if at-p.at > peakMs {
		return 0
	}
	return p.value
}

func (p *peak) add(value, at int64) {
	if value > 0 && value >= p.of(at) {
		*p = peak{value, at}
	}
}

// latency is the p95 of the last latencyWindow calls. It goes stale, so a past slow spell cannot refuse calls for ever.
type latency struct {
	durations []int64
	p95, at   int64
}

const latencyWindow, latencyFreshMs = 40, 5 * 60 * 1000

func (l *latency) add(durationMs, at int64) {
	if l.durations = append(l.durations, durationMs); len(l.durations) == latencyWindow {
		slices.Sort(l.durations)
		l.p95, l.at, l.durations = l.durations[latencyWindow*95/100-1], at, l.durations[:0]
	}
}
