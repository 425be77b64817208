package alerts

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/runs/guard"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/store"
)

const (
	rememberedTrips = 10_000
	// mostNamed bounds the rows of a tenant's minute on one node, since gateway callers choose workflow names.
	// Later names are counted together, under an empty one.
	mostNamed = 100
	// keptMinutes covers the longest look back: three whole windows, from the end of a fourth.
	keptMinutes = (sloWindows + 1) * sloMinutes
)

// source is a workflow version as one tenant runs it.
type source struct {
	tenant, workflow, version string
	guarded                   bool
}

type bucket struct {
	minute int64
	source
}

// figures count root runs. timed are those with an slo that ended, and slow those of them that took longer.
type figures struct{ started, looped, timed, slow int64 }

func (f figures) plus(g figures) figures {
	return figures{f.started + g.started, f.looped + g.looped, f.timed + g.timed, f.slow + g.slow}
}

func minuteOf(at time.Time) int64 { return at.Unix() / 60 }

func (m *Monitor) count(c *store.Commit) {
	var f figures
	if c.Started() {
		f.started = 1
	}
	for i := range c.Events {
		switch e := &c.Events[i]; {
		case e.Type == kernel.Tripped && guard.Reason(e.Reason).IsLoop():
			if counted, _ := m.looped.ContainsOrAdd(c.ID, struct{}{}); !counted {
				f.looped = 1
			}
		case e.Type == kernel.RunEnded && e.Run == "" && c.Root.Kind == kernel.Hosted:
			if slo := m.Versions.SLO(c.Workflow, c.Version); slo > 0 {
				if f.timed = 1; c.Root.ElapsedMs > slo.Milliseconds() {
					f.slow = 1
				}
			}
		}
	}
	if f == (figures{}) {
		return
	}
	b := bucket{minuteOf(time.UnixMilli(c.At)), source{c.Tenant, c.Workflow, c.Version, c.Root.Kind == kernel.Guarded}}
	m.mu.Lock()
	defer m.mu.Unlock()
	if b.guarded && !m.hasRoomFor(b) {
		b.workflow, b.version = "", ""
	}
	m.unsaved[b] = m.unsaved[b].plus(f)
}

func (m *Monitor) hasRoomFor(b bucket) bool {
	if b.minute > m.namedMinute {
		m.namedMinute = b.minute
		clear(m.named)
	}
	if m.named[b.tenant] == nil {
		m.named[b.tenant] = map[[2]string]bool{}
	}
	names, name := m.named[b.tenant], [2]string{b.workflow, b.version}
	if len(names) < mostNamed {
		names[name] = true
	}
	return names[name]
}

var addCounts = db.NewInsert("alert_counts", []string{
	"minute BIGINT", "tenant TEXT", "guarded BOOLEAN", "workflow TEXT", "version TEXT", "started BIGINT", "looped BIGINT", "timed BIGINT", "slow BIGINT",
}, `ON CONFLICT (minute, tenant, guarded, workflow, version) DO UPDATE SET started = alert_counts.started + excluded.started,
    looped = alert_counts.looped + excluded.looped, timed = alert_counts.timed + excluded.timed, slow = alert_counts.slow + excluded.slow`)

// Save adds this node's counts to the database's. They stay out of the runs' own commits, which they
// would slow, so a crash loses those of the last few seconds.
func (m *Monitor) Save(ctx context.Context) error {
	m.mu.Lock()
	saving := m.unsaved
	m.unsaved = map[bucket]figures{}
	m.mu.Unlock()

	oldest := minuteOf(m.Store.Now()) - keptMinutes
	maps.DeleteFunc(saving, func(b bucket, _ figures) bool { return b.minute < oldest })
	if len(saving) == 0 {
		return nil
	}
	var rows [][]any
	for _, b := range slices.SortedFunc(maps.Keys(saving), byLockOrder) {
		f := saving[b]
		rows = append(rows, []any{b.minute, b.tenant, b.guarded, b.workflow, b.version, f.started, f.looped, f.timed, f.slow})
	}
	err := m.board.db.Write(ctx, func(tx *db.Tx) error {
		if _, err := tx.Exec(ctx, `DELETE FROM alert_counts WHERE minute < $1`, oldest); err != nil {
			return err
		}
		return tx.Insert(ctx, addCounts, rows)
	})
	if err != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		for b, f := range saving {
			m.unsaved[b] = m.unsaved[b].plus(f)
		}
	}
	return err
}

func byLockOrder(a, b bucket) int {
	return cmp.Or(cmp.Compare(a.minute, b.minute), cmp.Compare(a.tenant, b.tenant), cmp.Compare(a.workflow, b.workflow),
		cmp.Compare(a.version, b.version), cmp.Compare(strconv.FormatBool(a.guarded), strconv.FormatBool(b.guarded)))
}

// total is a workflow version's figures over some minutes. A hosted version is one thing for all tenants, and has
// a tenant only if that one alone ran it. A gateway workflow is only a name, so each tenant's is its own.
type total struct {
	source
	figures
}

// totals sums the minutes from from, up to but not including to, and keeps the sums that meet a condition.
func (m *Monitor) totals(ctx context.Context, from, to int64, having string) ([]total, error) {
	return db.All(ctx, m.board.db, db.Into(func(t *total) []any {
		return []any{&t.tenant, &t.guarded, &t.workflow, &t.version, &t.started, &t.looped, &t.timed, &t.slow}
	}), `SELECT CASE WHEN min(tenant) = max(tenant) THEN min(tenant) ELSE '' END, guarded, workflow, version, sum(started), sum(looped), sum(timed), sum(slow)
	    FROM alert_counts WHERE minute >= $1 AND minute < $2
	    GROUP BY guarded, workflow, version, CASE WHEN guarded THEN tenant ELSE '' END HAVING `+having, from, to)
}
