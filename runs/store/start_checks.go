package store

import (
	"context"
	"errors"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
)

var errNameTaken = errors.New("another run has that name")

// IsNameTaken reports whether Apply refused a start because another run has its name.
func IsNameTaken(err error) bool { return errors.Is(err, errNameTaken) || db.IsDuplicate(err) }

// Named gives the id and the owner of a tenant's run of that kind with that idempotency key or name. The id is "" if there is none.
func (s *Store) Named(ctx context.Context, tenant string, kind kernel.Kind, name string) (string, view.Owner, error) {
	return named(ctx, s.db, tenant, kind, name)
}

func named(ctx context.Context, q db.Querier, tenant string, kind kernel.Kind, name string) (id string, o view.Owner, err error) {
	err = q.QueryRow(ctx, `SELECT id, started_by, shared_at FROM runs WHERE tenant = $1 AND kind = $2 AND name = $3 AND name <> ''`,
		tenant, string(kind), name).Scan(&id, &o.Key, &o.SharedAt)
	return id, o, db.Optional(err)
}

// refuseTakenNames turns away, all at once, the starts whose name another run has. After a stall, many clients
// send theirs again; left to the unique index, each would fail the batch over and over while it is split.
// A start's first attempt is not looked up, so the usual batch pays nothing.
func refuseTakenNames(ctx context.Context, tx *db.Tx, batch []*Commit) error {
	type name struct {
		tenant, name string
		kind         kernel.Kind
	}
	refused, seen := db.Refused{}, map[name]bool{}
	for i, c := range batch {
		if c.change.Origin == nil || c.change.Origin.Name == "" {
			continue
		}
		n, holder := name{c.Tenant, c.change.Origin.Name, c.Root.Kind}, ""
		if c.change.attempted {
			var err error
			if holder, _, err = named(ctx, tx, n.tenant, n.kind, n.name); err != nil {
				return err
			}
		}
		if holder != "" {
			refused[i] = errNameTaken
		} else if seen[n] {
			refused[i] = ErrConflict // Its rival is not committed yet, so it tries again after this batch.
		}
		seen[n], c.change.attempted = true, true
	}
	if len(refused) > 0 {
		return refused
	}
	return nil
}

// ErrNotActive refuses a start whose AssumesActive was wrong.
var ErrNotActive = errors.New("another version has been activated")

// expectActive refuses the starts that guessed wrong.
func expectActive(ctx context.Context, tx *db.Tx, batch []*Commit) error {
	checked := map[[2]string]bool{}
	for _, c := range batch {
		guess := [2]string{c.Workflow, c.Version}
		if !c.change.AssumesActive || checked[guess] {
			continue
		}
		checked[guess] = true
		if err := tx.Expect(ctx, func() error {
			return db.Refuse(batch, ErrNotActive, func(c *Commit) bool { return c.change.AssumesActive && guess == [2]string{c.Workflow, c.Version} })
		}, `SELECT 1 FROM workflows WHERE name = $1 AND active_version = $2`, c.Workflow, c.Version); err != nil {
			return err
		}
	}
	return nil
}
