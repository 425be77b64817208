package store

import (
	"sync"

	"github.com/dizgin/dizgin/runs/guard"
	"github.com/dizgin/dizgin/runs/kernel"
)

// usualCalls learns what calls are like on this node: how long they take, for the deadline rule, and what a model
// uses, for the calls that end without usage. Each tenant's workflow has its own figures, since they depend on what is asked.
type usualCalls struct {
	mu       sync.Mutex
	byCaller map[caller]*usualCall
}

// caller is who calls one model or tool. With no workflow, it is the whole tenant.
type caller struct{ tenant, workflow, model, tool string }

// maxCallers bounds the table, since gateway callers choose the names.
const maxCallers = 8192

type usualCall struct {
	output, brought     average
	cached, warmed      cacheShare
	beyond, mostBrought peak
	latency             latency
}

func (u *usualCalls) learn(c *Commit) {
	if len(c.Charges) == 0 {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, charge := range c.Charges {
		own := u.of(caller{c.Tenant, c.Workflow, charge.Model, charge.Tool})
		if !charge.Failed && !charge.Cached {
			own.latency.add(charge.DurationMs, c.At)
		}
		if charge.Sample != (guard.Sample{}) {
			own.add(charge.Sample, c.At)
			u.of(caller{tenant: c.Tenant, model: charge.Model}).add(charge.Sample, c.At)
		}
	}
}

func (u *usualCalls) of(who caller) *usualCall {
	if u.byCaller[who] == nil {
		if u.byCaller == nil || len(u.byCaller) >= maxCallers {
			u.byCaller = map[caller]*usualCall{}
		}
		u.byCaller[who] = &usualCall{}
	}
	return u.byCaller[who]
}

// model gives a model's usual tokens and time. The workflow's own figures come first, and the tenant's fill in the rest.
func (u *usualCalls) model(task kernel.Header, model string, at int64) (guard.Usual, int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	own, tenants := u.byCaller[caller{task.Tenant, task.Workflow, model, ""}], u.byCaller[caller{tenant: task.Tenant, model: model}]
	return own.tokens(at).Or(tenants.tokens(at)), own.ms(at)
}

func (u *usualCalls) toolMs(task kernel.Header, tool string, at int64) int64 {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.byCaller[caller{task.Tenant, task.Workflow, "", tool}].ms(at)
}

func (u *usualCall) add(s guard.Sample, at int64) {
	// An answer that a low cap cut says only that a whole one is longer.
	if s.Output > 0 && (!s.Truncated || u.output.count > 0 && float64(s.Output) > u.output.mean) {
		u.output.add(s.Output)
	}
	if s.Brought > 0 {
		u.brought.add(s.Brought)
	}
	if s.Cold {
		u.warmed.add(s)
	} else if s.Input > 0 {
		u.cached.add(s)
	}
	u.beyond.add(s.Beyond, at)
	u.mostBrought.add(s.MostBrought, at)
}

func (u *usualCall) tokens(at int64) guard.Usual {
	if u == nil {
		return guard.Usual{}
	}
	return guard.Usual{
		Output: u.output.leaningHigh(), Beyond: u.beyond.of(at), Brought: u.brought.leaningHigh(), MostBrought: u.mostBrought.of(at),
		Cached: u.cached.percent(), Warmed: u.warmed.percent(),
	}
}

func (u *usualCall) ms(at int64) int64 {
	if u == nil || at-u.latency.at >= latencyFreshMs {
		return 0
	}
	return u.latency.p95
}
