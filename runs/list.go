package runs

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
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
	rows, err := db.All(ctx, s.DB, scanRun, selectRuns+s.DB.IndexedBy(index)+q.Page("id DESC", f.Paging), q.Args()...)
	if err != nil {
		return listing.Page[Run]{}, err
	}
	page := listing.Of(rows, f.Paging, func(r Run) string { return r.ID })
	var task storedTask
	for i, run := range page.Items {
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

// fewRuns is as many rows as a list reads in a few tens of milliseconds.
const fewRuns = 10_000

// A lead is one of a list's filters, alone, and the index that has its runs in order.
type lead struct {
	index  string
	filter Filter
}

// leads begins with those that test what a run's status changes, which the other indexes do not hold.
func (f Filter) leads(tenant string) (leads []lead, changing int) {
	add := func(index string, alone Filter) {
		if alone != (Filter{}) {
			alone.From, alone.To, alone.After = f.From, f.To, f.After
			leads = append(leads, lead{index, alone})
		}
	}
	if f.Waste == UnsuccessfulWaste {
		add("runs_by_status", Filter{Waste: f.Waste})
	} else {
		add("runs_with_waste", Filter{Waste: f.Waste})
	}
	add("runs_by_status", Filter{Status: f.Status, WaitsOn: f.WaitsOn})
	add("runs_by_reason", Filter{Reason: f.Reason})
	changing = len(leads)
	add("runs_by_starter", Filter{StartedBy: f.StartedBy})
	add("runs_by_version", Filter{Version: f.Version})
	add("runs_by_workflow", Filter{Workflow: f.Workflow})
	add("runs_by_tenant", Filter{Tenant: tenant})
	add("runs_by_kind", Filter{Kind: f.Kind})
	return leads, changing
}

// bestIndex picks the index to read: that of a filter which few runs pass, or else one that can test the other filters by itself.
func (s *Service) bestIndex(ctx context.Context, f Filter, tenant string) (string, error) {
	leads, changing := f.leads(tenant)
	switch {
	case f.Task != "" || s.DB.Shared():
		return "", nil
	case f.Name != "":
		return "runs_by_name", nil
	case len(leads) == 0:
		return "", nil
	case len(leads) == 1:
		return leads[0].index, nil
	}
	// The further back a filter's newest few runs reach, the rarer it is.
	reaches := make([]string, len(leads))
	for i, l := range leads {
		q := l.filter.query(l.filter.Tenant)
		err := s.DB.QueryRow(ctx, "SELECT id FROM runs"+s.DB.IndexedBy(l.index)+q.SQL()+" ORDER BY id DESC LIMIT 1 OFFSET "+strconv.Itoa(fewRuns), q.Args()...).Scan(&reaches[i])
		if errors.Is(err, sql.ErrNoRows) {
			return l.index, nil
		} else if err != nil {
			return "", err
		}
	}
	if changing > 0 {
		reaches = reaches[:changing]
	} else if f.StartedBy != "" {
		reaches = reaches[:1]
	}
	return leads[slices.Index(reaches, slices.Min(reaches))].index, nil
}
