package analyze

import (
	"context"
	"slices"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/runs/analyze/finding"
	"github.com/dizgin/dizgin/runs/cost"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/query"
	"github.com/dizgin/dizgin/runs/view"
)

// Findings read this much, however many tasks are stored: the dearest workflows, the latest tasks of each, and their first events.
const (
	sampledWorkflows = 10
	sampledTasks     = 6
	sampledEvents    = 400
	sampledUnnamed   = 100
)

// Findings says what could be cheaper among the tasks of a query, the dearest workflow first.
func (a *Analyst) Findings(ctx context.Context, who auth.Principal, q cost.Query) (found []finding.Finding, err error) {
	workflows, err := a.costs.Breakdown(ctx, who, q.By(cost.Workflow))
	if err != nil {
		return nil, err
	}
	reader := sampler{Analyst: a, ctx: ctx, who: who}
	for _, item := range workflows.Items[:min(len(workflows.Items), sampledWorkflows)] {
		q.Workflow = item.Name(cost.Workflow)
		found = append(found, reader.findings(q)...)
	}
	return found, reader.err
}

// sampler reads traces for findings. Once a read has failed it gives nothing, and err says why.
type sampler struct {
	*Analyst
	who auth.Principal
	ctx context.Context
	err error
}

func (s *sampler) findings(q cost.Query) (found []finding.Finding) {
	latest := s.tasks(q, query.Pick{Most: sampledTasks})
	traces := s.traces(latest)
	var samples []finding.Sample
	for i, task := range latest {
		at := slices.IndexFunc(samples, func(sample finding.Sample) bool { return sample.Version == task.Version })
		if at < 0 {
			at, samples = len(samples), append(samples, s.sampleOf(task))
		}
		samples[at].Traces = append(samples[at].Traces, traces[i])
	}
	for _, sample := range samples {
		found = append(found, sample.Findings()...)
	}
	found = append(found, finding.RisingDoubt(q.Workflow, traces, func() []finding.Trace {
		earliest := s.tasks(q, query.Pick{Most: sampledTasks, Oldest: true})
		return s.traces(slices.DeleteFunc(earliest, func(task view.Run) bool { return task.ID >= latest[len(latest)-1].ID }))
	})...)
	if !slices.ContainsFunc(latest, isUnnamed) {
		return found
	}
	var unnamed []finding.Unnamed
	for _, task := range s.tasks(q, query.Pick{Most: sampledUnnamed}) {
		if isUnnamed(task) {
			unnamed = append(unnamed, finding.Unnamed{ID: task.ID, Key: task.StartedBy, Calls: task.Usage.Steps})
		}
	}
	return append(found, finding.ScatteredKeys(q.Workflow, unnamed)...)
}

func isUnnamed(task view.Run) bool { return task.Kind == kernel.Guarded && task.Name == "" }

// tasks gives those that are over or wait on a person, as a fan-out with doubtful records does for hours.
func (s *sampler) tasks(q cost.Query, pick query.Pick) (tasks []view.Run) {
	if pick.OrReviewed = true; s.err == nil {
		tasks, s.err = s.reader.Sample(s.ctx, s.who, q, pick)
	}
	return tasks
}

func (s *sampler) sampleOf(task view.Run) finding.Sample {
	return finding.Sample{
		Workflow: task.Workflow, Version: task.Version,
		Uncached: func(name string) bool {
			tool, err := s.tools.Tool(name)
			return err != nil || !tool.Cache // A node that only reads knows no tools.
		},
		ShardedBy: func(id string) string {
			w, err := s.versions.Get(s.ctx, task.Workflow, task.Version)
			if err != nil || w.Step(id) == nil || w.Step(id).FanOut == nil {
				return ""
			}
			return w.Step(id).FanOut.ShardBy
		},
	}
}

func (s *sampler) traces(tasks []view.Run) []finding.Trace {
	traces := make([]finding.Trace, len(tasks))
	for i, task := range tasks {
		traces[i] = finding.Trace{ID: task.ID, Hosted: task.Kind == kernel.Hosted, Payload: s.store.Payloads(s.ctx, task.ID).Get}
		for e, err := range s.store.Events(s.ctx, task.ID, 0) {
			if err != nil {
				s.err = err
			} else if traces[i].Events = append(traces[i].Events, e.Event); e.Seq >= sampledEvents {
				break
			}
		}
	}
	return traces
}
