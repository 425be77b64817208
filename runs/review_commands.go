package runs

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs/kernel"
)

// DecideReview carries out a reviewer's command and returns the item as it closed. The same command
// sent again returns the same. A stale one gets a Conflict whose Current is the *review.Item as it is now.
func (s *Service) DecideReview(ctx context.Context, who auth.Principal, id string, c review.Command) (*review.Item, error) {
	item, err := s.Queue.Get(ctx, who, id)
	if err != nil {
		return nil, err
	}
	if err := s.decideItem(ctx, who, item, c); err != nil {
		return nil, err
	}
	return s.Review(ctx, who, id)
}

// CheckReview refuses a command for its form or its version as DecideReview would, and decides nothing.
// It returns an edit's value as it would be carried out. The schema and the tool's checks are left for the decision.
func (s *Service) CheckReview(ctx context.Context, who auth.Principal, item *review.Item, c review.Command) ([]byte, error) {
	decision, err := s.decisionOn(ctx, who, item, c)
	if err != nil {
		return nil, err
	}
	if !decision.Fits(item) {
		return nil, item.Stale(c.Version)
	}
	return decision.Value, nil
}

func (s *Service) decisionOn(ctx context.Context, who auth.Principal, item *review.Item, c review.Command) (*review.Decision, error) {
	payloads := keptPayloads{s.payloadsOf(ctx, item.Task)}
	decision, err := item.Decide(who, s.Now(), c, payloads)
	return decision, cmp.Or(payloads.err, err)
}

func (s *Service) decideItem(ctx context.Context, who auth.Principal, item *review.Item, c review.Command) error {
	decision, err := s.decisionOn(ctx, who, item, c)
	if err != nil {
		return err
	}
	if now := s.Now(); item.Lapsed(now) {
		// The sweep has not come yet, as after a restart. The deadline holds all the same.
		err = s.expire(ctx, item, now)
	} else if decision.Fits(item) {
		if err = s.commitReview(ctx, decision); err == nil {
			return nil
		}
	}
	// The kernel or the conditional update may notice a lost race first. Either way, the item says who won.
	switch current, readErr := s.Review(ctx, who, item.ID); {
	case readErr != nil:
		return cmp.Or(err, readErr)
	case decision.Repeats(current):
		return nil
	case !decision.Fits(current):
		return current.Stale(c.Version)
	}
	return err
}

func (s *Service) commitReview(ctx context.Context, d *review.Decision) error {
	_, err := s.Apply(ctx, Change{Task: d.Item.Task, Input: d.Input, With: d.Store})
	return err
}

// BulkResult says what came of a bulk decision.
type BulkResult struct {
	Decided int  `json:"decided"`
	Stale   int  `json:"stale" doc:"Items that something else closed first."`
	More    bool `json:"more" doc:"Set when more items match than one request takes. Send it again."`
}

// DecideReviews gives one answer to the items of a cause that takes one. Each is its own decision, with its own audit entry.
func (s *Service) DecideReviews(ctx context.Context, who auth.Principal, b review.Bulk) (result BulkResult, err error) {
	b.Run = TaskOf(b.Run)
	items, more, err := s.Queue.Select(ctx, who, b)
	if err != nil {
		return result, err
	}
	result.More = more
	for _, itemErr := range together(items, func(item *review.Item) error {
		return s.decideItem(ctx, who, item, review.Command{Action: b.Action, Version: item.Version, Reason: b.Reason})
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

// ExpireReviews closes the items whose maximum wait is over at that time. With none, it costs one index probe.
func (s *Service) ExpireReviews(ctx context.Context, now time.Time) (failed error) {
	for after := new(""); after != nil; {
		page, err := s.Queue.PastMaxWait(ctx, now, *after)
		if err != nil {
			return err
		}
		// One item that cannot be expired must not keep the others open.
		failed = cmp.Or(failed, cmp.Or(together(page.Items, func(item *review.Item) error { return s.expire(ctx, item, now) })...))
		after = page.Next
	}
	return failed
}

func (s *Service) expire(ctx context.Context, item *review.Item, now time.Time) error {
	payloads := keptPayloads{s.payloadsOf(ctx, item.Task)}
	decision := item.Expire(now, payloads)
	err := payloads.err
	if err == nil {
		err = s.commitReview(ctx, decision)
	}
	if err == nil {
		return nil
	}
	if current, readErr := s.Queue.Get(ctx, auth.Principal{Role: auth.Viewer}, item.ID); readErr == nil && !decision.Fits(current) {
		return nil // a person, the end of the run or another node was first
	}
	return fmt.Errorf("expire review item %s: %w", item.ID, err)
}

// FinishNow stops a task waiting for the records that nobody has decided yet. They are marked
// unreviewed, and the run ends stopped, with its report.
func (s *Service) FinishNow(ctx context.Context, who auth.Principal, id, reason string) (Run, error) {
	command := &kernel.Command{By: who.Name, Note: reason}
	return s.command(ctx, who, auth.Review, id, "run.finish_now", command, kernel.Input{FinishNow: command})
}

// sideBySide is enough transitions at once to share their commits, and too few to crowd out the runs at work.
const sideBySide = 64

// together does something for each of many, and returns the error of each.
func together[T any](all []T, do func(T) error) []error {
	errs := make([]error, len(all))
	var group errgroup.Group
	group.SetLimit(sideBySide)
	for i, one := range all {
		group.Go(func() error {
			errs[i] = do(one)
			return nil
		})
	}
	_ = group.Wait()
	return errs
}
