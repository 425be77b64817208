package runs

import (
	"math"
	"sync"

	"github.com/dizgin/dizgin/runs/guard"
	"github.com/dizgin/dizgin/runs/kernel"
)

// habits learns what each tenant's calls to a model are like on this node, for the calls that end without usage.
// A workflow's own figures come first, and the tenant's fill in the rest.
type habits struct {
	mu       sync.Mutex
	byCaller map[caller]*habit
}

type habit struct {
	output, brought     average
	cached, warmed      cacheShare
	beyond, mostBrought peak
}

type cacheShare struct{ input, cached average }

func (c *cacheShare) add(s guard.Sample) {
	c.input.add(s.Input)
	c.cached.add(s.Cached)
}

func (c cacheShare) percent() int64 { return int64(100 * c.cached.mean / max(1, c.input.mean)) }

// average follows about the last habitWindow values.
type average struct{ count, mean, variance float64 }

const habitWindow = 64

func (a *average) add(value int64) {
	a.count = min(a.count+1, habitWindow)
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

func (h *habits) learn(c *Commit) {
	for _, charge := range c.Charges {
		if charge.Sample != (guard.Sample{}) {
			h.add(caller{c.Tenant, c.Workflow, callee{model: charge.Model}}, charge.Sample, c.At)
			h.add(caller{tenant: c.Tenant, callee: callee{model: charge.Model}}, charge.Sample, c.At)
		}
	}
}

func (h *habits) add(who caller, s guard.Sample, at int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	one := h.byCaller[who]
	if one == nil {
		if h.byCaller == nil || len(h.byCaller) >= maxCallers {
			h.byCaller = map[caller]*habit{}
		}
		one = &habit{}
		h.byCaller[who] = one
	}
	// An answer that a low cap cut says only that a whole one is longer.
	if s.Output > 0 && (!s.Truncated || one.output.count > 0 && float64(s.Output) > one.output.mean) {
		one.output.add(s.Output)
	}
	if s.Brought > 0 {
		one.brought.add(s.Brought)
	}
	if s.Cold {
		one.warmed.add(s)
	} else if s.Input > 0 {
		one.cached.add(s)
	}
	one.beyond.add(s.Beyond, at)
	one.mostBrought.add(s.MostBrought, at)
}

func (h *habits) usual(task kernel.Header, model string, at int64) guard.Usual {
	h.mu.Lock()
	defer h.mu.Unlock()
	own, tenants := h.byCaller[caller{task.Tenant, task.Workflow, callee{model: model}}], h.byCaller[caller{tenant: task.Tenant, callee: callee{model: model}}]
	return own.usual(at).Or(tenants.usual(at))
}

func (h *habit) usual(at int64) guard.Usual {
	if h == nil {
		return guard.Usual{}
	}
	return guard.Usual{
		Output: h.output.leaningHigh(), Beyond: h.beyond.of(at), Brought: h.brought.leaningHigh(), MostBrought: h.mostBrought.of(at),
		Cached: h.cached.percent(), Warmed: h.warmed.percent(),
	}
}
