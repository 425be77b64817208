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
	// leastLaps is the shortest repetition worth folding: its first and last laps stay in view.
	leastLaps = 5
	// longestLap is in beats. It covers three agents that each take a turn and hand off.
	longestLap = 9
)

// beat is the spans of one turn, or any other span. Beats with the same key look alike; one with none is never folded.
type beat struct {
	spans []*Span
	key   string
}

// Lines lists a run's own spans in order, with repeats folded. Step number keep, steps that a trip names
// and whatever still lasts stay in view.
func Lines(run *Span, keep int) []Line {
	beats := beatsOf(run.Children, keep)
	lines := make([]Line, 0, len(run.Children))
	show := func(beats []beat) {
		for _, b := range beats {
			for i := range b.spans {
				lines = append(lines, Line{Spans: b.spans[i : i+1]})
			}
		}
	}
	for len(beats) > 0 {
		lap, laps := repetition(beats)
		if laps < leastLaps {
			show(beats[:1])
			beats = beats[1:]
			continue
		}
		last := (laps - 1) * lap
		folded := Line{Laps: laps - 2}
		for _, b := range beats[lap:last] {
			folded.Spans = append(folded.Spans, b.spans...)
		}
		show(beats[:lap])
		lines = append(lines, folded)
		show(beats[last : last+lap])
		beats = beats[last+lap:]
	}
	return lines
}

// repetition finds the shortest lap with which the beats begin leastLaps times or more.
func repetition(beats []beat) (lap, laps int) {
	for lap = 1; lap <= min(longestLap, len(beats)/leastLaps) && beats[lap-1].key != ""; lap++ {
		end := lap
		for end < len(beats) && beats[end].key == beats[end-lap].key {
			end++
		}
		if end/lap >= leastLaps {
			return lap, end / lap
		}
	}
	return 0, 0
}

func beatsOf(spans []*Span, keep int) []beat {
	beats := make([]beat, 0, len(spans))
	for len(spans) > 0 {
		size := 1
		for turn := spans[0].Turn; turn != nil && size < len(spans) && spans[size].Turn == turn; {
			size++
		}
		b := beat{spans: spans[:size]}
		if !slices.ContainsFunc(b.spans, func(s *Span) bool { return s.staysInView(keep) }) {
			b.key = likeness(b.spans)
		}
		beats, spans = append(beats, b), spans[size:]
	}
	return beats
}

func (s *Span) staysInView(keep int) bool {
	if s.IsCall() {
		return s.End == 0 || s.Turn.Named || s.Turn.Number == keep
	}
	return s.Kind == Run || s.Opened.Type == kernel.Tripped
}

// likeness is who did what, and what came of it. Arguments are left out, so a reworded query with the same result is a repeat.
func likeness(spans []*Span) string {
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
