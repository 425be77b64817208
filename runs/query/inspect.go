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
}

// Gauge is one limit, named by the reason that it trips with. Cost is in micro-dollars and time in milliseconds.
type Gauge struct {
	Reason                guard.Reason
	Used, Reserved, Limit int64
	// PerShard is set where the limit applies to each shard by itself. Used is then the most that any has used.
	PerShard bool
}

// Inspect returns a run without its output.
func (r *Reader) Inspect(ctx context.Context, who auth.Principal, id string) (Inspection, error) {
	run, task, err := r.current(ctx, who, id)
	if err != nil {
		return Inspection{}, err
	}
	gauges, err := r.gauges(ctx, task)
	return Inspection{Run: run.For(who), Gauges: gauges}, err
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

func (r *Reader) gauges(ctx context.Context, t *kernel.Task) ([]Gauge, error) {
	root := t.Root
	gauges := []Gauge{{Reason: guard.CostBudget, Used: int64(t.CostUsed()), Reserved: int64(root.Usage.Reserved), Limit: int64(money.FromUSD(t.Limits.CostUSD))}}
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
		// Steps are always counted run by run.
		if g.PerShard = t.Sharded != nil && (declared[i] == 0 || reason == guard.StepLimit); g.PerShard {
			g.Used = max(used[i]-sharded[i], largest[i])
		} else if reason == guard.TokenBudget {
			g.Reserved = root.Usage.ReservedTokens
		}
		gauges = append(gauges, g)
	}
	return gauges, nil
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
