package query

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/runs/guard"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
)

// TripWindow is how far back an Overview looks for trips.
const TripWindow = time.Hour

// Counts stop at these sizes, so that an overview takes no longer on a crowded server.
const (
	mostCounted        = 10_000
	mostTripsPerReason = 500
)

// Overview is what someone on call needs to know of the runs.
type Overview struct {
	// Unused is set until there has been a run that the caller may see.
	Unused          bool
	Running, Queued Tally
	// Burning is the worst of the runs at work, and Burn what all of those examined spend a minute.
	Burning []Burning
	Burn    money.Micros
	Waiting []Wait
	Trips   []Trips
}

// Tally is a count that may have stopped early.
type Tally struct {
	Count int
	More  bool
}

// Add joins two tallies.
func (t Tally) Add(u Tally) Tally { return Tally{t.Count + u.Count, t.More || u.More} }

// Wait counts the runs that wait for one cause.
type Wait struct {
	On     kernel.Wait
	Reason string
	Count  int
	// Since is when the one that has waited longest began to.
	Since time.Time
}

// Trips counts the runs of one workflow version that the guard stopped, or is holding, for one reason.
type Trips struct {
	Tally
	Workflow, Version string
	Reason            guard.Reason
	Wasted            money.Micros
	// Run is the newest of them, and At the time of the latest trip.
	Run string
	At  time.Time
}

// Overview reads the state of the runs that the caller sees. Finished runs do not slow it down.
func (r *Reader) Overview(ctx context.Context, who auth.Principal) (o Overview, err error) {
	if err := who.Require(auth.ReadFigures); err != nil {
		return o, err
	}
	newest, err := r.List(ctx, who, Filter{Paging: listing.Paging{Limit: 1}})
	if o.Unused = len(newest.Items) == 0; o.Unused || err != nil {
		return o, err
	}
	if o.Running, err = r.countRoots(ctx, who.Tenant, kernel.Running); err != nil {
		return o, err
	}
	if o.Queued, err = r.countRoots(ctx, who.Tenant, kernel.Queued); err != nil {
		return o, err
	}
	if o.Burning, o.Burn, err = r.burning(ctx, who); err != nil {
		return o, err
	}
	if o.Waiting, err = r.waits(ctx, who.Tenant); err != nil {
		return o, err
	}
	o.Trips, err = r.recentTrips(ctx, who.Tenant)
	return o, err
}

// rootsOf selects a tenant's roots, or everyone's.
func rootsOf(tenant, condition string, values ...any) *listing.Query {
	var q listing.Query
	q.Where("root_id = '' AND "+condition, values...)
	q.Given("tenant = ?", tenant)
	return &q
}

func (r *Reader) countRoots(ctx context.Context, tenant string, status kernel.Status) (t Tally, err error) {
	q := rootsOf(tenant, "status = ?", string(status))
	err = r.db.QueryRow(ctx, `SELECT COUNT(*) FROM (SELECT 1 FROM runs`+r.db.IndexedBy("runs_by_status")+q.SQL()+
		` LIMIT `+strconv.Itoa(mostCounted+1)+`) counted`, q.Args()...).Scan(&t.Count)
	return Tally{min(t.Count, mostCounted), t.Count > mostCounted}, err
}

// waits reads the index of waiting runs and no row.
func (r *Reader) waits(ctx context.Context, tenant string) ([]Wait, error) {
	q := rootsOf(tenant, "waits_on <> ''")
	waits, err := db.All(ctx, r.db, db.Into(func(w *Wait) []any {
		return []any{&w.On, &w.Reason, &w.Count, db.Time(&w.Since)}
	}), `SELECT waits_on, reason, COUNT(*), MIN(updated_at) FROM runs`+r.db.IndexedBy("runs_by_wait")+q.SQL()+` GROUP BY waits_on, reason`, q.Args()...)
	slices.SortFunc(waits, func(a, b Wait) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.On, b.On), cmp.Compare(a.Reason, b.Reason))
	})
	return waits, err
}

// recentTrips lists the largest groups first. It looks among the runs of the last day.
func (r *Reader) recentTrips(ctx context.Context, tenant string) (all []Trips, err error) {
	now := r.store.Now()
	for _, reason := range guard.Reasons() {
		q := rootsOf(tenant, "reason <> '' AND reason = ? AND id >= ?", string(reason), view.FirstID(now.Add(-24*time.Hour)))
		trips, err := db.All(ctx, r.db, db.Into(func(t *Trips) []any {
			t.Reason, t.Count = reason, 1
			return []any{&t.Run, &t.Workflow, &t.Version, &t.Wasted, db.Time(&t.At)}
		}), `SELECT id, workflow, version, wasted_micros, updated_at FROM runs`+r.db.IndexedBy("runs_by_reason")+
			q.Page(newestFirst, listing.Paging{Limit: mostTripsPerReason}), q.Args()...)
		if err != nil {
			return nil, err
		}
		all = append(all, byVersion(trips, now.Add(-TripWindow))...)
	}
	slices.SortStableFunc(all, func(a, b Trips) int { return cmp.Or(b.Count-a.Count, b.At.Compare(a.At)) })
	return all, nil
}

// byVersion merges single trips, which come newest first and with one too many if there are more.
func byVersion(trips []Trips, since time.Time) (groups []Trips) {
	more := len(trips) > mostTripsPerReason && trips[mostTripsPerReason].At.After(since)
	places := map[[2]string]int{}
	for _, trip := range trips[:min(len(trips), mostTripsPerReason)] {
		if !trip.At.After(since) {
			continue
		}
		place, known := places[[2]string{trip.Workflow, trip.Version}]
		if !known {
			trip.More, places[[2]string{trip.Workflow, trip.Version}] = more, len(groups)
			groups = append(groups, trip)
			continue
		}
		group := &groups[place]
		group.Count++
		group.Wasted += trip.Wasted
		if trip.At.After(group.At) {
			group.At = trip.At
		}
	}
	return groups
}
