package runs

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs/kernel"
)

// Reviews lists review items: the open ones, soonest deadline first, unless the query says otherwise.
// Each comes whole, but for the payloads that it lists as omitted.
func (s *Service) Reviews(ctx context.Context, who auth.Principal, q review.Query) (listing.Page[*review.Item], error) {
	q.Run = TaskOf(q.Run)
	page, err := s.Queue.List(ctx, who, q)
	for _, item := range page.Items {
		if err == nil {
			err = s.show(ctx, who, item, true)
		}
	}
	return page, err
}

// ReviewCauses counts the open items by cause.
func (s *Service) ReviewCauses(ctx context.Context, who auth.Principal, f review.Filter) ([]review.Cause, error) {
	f.Run = TaskOf(f.Run)
	return s.Queue.Causes(ctx, who, f, s.Now())
}

// Review returns one item, open or closed, with all that the caller may read.
func (s *Service) Review(ctx context.Context, who auth.Principal, id string) (*review.Item, error) {
	item, err := s.Queue.Get(ctx, who, id)
	if err != nil {
		return nil, err
	}
	return item, s.show(ctx, who, item, false)
}

// ClaimReview is Review for someone who means to decide the item: for a few minutes, others who
// ask for their next item get another. If someone else has it already, its Claim says who.
func (s *Service) ClaimReview(ctx context.Context, who auth.Principal, id string) (*review.Item, error) {
	item, err := s.Queue.Get(ctx, who, id)
	if err != nil {
		return nil, err
	}
	if err := s.Queue.Claim(ctx, who, item, s.Now()); err != nil {
		return nil, err
	}
	return s.Review(ctx, who, id)
}

// NextReview claims the most urgent item that nobody else has. It returns nil if there is none.
func (s *Service) NextReview(ctx context.Context, who auth.Principal, next review.Next) (*review.Item, error) {
	next.Run = TaskOf(next.Run)
	id, err := s.Queue.ClaimNext(ctx, who, next, s.Now())
	if id == "" || err != nil {
		return nil, err
	}
	return s.Review(ctx, who, id)
}

func (s *Service) show(ctx context.Context, who auth.Principal, item *review.Item, brief bool) error {
	form, err := s.editSchema(ctx, item)
	if err != nil {
		return err
	}
	grant, err := s.Grant(ctx, who, item.Task)
	if err != nil {
		return err
	}
	payloads := keptPayloads{s.payloadsOf(ctx, item.Task)}
	item.Show(who, s.Now(), review.Source{Readable: grant.Covers(item.OpenedAt), Payloads: payloads, Schema: form, Brief: brief})
	return payloads.err
}

// keptPayloads reads a payload that is not stored as absent. A tenant that keeps only digests has no evidence or
// projection to show, nor the arguments of a call that is settled.
type keptPayloads struct{ *payloads }

func (p keptPayloads) Get(ref kernel.Ref) []byte {
	body := p.payloads.Get(ref)
	if errors.Is(p.err, sql.ErrNoRows) {
		p.err = nil
	}
	return body
}

// editSchema is the schema that the kernel will check an edit against, where a workflow or the config has one.
func (s *Service) editSchema(ctx context.Context, item *review.Item) (json.RawMessage, error) {
	switch item.Kind {
	case kernel.RecordItem:
		w, err := s.version(ctx, item.Workflow, item.WorkflowVersion)
		if err != nil {
			return nil, err
		}
		return w.Agents[item.Agent].Output.JSON(), nil
	case kernel.ApprovalItem:
		// A review step has no tool, and a guarded program's need not be in the config.
		if tool, err := s.Tools.Tool(item.Tool); err == nil {
			return tool.Input.JSON(), nil
		}
	}
	return nil, nil
}
