package review

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/kernel"
)

// Filter selects items. An empty field selects all.
type Filter struct {
	Run      string `query:"run" json:"run,omitempty" doc:"Items of this run's task."`
	Tenant   string `query:"tenant" json:"tenant,omitempty"`
	Workflow string `query:"workflow" json:"workflow,omitempty"`
	Step     string `query:"step" json:"step,omitempty"`
	Kind     string `query:"kind" json:"kind,omitempty" doc:"record, breaker, approval or effect."`
	Risk     string `query:"risk" json:"risk,omitempty" doc:"low, medium or high."`
	Cause    string `query:"cause" json:"cause,omitempty" doc:"Such as review, approval or no_progress."`
}

// Query asks for a page of items.
type Query struct {
	Filter
	// Status is "open" by default. It may be any Status, "closed" or "all".
	Status string
	listing.Paging
}

// byDeadline keeps a task's items in the order in which it asked.
const byDeadline = "due_at, task, number"

// beyond is the condition for the items that come after one in an order. That item may have closed since.
func beyond(order, comparison string) string {
	return fmt.Sprintf("(%s) %s (SELECT %[1]s FROM review_items WHERE id = ?)", order, comparison)
}

// where starts from a condition on the status. That is literal text, so that the partial indexes apply.
func (f Filter) where(who auth.Principal, status string) (*listing.Query, error) {
	if err := who.Require(auth.ReadFigures); err != nil {
		return nil, err
	}
	tenant, err := who.Scope(f.Tenant)
	var q listing.Query
	q.Where(status)
	q.Given("task = ?", f.Run)
	q.Given("tenant = ?", tenant)
	q.Given("workflow = ?", f.Workflow)
	q.Given("step = ?", f.Step)
	q.Given("kind = ?", f.Kind)
	q.Given("risk = ?", f.Risk)
	q.Given("cause = ?", f.Cause)
	return &q, cmp.Or(err, oneOf("kind", f.Kind, "record", "breaker", "approval", "effect"), oneOf("risk", f.Risk, "low", "medium", "high"))
}

const isOpen = `status = 'open'`

func oneOf(name, value string, allowed ...string) error {
	if value == "" || slices.Contains(allowed, value) {
		return nil
	}
	return problem.New(problem.Invalid, "invalid_filter", "The %s is one of %s, not %q.", name, strings.Join(allowed, ", "), value)
}

// List gives a page of items: the soonest deadline first, or of closed ones, the latest first.
func (q *Queue) List(ctx context.Context, who auth.Principal, query Query) (page listing.Page[*Item], err error) {
	if err := oneOf("status", query.Status, "open", "closed", "all", "approved", "edited", "rejected", "retried", "expired", "withdrawn"); err != nil {
		return page, err
	}
	status, exactly, order, after := isOpen, "", byDeadline, beyond(byDeadline, ">")
	switch query.Status {
	case "", "open":
	case "all":
		status = "TRUE"
	default:
		if query.Status != "closed" {
			exactly = query.Status
		}
		status, order, after = `status <> 'open'`, "closed_at DESC, task DESC, number DESC", beyond("closed_at, task, number", "<")
	}
	where, err := query.where(who, status)
	if err != nil {
		return page, err
	}
	if err := q.checkCursor(ctx, who, query.After); err != nil {
		return page, err
	}
	where.Given("status = ?", exactly)
	where.Given(after, query.After)
	return q.page(ctx, where, order, query.Paging)
}

func (q *Queue) checkCursor(ctx context.Context, who auth.Principal, after string) (err error) {
	if after != "" {
		_, err = q.Get(ctx, who, after)
	}
	if problem.Is(err, problem.NotFound) {
		return problem.New(problem.Invalid, "invalid_cursor", "after must be the id of a review item, such as a page's next; %q is not.", after)
	}
	return err
}

func (q *Queue) page(ctx context.Context, where *listing.Query, order string, paging listing.Paging) (listing.Page[*Item], error) {
	// The page is picked first, so that an order with no index sorts ids and not whole items.
	items, err := db.All(ctx, q.db, scanItem,
		selectItems+` WHERE id IN (SELECT id FROM review_items`+where.Page(order, paging)+`) ORDER BY `+order, where.Args()...)
	return listing.Of(items, paging, func(i *Item) string { return i.ID }), err
}

// PastMaxWait gives a page of the open items whose maximum wait is over, from after that item.
func (q *Queue) PastMaxWait(ctx context.Context, now time.Time, after string) (listing.Page[*Item], error) {
	const order = "expires_at, id"
	var where listing.Query
	where.Where(isOpen+" AND expires_at > 0 AND expires_at <= ?", now.UnixMilli())
	where.Given(beyond(order, ">"), after)
	return q.page(ctx, &where, order, listing.Paging{Limit: listing.MaxLimit})
}

// CountOpen counts the open items that the caller sees. It is cheap enough for every page.
func (q *Queue) CountOpen(ctx context.Context, who auth.Principal) (count int, err error) {
	where, err := Filter{}.where(who, isOpen)
	if err == nil {
		err = q.db.QueryRow(ctx, `SELECT count(*) FROM review_items`+q.db.IndexedBy("review_items_by_queue")+where.SQL(), where.Args()...).Scan(&count)
	}
	return count, err
}

// Cause is the open items that were asked for one reason at one place.
type Cause struct {
	Tenant   string          `json:"tenant"`
	Workflow string          `json:"workflow"`
	Step     string          `json:"step,omitempty"`
	Kind     kernel.ItemKind `json:"kind"`
	Risk     kernel.Risk     `json:"risk"`
	Cause    string          `json:"cause"`
	Count    int             `json:"count"`
	Overdue  int             `json:"overdue" doc:"How many are past their SLA."`
	DueAt    time.Time       `json:"due_at" doc:"The soonest deadline."`
	OldestAt time.Time       `json:"oldest_at"`
	NewestAt time.Time       `json:"newest_at" doc:"Send it as a bulk decision's opened_until, to spare items that came later."`
	// Options are the bulk decisions that it takes: none at high risk, unless the cause is a restore.
	Options []Option `json:"options"`
}

// Causes counts the open items by cause, the soonest deadline first.
func (q *Queue) Causes(ctx context.Context, who auth.Principal, f Filter, now time.Time) ([]Cause, error) {
	where, err := f.where(who, isOpen)
	if err != nil {
		return nil, err
	}
	const group = "tenant, workflow, step, kind, cause"
	args := append(where.Args(), now.UnixMilli())
	return db.All(ctx, q.db, func(row db.Scanner) (cause Cause, err error) {
		var due, oldest, newest int64
		err = row.Scan(&cause.Tenant, &cause.Workflow, &cause.Step, &cause.Kind, &cause.Cause, &cause.Count, &cause.Overdue, &due, &oldest, &newest)
		cause.Risk, cause.Options = cause.Kind.Risk(), bulkOptions(cause.Kind, cause.Cause)
		cause.DueAt, cause.OldestAt, cause.NewestAt = timeOf(due), timeOf(oldest), timeOf(newest)
		return cause, err
	}, fmt.Sprintf(`SELECT %s, count(*), count(*) FILTER (WHERE due_at <= $%d), min(due_at), min(opened_at), max(opened_at)
		FROM review_items%s GROUP BY tenant, risk, kind, workflow, step, cause ORDER BY min(due_at), %[1]s`, group, len(args), where.SQL()), args...)
}
