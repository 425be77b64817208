package runs

import (
	"context"
	"encoding/json"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/tools"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs/catalog"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/query"
	"github.com/dizgin/dizgin/runs/store"
	"github.com/dizgin/dizgin/runs/view"
)

// Reviews is the review queue as people use it: its items with their content, and the decisions that let runs go on.
type Reviews struct {
	queue    *review.Queue
	store    *store.Store
	reader   *query.Reader
	versions *catalog.Versions
	tools    *tools.Set
}

// CountOpen counts the open items that the caller sees.
func (r *Reviews) CountOpen(ctx context.Context, who auth.Principal) (int, error) {
	return r.queue.CountOpen(ctx, who)
}

// List gives review items: the open ones, soonest deadline first, unless the query says otherwise.
// Each comes whole, but for the payloads that it lists as omitted.
func (r *Reviews) List(ctx context.Context, who auth.Principal, q review.Query) (listing.Page[*review.Item], error) {
	q.Run = view.TaskOf(q.Run)
	page, err := r.queue.List(ctx, who, q)
	for _, item := range page.Items {
		if err == nil {
			err = r.show(ctx, who, item, true)
		}
	}
	return page, err
}

// Causes counts the open items by cause.
func (r *Reviews) Causes(ctx context.Context, who auth.Principal, f review.Filter) ([]review.Cause, error) {
	f.Run = view.TaskOf(f.Run)
	return r.queue.Causes(ctx, who, f, r.store.Now())
}

// Get returns one item, open or closed, with all that the caller may read.
func (r *Reviews) Get(ctx context.Context, who auth.Principal, id string) (*review.Item, error) {
	item, err := r.queue.Get(ctx, who, id)
	if err != nil {
		return nil, err
	}
	return item, r.show(ctx, who, item, false)
}

// Claim is Get for someone who means to decide the item: for a few minutes, others who
// ask for their next item get another. If someone else has it already, its Claim says who.
func (r *Reviews) Claim(ctx context.Context, who auth.Principal, id string) (*review.Item, error) {
	item, err := r.queue.Get(ctx, who, id)
	if err != nil {
		return nil, err
	}
	if err := r.queue.Claim(ctx, who, item, r.store.Now()); err != nil {
		return nil, err
	}
	return r.Get(ctx, who, id)
}

// Next claims the most urgent item that nobody else has. It returns nil if there is none.
func (r *Reviews) Next(ctx context.Context, who auth.Principal, next review.Next) (*review.Item, error) {
	next.Run = view.TaskOf(next.Run)
	id, err := r.queue.ClaimNext(ctx, who, next, r.store.Now())
	if id == "" || err != nil {
		return nil, err
	}
	return r.Get(ctx, who, id)
}

func (r *Reviews) show(ctx context.Context, who auth.Principal, item *review.Item, brief bool) error {
	form, err := r.editSchema(ctx, item)
	if err != nil {
		return err
	}
	grant, err := r.reader.Grant(ctx, who, item.Task)
	if err != nil {
		return err
	}
	payloads := keptPayloads{r.store.Payloads(ctx, item.Task)}
	item.Show(who, r.store.Now(), review.Source{Readable: grant.Covers(item.OpenedAt), Payloads: payloads, Schema: form, Brief: brief})
	return payloads.Err
}

// keptPayloads reads a payload that is not stored as absent. A tenant that keeps only digests has no evidence or
// projection to show, nor the arguments of a call that is settled.
type keptPayloads struct{ *store.Payloads }

func (p keptPayloads) Get(ref kernel.Ref) []byte {
	body := p.Payloads.Get(ref)
	if p.Missing() {
		p.Err = nil
	}
	return body
}

// editSchema is the schema that the kernel will check an edit against, where a workflow or the config has one.
func (r *Reviews) editSchema(ctx context.Context, item *review.Item) (json.RawMessage, error) {
	switch item.Kind {
	case kernel.RecordItem:
		w, err := r.versions.Get(ctx, item.Workflow, item.WorkflowVersion)
		if err != nil {
			return nil, err
		}
		return w.Agents[item.Agent].Output.JSON(), nil
	case kernel.ApprovalItem:
		// A review step has no tool, and a guarded program's need not be in the config.
		if tool, err := r.tools.Tool(item.Tool); err == nil {
			return tool.Input.JSON(), nil
		}
	}
	return nil, nil
}
