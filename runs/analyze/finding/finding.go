// Package finding reads a few traces of a workflow and says, in plain words, what could be cheaper and how.
// It is pure. A finding names workflows, steps, tools and columns, and never quotes a value, so a viewer may read it.
package finding

import (
	"fmt"
	"slices"

	"github.com/dizgin/dizgin/runs/kernel"
)

// Kind is the stable code of a Finding.
type Kind string

// The kinds.
const (
	DuplicateCalls  Kind = "duplicate_calls"
	HeavyShard      Kind = "heavy_shard"
	MergeRejections Kind = "merge_rejections"
	GrowingContext  Kind = "growing_context"
	LowConfidence   Kind = "low_confidence"
	Cacheable       Kind = "cacheable_tool"
	OneCallRuns     Kind = "one_call_runs"
)

// Finding is one thing worth changing.
type Finding struct {
	Kind     Kind     `json:"kind" enum:"duplicate_calls,heavy_shard,merge_rejections,growing_context,low_confidence,cacheable_tool,one_call_runs"`
	Workflow string   `json:"workflow"`
	Version  string   `json:"version,omitempty"`
	Title    string   `json:"title"`
	Evidence string   `json:"evidence" doc:"The figures, from a sample of the latest tasks."`
	Change   string   `json:"change" doc:"What to do about it."`
	Runs     []string `json:"runs" doc:"A few runs that show it."`
}

const mostShown = 3

// addExample names a run that shows the finding, unless there are enough.
func (f *Finding) addExample(run string) {
	if len(f.Runs) < mostShown && !slices.Contains(f.Runs, run) {
		f.Runs = append(f.Runs, run)
	}
}

// Trace is one task's events, or the first of them.
type Trace struct {
	ID     string
	Hosted bool
	Events []kernel.Event
	// Payload gives nil for one that cannot be had.
	Payload func(kernel.Ref) []byte
}

// Sample is some of the latest traces of one workflow version.
type Sample struct {
	Workflow, Version string
	Traces            []Trace
	// Uncached reports whether a tool still has no cache.
	Uncached func(tool string) bool
	// ShardedBy is a fan-out step's shard_by.
	ShardedBy func(step string) string
}

// Findings gives all that one sample can show.
func (s Sample) Findings() (found []Finding) {
	for _, look := range []func() Finding{s.duplicateCalls, s.heavyShard, s.mergeRejections, s.growingContext, s.cacheable} {
		if f := look(); f.Kind != "" {
			f.Workflow, f.Version = s.Workflow, s.Version
			found = append(found, f)
		}
	}
	return found
}

// phrase names the sample in a sentence.
func (s Sample) phrase() string {
	if len(s.Traces) == 1 {
		return "the latest task"
	}
	return fmt.Sprintf("the latest %d tasks", len(s.Traces))
}

func percent(part, whole int) string { return fmt.Sprintf("%.0f%%", 100*float64(part)/float64(whole)) }

// commonest gives the key with the highest count, and of equals the first by name.
func commonest(counts map[string]int) (top string) {
	for key, count := range counts {
		if count > counts[top] || count == counts[top] && key < top {
			top = key
		}
	}
	return top
}
