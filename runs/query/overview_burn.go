package query

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/store"
	"github.com/dizgin/dizgin/runs/view"
)

// burnWindowMs is the unit of a burn rate, and the time over which a call's weight in it fades.
const burnWindowMs = 60_000

const (
	mostBurning = 12
	// mostExamined bounds each source of candidates.
	mostExamined = 100
)

// Burning is a run at work.
type Burning struct {
	view.Run
	// Burn is what it spends a minute: lately if this node has seen that, and else on average.
	Burn money.Micros
}

// burning ranks the runs at work: those that stall first, then by what they spend. Most open runs
// can be gateway runs that made one call and went quiet, so it examines only the likely ones.
func (r *Reader) burning(ctx context.Context, who auth.Principal) (worst []Burning, total money.Micros, err error) {
	now := r.store.Now().UnixMilli()
	lately := r.spenders.rates(now, who)
	candidates, err := r.atWork(ctx, who.Tenant)
	if err != nil {
		return nil, 0, err
	}
	candidates = slices.AppendSeq(candidates, maps.Keys(lately))
	slices.Sort(candidates)
	roots, err := r.store.Roots(ctx, slices.Compact(candidates))
	if err != nil {
		return nil, 0, err
	}
	for _, root := range roots {
		if root.Status != kernel.Running {
			continue
		}
		run := Burning{root.For(who), money.Micros(cmp.Or(lately[root.ID], averageBurn(root, now)))}
		worst, total = append(worst, run), total+run.Burn
	}
	stall := func(b Burning) int { return max(b.Streak, view.StallingStreak-1) }
	slices.SortFunc(worst, func(a, b Burning) int {
		return cmp.Or(stall(b)-stall(a), cmp.Compare(b.Burn, a.Burn), cmp.Compare(b.Usage.Reserved, a.Usage.Reserved), cmp.Compare(a.ID, b.ID))
	})
	return worst[:min(len(worst), mostBurning)], total, nil
}

// atWork lists tasks with a call in flight on any node, the oldest first, and then the newest that are running.
func (r *Reader) atWork(ctx context.Context, tenant string) ([]string, error) {
	var q listing.Query
	q.Where("owner <> ''")
	q.Given("(SELECT tenant FROM runs WHERE root_id = '' AND runs.id = tasks.id) = ?", tenant)
	// Ordered by an expression, so that the index of owners is read and not every task by id.
	calling, err := db.All(ctx, r.db, db.Value[string], `SELECT id FROM tasks`+q.Page("id || ''", listing.Paging{Limit: mostExamined}), q.Args()...)
	if err != nil {
		return nil, err
	}
	running := rootsOf(tenant, "status = 'running'")
	newest, err := db.All(ctx, r.db, db.Value[string], `SELECT id FROM runs`+r.db.IndexedBy("runs_by_status")+
		running.Page(newestFirst, listing.Paging{Limit: mostBurning}), running.Args()...)
	return append(calling, newest...), err
}

// spenders remembers the tasks that lately spent or stalled most on this node, so that one is found
// between its calls too. Each task has one slot by its hash, and the worse task keeps it.
type spenders struct {
	mu    sync.Mutex
	slots [256]spender
}

type spender struct {
	task, tenant string
	stalling     bool
	// burn is its rate as of that time.
	burn float64
	at   int64
}

func (s spender) burnAt(now int64) float64 {
	return s.burn * math.Exp(float64(min(s.at-now, 0))/burnWindowMs)
}

func (s spender) stale(now int64) bool { return now-s.at > 2*burnWindowMs }

func (s spender) worseThan(other spender) bool {
	if s.stalling != other.stalling {
		return s.stalling
	}
	return s.burn > other.burnAt(s.at)
}

// averageBurn never takes a rate from less than a minute, which would make much of one quick call.
func averageBurn(r view.Run, now int64) float64 {
	return float64(r.Usage.Cost) * burnWindowMs / float64(max(now-r.CreatedAt.UnixMilli(), burnWindowMs))
}

func (p *spenders) learn(c *store.Commit) {
	running := c.Root.Status == kernel.Running
	if running && len(c.Charges) == 0 {
		return
	}
	seen := spender{c.ID, c.Tenant, c.Root.Stalling(), averageBurn(c.Root, c.At), c.At}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch slot := &p.slots[xxh3.HashString(c.ID)%uint64(len(p.slots))]; {
	case slot.task == c.ID && !running:
		*slot = spender{}
	case slot.task == c.ID:
		seen.burn = slot.burnAt(c.At)
		for _, charge := range c.Charges {
			seen.burn += float64(charge.Cost)
		}
		*slot = seen
	case running && (slot.stale(c.At) || seen.worseThan(*slot)):
		*slot = seen
	}
}

func (p *spenders) rates(now int64, who auth.Principal) map[string]float64 {
	rates := map[string]float64{}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, slot := range &p.slots {
		if !slot.stale(now) && who.Sees(slot.tenant) {
			rates[slot.task] = slot.burnAt(now)
		}
	}
	return rates
}
