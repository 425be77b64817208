package backtest

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/internal/stats"
	"github.com/dizgin/dizgin/runs/kernel"
)

// History is what some limits would have done to stored tasks.
type History struct {
	Runs      Share `json:"runs"`
	Loops     Share `json:"loops"`
	Successes Share `json:"successes" doc:"Those stopped are the mistakes."`
	Freed     int   `json:"freed" doc:"Tasks that tripped where these limits would have let them go on."`
	Skipped   int   `json:"skipped" doc:"Tasks that were recorded under other rules or without their payloads."`
	CutShort  bool  `json:"cut_short,omitempty" doc:"The records were too long to try as many tasks as were asked for."`

	Tokens      int64        `json:"tokens"`
	Cost        money.Micros `json:"cost_micros"`
	SavedTokens int64        `json:"saved_tokens"`
	SavedCost   money.Micros `json:"saved_micros"`

	Times []stats.Shift `json:"time_ms" doc:"p50, p95 and p99 of whole tasks, with bootstrap intervals."`
	Costs []stats.Shift `json:"task_cost_micros"`

	Suggestions []Suggestion `json:"suggestions"`
	Outcomes    []Outcome    `json:"outcomes" doc:"Every task tried: stopped successes first, then by what is saved."`
}

// Suggestion is limits that would have let a workflow's successes through, with room to spare.
type Suggestion struct {
	Workflow  string        `json:"workflow"`
	Successes int           `json:"successes" doc:"How many it rests on."`
	Limits    limits.Limits `json:"limits"`
}

// Add counts one task.
func (h *History) Add(o Outcome) {
	stopped := o.StoppedAt != nil
	h.Runs.count(true, stopped)
	h.Loops.count(o.Loop, stopped)
	h.Successes.count(o.Status == kernel.Succeeded, stopped)
	if o.Freed {
		h.Freed++
	}
	h.Tokens, h.Cost, h.SavedTokens, h.SavedCost = h.Tokens+o.Tokens, h.Cost+o.Cost, h.SavedTokens+o.SavedTokens, h.SavedCost+o.SavedCost
	h.Outcomes = append(h.Outcomes, o)
}

// Finish works out the percentiles and the suggestions.
func (h *History) Finish() {
	if len(h.Outcomes) == 0 {
		return
	}
	var timeWas, timeIs, costWas, costIs []float64
	needs := map[string][]limits.Limits{}
	for _, o := range h.Outcomes {
		timeWas, timeIs = append(timeWas, float64(o.ElapsedMs)), append(timeIs, float64(o.ElapsedMs-o.SavedMs))
		costWas, costIs = append(costWas, float64(o.Cost)), append(costIs, float64(o.Cost-o.SavedCost))
		if o.Status == kernel.Succeeded {
			needs[o.Workflow] = append(needs[o.Workflow], o.needed)
		}
	}
	h.Times, h.Costs = stats.Shifts(timeWas, timeIs, 50, 95, 99), stats.Shifts(costWas, costIs, 50, 95, 99)
	for _, name := range slices.Sorted(maps.Keys(needs)) {
		if successes := len(needs[name]); successes >= FewestSuccesses {
			h.Suggestions = append(h.Suggestions, Suggestion{name, successes, suggest(needs[name])})
		}
	}
	slices.SortStableFunc(h.Outcomes, func(a, b Outcome) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(b.SavedCost, a.SavedCost))
	})
}

func (o Outcome) rank() int {
	switch {
	case o.StoppedAt != nil && o.Status == kernel.Succeeded:
		return 0
	case o.StoppedAt != nil:
		return 1
	case o.Freed:
		return 2
	}
	return 3
}

// Affected lists the tasks that would have been stopped or let go on.
func (h History) Affected() []Outcome { return h.Outcomes[:h.Runs.Stopped+h.Freed] }

// FewestSuccesses is how many a workflow needs for a suggestion.
const FewestSuccesses = 20

// suggest is half as much again as the 99th percentile of what the successes needed, reservations included.
func suggest(needs []limits.Limits) limits.Limits {
	room := func(of func(limits.Limits) float64) float64 {
		values := make([]float64, len(needs))
		for i, need := range needs {
			values[i] = of(need)
		}
		return roundUp(1.5 * stats.Percentile(values, 99))
	}
	return limits.Limits{
		Steps:     int(room(func(l limits.Limits) float64 { return float64(l.Steps) })),
		ToolCalls: int(room(func(l limits.Limits) float64 { return float64(l.ToolCalls) })),
		Handoffs:  int(room(func(l limits.Limits) float64 { return float64(l.Handoffs) })),
		Tokens:    int64(room(func(l limits.Limits) float64 { return float64(l.Tokens) })),
		CostUSD:   room(func(l limits.Limits) float64 { return l.CostUSD * 100 }) / 100,
		// A provider's bad minute should not stop a job that is usually quick.
		Deadline: max(time.Minute, time.Duration(room(func(l limits.Limits) float64 { return l.Deadline.Seconds() }))*time.Second),
	}
}

// roundUp gives a whole number with two significant digits.
func roundUp(value float64) float64 {
	unit := math.Pow(10, max(0, math.Floor(math.Log10(max(value, 1)))-1))
	return math.Ceil(value/unit) * unit
}

// Caveats says in sentences what the figures leave out.
func (h History) Caveats() (caveats []string) {
	if h.Freed > 0 {
		caveats = append(caveats, fmt.Sprintf("These limits would have let %s go on past a real trip. What that would have cost is not in the record, nor in these figures.",
			english.Plural(h.Freed, "run", "")))
	}
	if h.Skipped > 0 {
		caveats = append(caveats, fmt.Sprintf("Left out: %s recorded under other rules or without payloads.", english.Plural(h.Skipped, "run", "")))
	}
	if h.CutShort {
		caveats = append(caveats, fmt.Sprintf("The records are long, so only the latest %s could be tried.", english.Plural(h.Runs.Of, "run", "")))
	}
	return caveats
}
