package runs

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/runs/cost"
	"github.com/dizgin/dizgin/runs/kernel"
)

// Filter narrows List; the zero value matches every root run.
type Filter struct {
	Tenant, Workflow, Version, Reason, Name, StartedBy string
	Status                                             kernel.Status
	Kind                                               kernel.Kind
	WaitsOn                                            kernel.Wait
	// Waste keeps the runs behind one of the cost figures.
	Waste Waste
	// From and To bound when the run began; From is included and To is not.
	From, To time.Time
	// Task lists that task's children instead of roots.
	Task string
	listing.Paging
}

// List returns runs, newest first, without their outputs.
func (s *Service) List(ctx context.Context, who auth.Principal, f Filter) (listing.Page[Run], error) {
	tenant, err := who.Scope(f.Tenant)
	if err != nil {
		return listing.Page[Run]{}, err
	}
	index, err := s.bestIndex(ctx, f, tenant)
	if err != nil {
		return listing.Page[Run]{}, err
	}
	q := f.query(tenant)
	// The page's ids are found first, so that an index alone can test the filters.
	ids, args := "SELECT id FROM runs"+s.DB.IndexedBy(index)+q.Page(newestFirst, f.Paging), append(q.Args(), f.Task)
	rows, err := db.All(ctx, s.DB, scanRun, fmt.Sprintf("%s WHERE root_id = $%d AND id IN (%s) ORDER BY %s", selectRuns, len(args), ids, newestFirst), args...)
	if err != nil {
		return listing.Page[Run]{}, err
	}
	page := listing.Of(rows, f.Paging, func(r Run) string { return r.ID })
	var root owner
	if f.Task != "" {
		if root, err = s.ownerFor(ctx, who, f.Task); err != nil {
			return listing.Page[Run]{}, err
		}
	}
	var task storedTask
	for i, run := range page.Items {
		if f.Task != "" {
			run.owner = root
		}
		if !run.Status.Over() {
			if task.Task == nil || task.ID != run.Task {
				if task, err = s.readTask(ctx, run.Task); err != nil {
					return listing.Page[Run]{}, err
				}
			}
			run = task.update(run)
		}
		page.Items[i] = run.For(who)
	}
	return page, nil
}

// The partial indexes on runs apply only where their conditions are spelt out.
func (f Filter) query(tenant string) *listing.Query {
	var q listing.Query
	if f.Task == "" {
		q.Where("root_id = ''")
	}
	q.Given("root_id = ?", f.Task)
	q.Given("tenant = ?", tenant)
	q.Given("workflow = ?", f.Workflow)
	q.Given("version <> '' AND version = ?", f.Version)
	q.Given("status = ?", string(f.Status))
	q.Given("reason <> '' AND reason = ?", f.Reason)
	q.Given("name <> '' AND name = ?", f.Name)
	q.Given("status = 'waiting' AND waits_on = ?", string(f.WaitsOn))
	q.Given("kind = ?", string(f.Kind))
	q.Given("started_by = ?", f.StartedBy)
	q.Given("id < ?", f.After)
	if f.Waste != "" {
		q.Where(f.Waste.condition())
	}
	if !f.From.IsZero() {
		q.Where("id >= ?", FirstID(f.From))
	}
	if !f.To.IsZero() {
		q.Where("id < ?", FirstID(f.To))
	}
	return &q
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

// whereIn keeps the rows whose column has one of the values, of which there must be some.
func whereIn[T ~string](q *listing.Query, column string, values []T) {
	args := make([]any, len(values))
	for i, value := range values {
		args[i] = string(value)
	}
	q.Where(column+" IN (?"+strings.Repeat(", ?", len(values)-1)+")", args...)
}
