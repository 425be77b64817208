package runs

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs/store"
	"github.com/dizgin/dizgin/runs/view"
)

// Decide carries out a reviewer's command and returns the item as it closed. The same command
// sent again returns the same. A stale one gets a Conflict whose Current is the *review.Item as it is now.
func (r *Reviews) Decide(ctx context.Context, who auth.Principal, id string, c review.Command) (*review.Item, error) {
	item, err := r.queue.Get(ctx, who, id)
	if err != nil {
		return nil, err
	}
	if err := r.decideItem(ctx, who, item, c); err != nil {
		return nil, err
	}
	return r.Get(ctx, who, id)
}

// Check refuses a command for its form or its version as Decide would, and decides nothing.
// It returns an edit's value as it would be carried out. The schema and the tool's checks are left for the decision.
func (r *Reviews) Check(ctx context.Context, who auth.Principal, item *review.Item, c review.Command) ([]byte, error) {
	decision, err := r.decisionOn(ctx, who, item, c)
	if err != nil {
		return nil, err
	}
	if !decision.Fits(item) {
		return nil, item.Stale(c.Version)
	}
	return decision.Value, nil
}

func (r *Reviews) decisionOn(ctx context.Context, who auth.Principal, item *review.Item, c review.Command) (*review.Decision, error) {
	payloads := keptPayloads{r.store.Payloads(ctx, item.Task)}
	decision, err := item.Decide(who, r.store.Now(), c, payloads)
	return decision, cmp.Or(payloads.Err, err)
}

func (r *Reviews) decideItem(ctx context.Context, who auth.Principal, item *review.Item, c review.Command) error {
	decision, err := r.decisionOn(ctx, who, item, c)
	if err != nil {
		return err
	}
	if now := r.store.Now(); item.Lapsed(now) {
		// The sweep has not come yet, as after a restart. The deadline holds all the same.
		err = r.expire(ctx, item, now)
	} else if decision.Fits(item) {
		if err = r.commitReview(ctx, decision); err == nil {
			return nil
		}
	}
	// The kernel or the conditional update may notice a lost race first. Either way, the item says who won.
	switch current, readErr := r.Get(ctx, who, item.ID); {
	case readErr != nil:
		return cmp.Or(err, readErr)
	case decision.Repeats(current):
		return nil
	case !decision.Fits(current):
		return current.Stale(c.Version)
	}
	return err
}

func (r *Reviews) commitReview(ctx context.Context, d *review.Decision) error {
	_, err := r.store.Apply(ctx, store.Change{Task: d.Item.Task, Input: d.Input, With: d.Store})
	return err
}

// BulkResult says what came of a bulk decision.
type BulkResult struct {
	Decided int  `json:"decided"`
	Stale   int  `json:"stale" doc:"Items that something else closed first."`
	More    bool `json:"more" doc:"Set when more items match than one request takes. Send it again."`
}

// DecideAll gives one answer to the items of a cause that takes one. Each is its own decision, with its own audit entry.
func (r *Reviews) DecideAll(ctx context.Context, who auth.Principal, b review.Bulk) (result BulkResult, err error) {
	b.Run = view.TaskOf(b.Run)
	items, more, err := r.queue.Select(ctx, who, b)
	if err != nil {
		return result, err
	}
	result.More = more
	for _, itemErr := range inParallel(items, func(item *review.Item) error {
		return r.decideItem(ctx, who, item, review.Command{Action: b.Action, Version: item.Version, Reason: b.Reason})
	}) {
		switch {
		case itemErr == nil:
			result.Decided++
		case problem.Is(itemErr, problem.Conflict):
			result.Stale++
		default:
			err = cmp.Or(err, itemErr)
		}
	}
	return result, err
}

// Expire closes the items whose maximum wait is over at that time. With none, it costs one index probe.
func (r *Reviews) Expire(ctx context.Context, now time.Time) (failed error) {
	for after := new(""); after != nil; {
		page, err := r.queue.PastMaxWait(ctx, now, *after)
		if err != nil {
			return err
		}
		// One item that cannot be expired must not keep the others open.
		failed = cmp.Or(failed, cmp.Or(inParallel(page.Items, func(item *review.Item) error { return r.expire(ctx, item, now) })...))
		after = page.Next
	}
	return failed
}

func (r *Reviews) expire(ctx context.Context, item *review.Item, now time.Time) error {
	payloads := keptPayloads{r.store.Payloads(ctx, item.Task)}
	decision := item.Expire(now, payloads)
	err := payloads.Err
	if err == nil {
		err = r.commitReview(ctx, decision)
	}
	if err == nil {
		return nil
	}
	if current, readErr := r.queue.Get(ctx, auth.Principal{Role: auth.Viewer}, item.ID); readErr == nil && !decision.Fits(current) {
		return nil // a person, the end of the run or another node was first
	}
	return fmt.Errorf("expire review item %s: %w", item.ID, err)
}
