package api

import (
	"context"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
)

// reviewAPI lists and decides review items.
type reviewAPI struct {
	reviews  *runs.Reviews
	commands *runs.Commands
}

func (a reviewAPI) reviewRoutes(to *API) {
	handle(to, op("GET /reviews", "list-reviews", "List open review items, soonest deadline first, or closed ones"), a.listReviews)
	handle(to, op("GET /reviews/causes", "list-review-causes", "Count the open items by cause"), a.listCauses)
	handle(to, op("GET /reviews/{id}", "get-review", "Get a review item"), a.getReview)
	handle(to, op("POST /reviews/claim", "claim-next-review", "Claim the most urgent item that nobody else has"), a.claimNext)
	handle(to, op("POST /reviews/{id}/claim", "claim-review", "Claim an item, or renew the claim"), a.claimReview)
	handle(to, op("POST /reviews/{id}/approve", "approve-review", "Accept an item as it is"), a.decide(kernel.Approve))
	handle(to, op("POST /reviews/{id}/edit", "edit-review", "Accept an item with another value"), a.decide(kernel.Edit))
	handle(to, op("POST /reviews/{id}/reject", "reject-review", "Refuse an item"), a.decide(kernel.Reject))
	handle(to, op("POST /reviews/{id}/retry", "retry-review", "Have an item's work done again"), a.decide(kernel.Retry))
	handle(to, op("POST /reviews/bulk", "decide-reviews", "Give one answer to the low- and medium-risk items of a cause, or to the writes that a restore put in doubt"), a.decideBulk)
	handle(to, op("POST /runs/{id}/finish-now", "finish-run-now", "Stop waiting for a run's undecided records"), a.finishNow)
}

// ReviewPath is embedded in the input of a route under /reviews/{id}.
type ReviewPath struct {
	ID string `path:"id" doc:"A review item's id."`
}

type listReviewsInput struct {
	review.Filter
	Status string `query:"status" doc:"Default: open. Also closed, all, approved, edited, rejected, retried, expired or withdrawn."`
	Paging
}

func (a reviewAPI) listReviews(ctx context.Context, who auth.Principal, in *listReviewsInput) (listing.Page[*review.Item], error) {
	return a.reviews.List(ctx, who, review.Query{Filter: in.Filter, Status: in.Status, Paging: in.paging()})
}

func (a reviewAPI) listCauses(ctx context.Context, who auth.Principal, in *review.Filter) (listing.Page[review.Cause], error) {
	return whole(a.reviews.Causes(ctx, who, *in))
}

func (a reviewAPI) getReview(ctx context.Context, who auth.Principal, in *ReviewPath) (*review.Item, error) {
	return a.reviews.Get(ctx, who, in.ID)
}

type nextReview struct {
	Item *review.Item `json:"item,omitempty" doc:"Absent when every open item is someone else's, or there is none."`
}

func (a reviewAPI) claimNext(ctx context.Context, who auth.Principal, in *struct{ Body *review.Next }) (next nextReview, err error) {
	next.Item, err = a.reviews.Next(ctx, who, given(in.Body))
	return next, err
}

func (a reviewAPI) claimReview(ctx context.Context, who auth.Principal, in *ReviewPath) (*review.Item, error) {
	return a.reviews.Claim(ctx, who, in.ID)
}

type decideInput struct {
	ReviewPath
	Body review.Command
}

func (a reviewAPI) decide(action kernel.Action) func(context.Context, auth.Principal, *decideInput) (*review.Item, error) {
	return func(ctx context.Context, who auth.Principal, in *decideInput) (*review.Item, error) {
		in.Body.Action = action
		return a.reviews.Decide(ctx, who, in.ID, in.Body)
	}
}

func (a reviewAPI) decideBulk(ctx context.Context, who auth.Principal, in *struct{ Body review.Bulk }) (runs.BulkResult, error) {
	return a.reviews.DecideAll(ctx, who, in.Body)
}

func (a reviewAPI) finishNow(ctx context.Context, who auth.Principal, in *commandInput) (view.Run, error) {
	return a.commands.FinishNow(ctx, who, in.ID, given(in.Body).Reason)
}
