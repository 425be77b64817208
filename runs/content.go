package runs

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/kernel"
)

// This file decides who reads a task's content: its prompts, inputs, results and all other outside text.
// Figures are for everyone who sees the tenant.

// owner says whose a task's content is.
type owner struct {
	// key started the task.
	key string
	// sharedAt is when another key first added to it, or 0.
	sharedAt int64
}

// Grant is how much of one task's content a caller may read. The zero Grant is none of it.
type Grant struct{ before int64 }

// All reports whether the caller may read all of it, and so the run's output and detail.
func (g Grant) All() bool { return g.before == math.MaxInt64 }

// Covers reports whether the caller may read what was added at that time.
func (g Grant) Covers(at time.Time) bool { return g.before != 0 && at.UnixMilli() < g.before }

// ReadsOnlyItsOwn reports whether it depends on the run what the caller may read. It does for a runner, whose key lives with an agent.
func ReadsOnlyItsOwn(who auth.Principal) bool {
	return who.Can(auth.StartRuns) && !who.Can(auth.ReadPayloads)
}

// grant stops where another key joined the run. Otherwise a key could take a name first, and read whoever uses it next.
func (o owner) grant(who auth.Principal) Grant {
	own := ReadsOnlyItsOwn(who) && who.ID == o.key
	switch {
	case who.Can(auth.ReadPayloads), own && o.sharedAt == 0:
		return Grant{math.MaxInt64}
	case own:
		return Grant{o.sharedAt}
	}
	return Grant{}
}

// ownerFor reads a task's owner only if that matters to the caller. A task that has been deleted has none.
func (s *Service) ownerFor(ctx context.Context, who auth.Principal, task string) (o owner, err error) {
	if ReadsOnlyItsOwn(who) {
		err = s.DB.QueryRow(ctx, `SELECT started_by, shared_at FROM runs WHERE root_id = '' AND id = $1`, task).Scan(&o.key, &o.sharedAt)
	}
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return o, err
}

// Grant says how much the caller may read of a task that it sees.
func (s *Service) Grant(ctx context.Context, who auth.Principal, task string) (Grant, error) {
	o, err := s.ownerFor(ctx, who, task)
	return o.grant(who), err
}

// share records that a key is about to add to a run, if the run is another's and nobody has before.
func (s *Service) share(ctx context.Context, who auth.Principal, task string, o owner, at int64) error {
	if who.ID == o.key || o.sharedAt != 0 {
		return nil
	}
	return s.DB.Write(ctx, func(tx *db.Tx) error {
		_, err := tx.Exec(ctx, `UPDATE runs SET shared_at = $2 WHERE root_id = '' AND id = $1 AND (shared_at = 0 OR shared_at > $2)`, task, at)
		return err
	})
}

// For hides what the caller may not read.
func (r Run) For(who auth.Principal) Run {
	if !r.owner.grant(who).All() {
		r.Detail, r.Output, r.ContentHidden = "", nil, true
	}
	return r
}

// For hides what the grant does not cover.
func (e Event) For(g Grant) Event {
	if !g.Covers(e.At) {
		e.Detail = ""
	}
	return e
}

// readableRefs keeps those of a run's payloads that the caller may read. A runner gets only what its grant's events and effects
// refer to, since a task that meets a business key also stores the result of the other run that holds it.
func (s *Service) readableRefs(ctx context.Context, who auth.Principal, run Run, refs []kernel.Ref) ([]kernel.Ref, error) {
	grant := run.owner.grant(who)
	if who.Can(auth.ReadPayloads) {
		return refs, nil
	} else if grant == (Grant{}) {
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
	results, err := db.All(ctx, s.DB, db.Value[kernel.Ref],
		`SELECT result FROM effects WHERE id > $1 AND id < $2 AND updated_at < $3`, run.Task+"-", run.Task+".", grant.before)
	if err != nil {
		return nil, err
	}
	if see(results...); grant.All() {
		see(run.InputRef, run.OutputRef)
	}
	for e, err := range s.TaskEvents(ctx, run.Task, 0) {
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

// WhyHidden tells a caller why it is not shown some of a run's content.
func WhyHidden(who auth.Principal) string {
	if ReadsOnlyItsOwn(who) {
		return "A runner reads the prompts, inputs and results of its own runs only, up to where another key joined one."
	}
	return "The " + string(who.Role) + " role sees figures, but no prompts, inputs or results."
}

func errHidden(who auth.Principal) error {
	return problem.New(problem.Forbidden, "forbidden", "%s A reviewer, an operator or an admin reads those of every run.", WhyHidden(who))
}
