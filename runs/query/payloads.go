package query

import (
	"cmp"
	"context"
	"slices"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
)

// Payload returns a message, argument or result that an event of the run refers to.
func (r *Reader) Payload(ctx context.Context, who auth.Principal, run string, ref kernel.Ref) ([]byte, error) {
	summary, err := r.Summary(ctx, who, run)
	if err != nil {
		return nil, err
	}
	if readable, err := r.readableRefs(ctx, who, summary, []kernel.Ref{ref}); len(readable) == 0 {
		return nil, cmp.Or(err, view.ErrHidden(who))
	}
	payloads := r.store.Payloads(ctx, summary.Task)
	body := payloads.Get(ref)
	if payloads.Missing() {
		return nil, problem.New(problem.NotFound, "payload_not_found", "Run %s has no such payload.", run)
	}
	return body, payloads.Err
}

// Heads reads the beginnings of a run's payloads, up to a few thousand at once.
// One that is not stored, or that the caller may not read, is left out.
func (r *Reader) Heads(ctx context.Context, who auth.Principal, run string, refs []kernel.Ref) (map[kernel.Ref]view.Head, error) {
	summary, err := r.Summary(ctx, who, run)
	if err == nil {
		refs, err = r.readableRefs(ctx, who, summary, refs)
	}
	if err != nil || len(refs) == 0 {
		return nil, err
	}
	return r.store.Heads(ctx, summary.Task, refs)
}

// ownerFor reads a task's owner only if that matters to the caller. A task that has been deleted has none.
func (r *Reader) ownerFor(ctx context.Context, who auth.Principal, task string) (o view.Owner, err error) {
	if view.ReadsOnlyItsOwn(who) {
		err = r.db.QueryRow(ctx, `SELECT started_by, shared_at FROM runs WHERE root_id = '' AND id = $1`, task).Scan(&o.Key, &o.SharedAt)
	}
	return o, db.Optional(err)
}

// Grant says how much the caller may read of a task that it sees.
func (r *Reader) Grant(ctx context.Context, who auth.Principal, task string) (view.Grant, error) {
	o, err := r.ownerFor(ctx, who, task)
	return o.Grant(who), err
}

// readableRefs keeps those of a run's payloads that the caller may read. A runner gets only what its grant's events and effects
// refer to, since a task that meets a business key also stores the result of the other run that holds it.
func (r *Reader) readableRefs(ctx context.Context, who auth.Principal, run view.Run, refs []kernel.Ref) ([]kernel.Ref, error) {
	grant := run.Owner.Grant(who)
	if who.Can(auth.ReadPayloads) {
		return refs, nil
	} else if grant == (view.Grant{}) {
		return nil, nil
	}
	unseen := map[kernel.Ref]bool{}
	for _, ref := range refs {
		unseen[ref] = true
	}
	see := func(refs ...kernel.Ref) {
		for _, ref := range refs {
			delete(unseen, ref)
		}
	}
	results, err := db.All(ctx, r.db, db.Value[kernel.Ref],
		`SELECT result FROM effects WHERE id > $1 AND id < $2 AND updated_at < $3`, run.Task+"-", run.Task+".", grant.Before)
	if err != nil {
		return nil, err
	}
	if see(results...); grant.All() {
		see(run.InputRef, run.OutputRef)
	}
	for e, err := range r.store.Events(ctx, run.Task, 0) {
		if err != nil {
			return nil, err
		} else if len(unseen) == 0 || !grant.Covers(e.At) {
			break
		}
		see(e.Input, e.Output)
		for _, message := range e.Messages {
			see(message.Ref)
		}
	}
	return slices.DeleteFunc(slices.Clone(refs), func(ref kernel.Ref) bool { return unseen[ref] }), nil
}
