package store

import (
	"math"
	"slices"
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

type cacheShare struct{ input, cached average }

func (c *cacheShare) add(s guard.Sample) {
	c.input.add(s.Input)
	c.cached.add(s.Cached)
}

func (c cacheShare) percent() int64 { return int64(100 * c.cached.mean / max(1, c.input.mean)) }

// average follows about the last averageWindow values.
type average struct{ count, mean, variance float64 }

const averageWindow = 64

func (a *average) add(value int64) {
	a.count = min(a.count+1, averageWindow)
	off := float64(value) - a.mean
	a.mean += off / a.count
	a.variance = (1 - 1/a.count) * (a.variance + off*off/a.count)
}

// leaningHigh is above the mean by half the spread, so that the errors of many guesses do not add up to less than the bill.
func (a average) leaningHigh() int64 {
	return int64(math.Ceil(a.mean + min(math.Sqrt(a.variance), a.mean)/2))
}

// peak is the highest value of the last hour or so. It must lapse, since it can refuse the very calls that would correct it.
type peak struct{ value, at int64 }

const peakMs = 60 * 60 * 1000

func (p peak) of(at int64) int64 {
	if at-p.at > peakMs {
		return 0
	}
	return p.value
}

func (p *peak) add(value, at int64) {
	if value > 0 && value >= p.of(at) {
		*p = peak{value, at}
	}
}

// latency is the p95 of the last latencyWindow calls. It goes stale, so a past slow spell cannot refuse calls for ever.
type latency struct {
	durations []int64
	p95, at   int64
}

const latencyWindow, latencyFreshMs = 40, 5 * 60 * 1000

func (l *latency) add(durationMs, at int64) {
	if l.durations = append(l.durations, durationMs); len(l.durations) == latencyWindow {
		slices.Sort(l.durations)
		l.p95, l.at, l.durations = l.durations[latencyWindow*95/100-1], at, l.durations[:0]
	}
}
