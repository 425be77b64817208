package trace

import (
	"cmp"
	"slices"
	"sort"
)

// Clock places moments along a timeline. Stretches in which no call was under way are folded,
// so that a night spent waiting for a reviewer does not shrink the calls to nothing.
type Clock struct {
	// anchors ascend in time, and the scale is even between each and the next.
	anchors []anchor
	// Gaps are the folded stretches.
	Gaps []Interval
}

// anchor ties a moment to its place along the timeline.
type anchor struct {
	at    int64
	place float64
}

// Interval is a stretch of time, in Unix milliseconds.
type Interval struct{ From, To int64 }

const (
	// A gap is folded if it lasts over shortestGap and over a quarter of the time spent in calls.
	shortestGap = 1000
	// gapShare is the width of a folded gap, against that of all the rest.
	gapShare = 0.06
)

// NewClock covers the spans and all that is inside them. Those that last are taken to end now.
func NewClock(spans []*Span, now int64) Clock {
	busy := busyIntervals(spans, now)
	if len(busy) == 0 {
		return Clock{anchors: []anchor{{now, 0}}}
	}
	var working int64
	for _, b := range busy {
		working += b.To - b.From
	}
	var c Clock
	unfolded := busy[len(busy)-1].To - busy[0].From
	for i := 1; i < len(busy); i++ {
		if gap := (Interval{busy[i-1].To, busy[i].From}); gap.To-gap.From > max(shortestGap, working/4) {
			c.Gaps, unfolded = append(c.Gaps, gap), unfolded-(gap.To-gap.From)
		}
	}
	c.anchors = []anchor{{busy[0].From, 0}}
	advance := func(to int64, width float64) {
		c.anchors = append(c.anchors, anchor{to, c.last().place + width})
	}
	for _, gap := range c.Gaps {
		advance(gap.From, float64(gap.From-c.last().at))
		// However many gaps there are, they take no more than a third of the width.
		advance(gap.To, float64(max(unfolded, 1))*min(gapShare, 0.5/float64(len(c.Gaps))))
	}
	end := busy[len(busy)-1].To
	advance(end, float64(end-c.last().at))
	return c
}

// busyIntervals is the time in calls, merged. Any other span adds only its moments, and a step only its start,
// since it may outlast the spans that are shown with it.
func busyIntervals(spans []*Span, now int64) []Interval {
	var all []Interval
	for _, top := range spans {
		for s := range top.Tree() {
			switch end := s.Until(now); {
			case s.IsCall():
				all = append(all, Interval{s.Start, end})
			case s.Kind == Step:
				all = append(all, Interval{s.Start, s.Start})
			default:
				all = append(all, Interval{s.Start, s.Start}, Interval{end, end})
			}
		}
	}
	slices.SortFunc(all, func(a, b Interval) int { return cmp.Compare(a.From, b.From) })
	var merged []Interval
	for _, next := range all {
		if last := len(merged) - 1; last >= 0 && next.From <= merged[last].To {
			merged[last].To = max(merged[last].To, next.To)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

func (c Clock) last() anchor { return c.anchors[len(c.anchors)-1] }

// Place is where a moment lies, from 0 to 1. One outside the clock lies at its nearer end.
func (c Clock) Place(at int64) float64 {
	i := sort.Search(len(c.anchors), func(i int) bool { return c.anchors[i].at > at })
	switch {
	case i == 0 || c.last().place == 0:
		return 0
	case i == len(c.anchors):
		return 1
	}
	a, b := c.anchors[i-1], c.anchors[i]
	return (a.place + (b.place-a.place)*float64(at-a.at)/float64(b.at-a.at)) / c.last().place
}

// Moment is the time at a place from 0 to 1.
func (c Clock) Moment(place float64) int64 {
	place *= c.last().place
	i := sort.Search(len(c.anchors), func(i int) bool { return c.anchors[i].place > place })
	if i == len(c.anchors) {
		return c.last().at
	}
	a, b := c.anchors[i-1], c.anchors[i]
	return a.at + int64(float64(b.at-a.at)*(place-a.place)/(b.place-a.place))
}
