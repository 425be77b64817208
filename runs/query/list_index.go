package query

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strconv"
)

// fewRuns is as many rows as a list reads in a few tens of milliseconds.
const fewRuns = 10_000

// A candidate is one of a list's filters, alone, and the index that has its runs in order.
type candidate struct {
	index  string
	filter Filter
}

// candidates begins with those that test what a run's status changes, which the other indexes do not hold.
func (f Filter) candidates(tenant string) (candidates []candidate, changing int) {
	add := func(index string, alone Filter) {
		if alone != (Filter{}) {
			alone.From, alone.To, alone.After = f.From, f.To, f.After
			candidates = append(candidates, candidate{index, alone})
		}
	}
	if f.Waste == UnsuccessfulWaste {
		add("runs_by_status", Filter{Waste: f.Waste})
	} else {
		add("runs_with_waste", Filter{Waste: f.Waste})
	}
	add("runs_by_status", Filter{Status: f.Status, WaitsOn: f.WaitsOn})
	add("runs_by_reason", Filter{Reason: f.Reason})
	add("runs_by_switch", Filter{Switch: f.Switch})
	changing = len(candidates)
	add("runs_by_starter", Filter{StartedBy: f.StartedBy})
	add("runs_by_version", Filter{Version: f.Version})
	add("runs_by_workflow", Filter{Workflow: f.Workflow})
	add("runs_by_tenant", Filter{Tenant: tenant})
	add("runs_by_kind", Filter{Kind: f.Kind})
	return candidates, changing
}

// bestIndex picks the index to read: that of a filter which few runs pass, or else one that can test the other filters by itself.
func (r *Reader) bestIndex(ctx context.Context, f Filter, tenant string) (string, error) {
	candidates, changing := f.candidates(tenant)
	switch {
	case f.Task != "" || r.db.Shared():
		return "", nil
	case f.Name != "":
		return "runs_by_name", nil
	case len(candidates) == 0:
		return "", nil
	case len(candidates) == 1:
		return candidates[0].index, nil
	}
	// The further back a filter's newest few runs reach, the rarer it is.
	reaches := make([]string, len(candidates))
	for i, c := range candidates {
		q := c.filter.query(c.filter.Tenant)
		err := r.db.QueryRow(ctx, "SELECT id FROM runs"+r.db.IndexedBy(c.index)+q.SQL()+" ORDER BY id DESC LIMIT 1 OFFSET "+strconv.Itoa(fewRuns), q.Args()...).Scan(&reaches[i])
		if errors.Is(err, sql.ErrNoRows) {
			return c.index, nil
		} else if err != nil {
			return "", err
		}
	}
	if changing > 0 {
		reaches = reaches[:changing]
	} else if f.StartedBy != "" {
		reaches = reaches[:1]
	}
	return candidates[slices.Index(reaches, slices.Min(reaches))].index, nil
}
