package runs

import (
	"slices"
	"sync"
)

// latencies keeps the p95 of each model's and tool's recent calls on this node, for the deadline rule.
// Each tenant's workflow has its own, since how long a call takes depends on what is asked.
type latencies struct {
	mu       sync.Mutex
	byCaller map[caller]*recentCalls
}

type callee struct{ model, tool string }

type caller struct {
	tenant, workflow string
	callee
}

type recentCalls struct {
	durations []int64
	p95, at   int64
}

const (
	// latencyWindow calls make one estimate. It goes stale, so a past slow spell cannot refuse calls for ever.
	latencyWindow  = 40
	latencyFreshMs = 5 * 60 * 1000
	// maxCallers bounds the table, since gateway callers choose the names.
	maxCallers = 8192
)

func (l *latencies) learn(c *Commit) {
	for _, charge := range c.Charges {
		if !charge.Failed && !charge.Cached {
			l.add(caller{c.Tenant, c.Workflow, callee{charge.Model, charge.Tool}}, charge.DurationMs, c.At)
		}
	}
}

func (l *latencies) add(who caller, durationMs, at int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	calls := l.byCaller[who]
	if calls == nil {
		if l.byCaller == nil || len(l.byCaller) >= maxCallers {
			l.byCaller = map[caller]*recentCalls{}
		}
		calls = &recentCalls{}
		l.byCaller[who] = calls
	}
	if calls.durations = append(calls.durations, durationMs); len(calls.durations) == latencyWindow {
		slices.Sort(calls.durations)
		calls.p95, calls.at, calls.durations = calls.durations[latencyWindow*95/100-1], at, calls.durations[:0]
	}
}

func (l *latencies) usual(who caller, at int64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if calls := l.byCaller[who]; calls != nil && at-calls.at < latencyFreshMs {
		return calls.p95
	}
	return 0
}
