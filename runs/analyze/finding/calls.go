package finding

import (
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/dizgin/dizgin/runs/kernel"
)

// A context counts as growing once it has doubled over this many handoffs, and is large enough to matter.
const (
	fewestHandoffs  = 3
	smallestContext = 2000
)

func (s Sample) growingContext() (f Finding) {
	var largest int64
	for _, t := range s.Traces {
		var sizes []int64
		rises := 0
		for _, e := range t.Events {
			if e.Type != kernel.Handoff || e.Run != t.ID || e.Edge.ContextTokens == 0 || e.Edge.Via != kernel.ViaTransfer && e.Edge.Via != kernel.ViaNext {
				continue
			}
			if len(sizes) > 0 && e.Edge.ContextTokens > sizes[len(sizes)-1] {
				rises++
			}
			sizes = append(sizes, e.Edge.ContextTokens)
		}
		if len(sizes) < fewestHandoffs || 4*rises < 3*(len(sizes)-1) {
			continue
		}
		first, last := sizes[0], sizes[len(sizes)-1]
		if last < max(2*first, smallestContext) {
			continue
		}
		if f.addExample(t.ID); last > largest {
			largest, f.Kind, f.Title = last, GrowingContext, "The context grows with every handoff"
			f.Evidence = fmt.Sprintf("Over %d handoffs of one task it went from %s to %s tokens, and every later call pays for them again.",
				len(sizes), humanize.Comma(first), humanize.Comma(last))
			f.Change = "Hand the next agent the fields that it needs, not the conversation so far."
			if t.Hosted {
				f.Change = "Narrow the target's `input` schema and its `reads`, and keep conclusions in the task record, not raw material."
			}
		}
	}
	return f
}

// fewestRepeats keeps one chance repeat from being a finding.
const fewestRepeats = 3

func (s Sample) cacheable() (f Finding) {
	calls, repeats, shown := map[string]int{}, map[string]int{}, map[string][]string{}
	// A cache would keep a run that waits on a tool from ever seeing the change.
	polled := map[string]bool{}
	for _, t := range s.Traces {
		for c := range t.polls() {
			polled[c.tool] = true
		}
	}
	for _, t := range s.Traces {
		// As the cache does, this remembers a run's own reads until it writes.
		made := map[string]map[call]bool{}
		for _, e := range t.Events {
			if e.Type == kernel.ToolCalled && e.Effect != 0 {
				delete(made, e.Run)
			}
			if !t.Hosted || !isFirstRead(e) || polled[e.Tool] || !s.Uncached(e.Tool) {
				continue
			}
			if calls[e.Tool]++; e.Duplicate && made[e.Run][call{e.Tool, e.Input}] {
				repeats[e.Tool]++
				shown[e.Tool] = append(shown[e.Tool], t.ID)
			} else if made[e.Run] == nil {
				made[e.Run] = map[call]bool{}
			}
			made[e.Run][call{e.Tool, e.Input}] = true
		}
	}
	tool := commonest(repeats)
	if repeats[tool] < fewestRepeats || repeats[tool]*5 < calls[tool] {
		return Finding{}
	}
	for _, run := range shown[tool] {
		f.addExample(run)
	}
	f.Kind, f.Title = Cacheable, fmt.Sprintf("The tool %s is worth caching", tool)
	f.Evidence = fmt.Sprintf("In %s, %d of its %d calls (%s) repeated one that the same run had made, with no write between.",
		s.phrase(), repeats[tool], calls[tool], percent(repeats[tool], calls[tool]))
	f.Change = fmt.Sprintf("If its answer does not change within a run, set `cache: true` on %s in dizgin.yaml.", tool)
	return f
}

// Unnamed is a guarded run that is over, and that its program gave no name.
type Unnamed struct {
	ID, Key string
	Calls   int
}

// fewestRuns of a key are needed to say anything about its traffic.
const fewestRuns = 20

// ScatteredKeys finds the keys whose requests each became a run of their own.
func ScatteredKeys(workflow string, runs []Unnamed) (found []Finding) {
	all, single := map[string]int{}, map[string][]string{}
	for _, run := range runs {
		if all[run.Key]++; run.Calls <= 1 {
			single[run.Key] = append(single[run.Key], run.ID)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(single)) {
		if count := len(single[key]); count >= fewestRuns && count*10 >= all[key]*9 {
			found = append(found, Finding{
				Kind: OneCallRuns, Workflow: workflow, Runs: single[key][:mostShown],
				Title:    fmt.Sprintf("The traffic of key %s falls into one-call runs", key),
				Evidence: fmt.Sprintf("%d of its latest %d runs had one call. Loop rules and a run's budget cannot see across runs, and the cost per task is that of a call.", count, all[key]),
				Change:   "If these calls belong to larger jobs, name each job with the `X-Dizgin-Run` header, or wrap it in `dizgin.run()`.",
			})
		}
	}
	return found
}
