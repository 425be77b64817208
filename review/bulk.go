package review

import (
	"context"
	"slices"
	"time"

	"github.com/dizgin/dizgin/internal/audit"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/kernel"
)

// Bulk gives one answer to the open items of one cause. High-risk items are never among them,
// except the writes that a restore has put in doubt, of which there may be thousands.
type Bulk struct {
	Filter
	Action      kernel.Action `json:"action" enum:"approve,reject,retry"`
	Reason      string        `json:"reason,omitempty"`
	OpenedUntil time.Time     `json:"opened_until,omitzero" required:"false" doc:"Spares the items that opened later, which the reviewer has not seen."`
}

func bulkOptions(kind kernel.ItemKind, cause string) []Option {
	switch {
	case cause == kernel.ReasonRestored:
		return []Option{{kernel.Approve, "They were all made"}, {kernel.Reject, "None was made; do not make them"}, {kernel.Retry, "None was made; make them now"}}
	case kind == kernel.RecordItem:
		return []Option{{kernel.Approve, "Keep all these answers"}, {kernel.Reject, "Mark them all rejected"}, {kernel.Retry, "Label them all again"}}
	case kind == kernel.BreakerItem:
		return []Option{{kernel.Approve, "Let them all go on"}, {kernel.Reject, "Stop all these runs"}, {kernel.Retry, "Redo their steps afresh"}}
	}
	return []Option{}
}

// Select gives the items that a bulk decision covers and that take its action, and whether there are more than one request takes.
func (q *Queue) Select(ctx context.Context, who auth.Principal, b Bulk) (items []*Item, more bool, err error) {
	if err := who.Require(auth.Review); err != nil {
		return nil, false, err
	}
	where, err := b.where(who, isOpen)
	switch {
	case err != nil:
		return nil, false, err
	case b.Cause == "":
		return nil, false, problem.New(problem.Invalid, "cause_required", "A bulk decision names the cause of its items, such as review or no_progress.")
	case b.Action != kernel.Approve && b.Action != kernel.Reject && b.Action != kernel.Retry:
		return nil, false, problem.New(problem.Invalid, "invalid_action", "A bulk decision is approve, reject or retry, not %q.", b.Action)
	}
	if err := audit.CheckReason(b.Reason); err != nil {
		return nil, false, err
	}
	if !b.OpenedUntil.IsZero() {
		where.Where("opened_at <= ?", b.OpenedUntil.UnixMilli())
	}
	// With high-risk items last, meeting one first means that the request was aimed at nothing else.
	page, err := q.page(ctx, where, "risk = 'high', "+byDeadline, listing.Paging{Limit: listing.MaxLimit})
	if err != nil || len(page.Items) == 0 {
		return nil, false, err
	}
	listed := len(page.Items)
	items = slices.DeleteFunc(page.Items, func(i *Item) bool { return len(bulkOptions(i.Kind, i.Cause)) == 0 })
	if len(items) == 0 {
		return nil, false, problem.New(problem.Invalid, "high_risk", "Approvals and unknown effects are decided one at a time.")
	}
	more = page.Next != nil && len(items) == listed
	if items = slices.DeleteFunc(items, func(i *Item) bool { return !i.takes(b.Action) }); len(items) == 0 {
		return nil, false, problem.New(problem.Invalid, "invalid_action", "These items do not take %q, since an outside program makes their calls.", b.Action)
	}
	return items, more, nil
}
