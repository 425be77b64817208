package trace

import (
	"slices"
	"strings"

	"github.com/dizgin/dizgin/runs/kernel"
)

// Line is one span of a run, or a stretch of them that only repeats what came before.
type Line struct {
	Spans []*Span
	// Laps is how many repeats are folded into it, and zero for a span by itself.
	Laps int
}

const (
	// A lap is one round of a repetition. leastLaps is the shortest repetition worth folding: its first and last laps stay in view.
	leastLaps = 5
	// longestLap is in groups. It covers three agents that each take a turn and hand off.
	longestLap = 9
)

// group is the spans of one turn, or any other span. Groups with the same key look alike; one with none is never folded.
type group struct {
	spans []*Span
	key   string
}

// Lines lists a run's own spans in order, with repeats folded. Step number keep, steps that a trip names
// and whatever still lasts stay in view.
func Lines(run *Span, keep int) []Line {
	groups := groupsOf(run.Children, keep)
	lines := make([]Line, 0, len(run.Children))
	show := func(groups []group) {
		for _, b := range groups {
			for i := range b.spans {
				lines = append(lines, Line{Spans: b.spans[i : i+1]})
			}
		}
	}
	for len(groups) > 0 {
		lap, laps := repetition(groups)
		if laps < leastLaps {
			show(groups[:1])
			groups = groups[1:]
			continue
		}
		last := (laps - 1) * lap
		folded := Line{Laps: laps - 2}
		for _, b := range groups[lap:last] {
			folded.Spans = append(folded.Spans, b.spans...)
		}
		show(groups[:lap])
		lines = append(lines, folded)
		show(groups[last : last+lap])
		groups = groups[last+lap:]
	}
	return lines
}

// repetition finds the shortest lap with which the groups begin leastLaps times or more.
func repetition(groups []group) (lap, laps int) {
	for lap = 1; lap <= min(longestLap, len(groups)/leastLaps) && groups[lap-1].key != ""; lap++ {
		end := lap
		for end < len(groups) && groups[end].key == groups[end-lap].key {
			end++
		}
		if end/lap >= leastLaps {
			return lap, end / lap
		}
	}
	return 0, 0
}

func groupsOf(spans []*Span, keep int) []group {
	groups := make([]group, 0, len(spans))
	for len(spans) > 0 {
		size := 1
		for turn := spans[0].Turn; turn != nil && size < len(spans) && spans[size].Turn == turn; {
			size++
		}
		b := group{spans: spans[:size]}
		if !slices.ContainsFunc(b.spans, func(s *Span) bool { return s.staysInView(keep) }) {
			b.key = repeatKey(b.spans)
		}
		groups, spans = append(groups, b), spans[size:]
	}
	return groups
}

func (s *Span) staysInView(keep int) bool {
	if s.IsCall() {
		return s.End == 0 || s.Turn.Named || s.Turn.Number == keep
	}
	return s.Kind == Run || s.Opened.Type == kernel.Tripped
}

// repeatKey is who did what, and what came of it. Arguments are left out, so a reworded query with the same result is a repeat.
func repeatKey(spans []*Span) string {
	var key strings.Builder
	write := func(parts ...string) {
		for _, part := range parts {
			key.WriteString(part)
			key.WriteByte(0)
		}
	}
	for _, s := range spans {
		e := s.Opened
		write(string(e.Type), e.Step, e.Agent, e.Tool, e.Kind, e.Label, e.Reason, string(e.Output))
		if e.Edge != nil {
			write(e.Edge.Source, e.Edge.Target)
		}
		if s.Turn != nil && s.Turn.Wasted {
			write("wasted")
		}
		// An answer that asks for tools has fresh call ids each time, so its results speak for it.
		if end := s.Closed; end != nil && (s.Kind != Model || len(spans) == 1 || s.Failed()) {
			write(end.Reason, end.Label, string(end.Output))
		}
	}
	return key.String()
}
