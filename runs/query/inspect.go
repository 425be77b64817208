package query

import (
	"context"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/runs/guard"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
)

// Inspection is a run as it stands and how near its task is to each limit. Unlike Get, it costs the same whatever the output's size.
type Inspection struct {
	view.Run
	Gauges []Gauge
	// Guarded is set on a guarded run and on its sub-agents. TaskStatus is that of the root.
	Guarded    bool
	TaskStatus kernel.Status
}

// Gauge is one limit, named by the reason that it trips with. Cost is in micro-dollars and time in milliseconds.
type Gauge struct {
	Reason                guard.Reason
	Used, Reserved, Limit int64
	Scope                 Scope
}

// Scope is what a Gauge counts.
type Scope int

const (
	WholeTask Scope = iota
	// LargestShard is for a limit that applies to each shard by itself.
	LargestShard
	// RootAlone leaves out what the root's children used.
	RootAlone
	// LongestThread is among the threads of the inspected run. A top-level one counts from a person's last new message.
	LongestThread
	// SincePerson leaves out what was used before a person's last new message.
	SincePerson
)

// Inspect returns a run without its output.
func (r *Reader) Inspect(ctx context.Context, who auth.Principal, id string) (Inspection, error) {
	run, task, err := r.current(ctx, who, id)
	if err != nil {
		return Inspection{}, err
	}
	gauges, err := r.gauges(ctx, task, run)
	return Inspection{Run: run.For(who), Gauges: gauges, Guarded: task.Session != nil, TaskStatus: task.Root.Status}, err
}

// measures are a figure for each reason in measured.
type measures [6]int64

var measured = [...]guard.Reason{guard.TokenBudget, guard.StepLimit, guard.ToolCallLimit, guard.EffectLimit, guard.HandoffLimit, guard.Deadline}

func usageMeasures(u kernel.Usage, steps int, elapsedMs int64) measures {
	return measures{u.Tokens(), int64(steps), int64(u.ToolCalls), int64(u.Effects), int64(u.Handoffs), elapsedMs}
}

func limitMeasures(l limits.Limits) measures {
	return measures{l.Tokens, int64(l.Steps), int64(l.ToolCalls), int64(l.Effects), int64(l.Handoffs), l.Deadline.Milliseconds()}
}

func (r *Reader) gauges(ctx context.Context, t *kernel.Task, run view.Run) ([]Gauge, error) {
	root := t.Root
	gauges := []Gauge{{Reason: guard.CostBudget, Used: int64(t.CostUsed()), Reserved: int64(root.Usage.Reserved), Limit: int64(money.FromUSD(t.Limits.CostUSD))}}
	if t.CostUsed() < root.Usage.Cost {
		gauges[0].Scope = SincePerson
	}
	_, steps := t.StepsOf(root)
	used, limit, declared := usageMeasures(root.Usage, steps, root.ElapsedMs), limitMeasures(t.Limits), limitMeasures(t.Declared)
	var sharded, largest measures
	if t.Sharded != nil {
		sharded = usageMeasures(*t.Sharded, 0, t.ShardedMs)
		var err error
		if largest, err = r.largestShard(ctx, t); err != nil {
			return nil, err
		}
	}
	for i, reason := range measured {
		g := Gauge{Reason: reason, Used: used[i], Limit: limit[i]}
		switch isSteps := reason == guard.StepLimit; {
		case t.Sharded != nil && (declared[i] == 0 || isSteps): // A hosted task's steps are always counted run by run.
			g.Scope, g.Used = LargestShard, max(used[i]-sharded[i], largest[i])
		case isSteps && t.Session != nil && declared[i] == 0:
			g.Scope, g.Used = LongestThread, int64(longestThread(t, run))
		case isSteps && steps < root.Usage.Steps:
			g.Scope = RootAlone
		case reason == guard.TokenBudget:
			g.Reserved = root.Usage.ReservedTokens
		}
		gauges = append(gauges, g)
	}
	return gauges, nil
}

// longestThread leaves out a thread that was stopped alone, since it does not bring its run any nearer to the limit.
func longestThread(t *kernel.Task, run view.Run) int {
	steps, kept := 0, false
	for r, thread := range t.Threads() {
		if r.ID != run.ID {
			continue
		}
		if kept = true; thread.Stop == nil || r.Status.Over() {
			steps = max(steps, thread.Steps)
		}
	}
	if !kept {
		return run.Usage.Steps // An old sub-agent has left the state.
	}
	return steps
}

func (r *Reader) largestShard(ctx context.Context, t *kernel.Task) (most measures, err error) {
	err = r.db.QueryRow(ctx, `
		SELECT COALESCE(max(input_tokens + output_tokens), 0), COALESCE(max(steps), 0), COALESCE(max(tool_calls), 0),
		       COALESCE(max(effects), 0), COALESCE(max(handoffs), 0), COALESCE(max(elapsed_ms), 0)
		FROM runs WHERE root_id = $1 AND kind = 'shard'`, t.ID).Scan(&most[0], &most[1], &most[2], &most[3], &most[4], &most[5])
	// The rows of open shards lag behind the state.
	for run := range t.Root.Tree() {
		if run.Kind == kernel.Shard {
			for i, used := range usageMeasures(run.Usage, run.Steps, run.ElapsedMs) {
				most[i] = max(most[i], used)
			}
		}
	}
	return most, err
}
