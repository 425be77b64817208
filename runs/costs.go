package runs

import (
	"cmp"
	"context"
	"strconv"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/runs/cost"
)

// Costs breaks down the spend that the caller sees.
func (s *Service) Costs(ctx context.Context, who auth.Principal, q cost.Query) (_ cost.Breakdown, err error) {
	if q.Tenant, err = who.Scope(q.Tenant); err != nil {
		return cost.Breakdown{}, err
	}
	return s.Ledger.Breakdown(ctx, q)
}

// Burns says how fast one tenant, or each that the caller sees, is using its budgets.
func (s *Service) Burns(ctx context.Context, who auth.Principal, tenant string) (burns []cost.Burn, err error) {
	if tenant, err = who.Scope(tenant); err != nil {
		return nil, err
	}
	for _, name := range s.Config.TenantNames() {
		if tenant == "" || tenant == name {
			burn, err := s.Ledger.Burn(ctx, name, s.Now())
			if err != nil {
				return nil, err
			}
			burns = append(burns, burn)
		}
	}
	return burns, nil
}

// calledBy lists the models and tools that a task has had an answer or a failure from.
func (s *Service) calledBy(ctx context.Context, task string) (calls []callee, err error) {
	var tally []byte
	if err := s.DB.QueryRow(ctx, `SELECT tally FROM tasks WHERE id = $1`, task).Scan(&tally); err != nil {
		return nil, err
	}
	parts, err := cost.Tally(tally).Parts()
	for _, part := range parts {
		calls = append(calls, callee{model: part.Model, tool: part.Tool})
	}
	return calls, err
}

const (
	isOver      = "status NOT IN ('queued', 'running', 'waiting')"
	newestFirst = "id DESC"
	oldestFirst = "id"
)

// rootsWhere lists the root runs behind a query that meet a condition, unfiltered. The caller has scoped the query's tenant.
func (s *Service) rootsWhere(ctx context.Context, q cost.Query, condition, order string, most int) ([]Run, error) {
	f := Filter{Workflow: q.Workflow, Version: q.Version}
	if q.From != 0 {
		f.From = q.From.Start()
	}
	if q.To != 0 {
		f.To = (q.To + 1).Start()
	}
	index, err := s.bestIndex(ctx, f, q.Tenant)
	if err != nil {
		return nil, err
	}
	where := f.query(q.Tenant)
	where.Where(condition)
	return db.All(ctx, s.DB, scanRun, selectRuns+s.DB.IndexedBy(index)+where.SQL()+" ORDER BY "+order+" LIMIT "+strconv.Itoa(most), where.Args()...)
}

// Waste names a cost figure that only some runs add to.
type Waste string

// The figures that runs can be listed by.
const (
	LoopWaste         Waste = "loop"
	RetryWaste        Waste = "retry"
	DuplicateWaste    Waste = "duplicate"
	UnsuccessfulWaste Waste = "unsuccessful"
	EstimatedSpend    Waste = "estimated"
)

// condition matches nothing for a name that it does not know.
func (w Waste) condition() string {
	if w == UnsuccessfulWaste {
		return "status IN ('stopped', 'failed', 'cancelled')"
	}
	columns := map[Waste]string{LoopWaste: "wasted_tokens", RetryWaste: "retries", DuplicateWaste: "duplicate_calls", EstimatedSpend: "estimated_micros"}
	return "wasted_tokens + retries + duplicate_calls + estimated_micros > 0 AND " + cmp.Or(columns[w], "0") + " > 0"
}
