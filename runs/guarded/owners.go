package guarded

import (
	"context"
	"maps"
	"slices"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/llm/protocol"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/kernel"
)

// maxStored bounds the ids of one request. A client that leaves its history with the provider sends one for each item.
const maxStored = 10_000

var insertOwners = db.NewInsert("gateway_owners", []string{"id TEXT", "tenant TEXT"}, "ON CONFLICT DO NOTHING")

func digestOfID(id string) string { return string(kernel.Digest([]byte(id))) }

// claimStored refuses a request that uses what another tenant keeps at the provider, and makes the rest this tenant's.
func (g *Gateway) claimStored(ctx context.Context, tenant string, request *protocol.Request) error {
	if len(request.Stored) == 0 && request.Conversation == "" {
		return nil
	}
	byDigest := map[string]string{}
	for _, id := range append([]string{request.Conversation}, request.Stored...) {
		if id != "" {
			byDigest[digestOfID(id)] = id
		}
	}
	if len(byDigest) > maxStored {
		return problem.New(problem.Invalid, "too_many_references",
			"The request refers to %d files and other stored things; the most is %d.", len(byDigest), maxStored)
	}
	if err := g.dropOwned(ctx, tenant, byDigest); err != nil || len(byDigest) == 0 {
		return err
	}
	var rows [][]any
	for _, digest := range slices.Sorted(maps.Keys(byDigest)) {
		rows = append(rows, []any{digest, tenant})
	}
	if err := g.db.Write(ctx, func(tx *db.Tx) error { return tx.Insert(ctx, insertOwners, rows) }); err != nil {
		return err
	}
	// This sees who won, if two tenants claimed one at once.
	return g.dropOwned(ctx, tenant, byDigest)
}

// dropOwned leaves the ids that are nobody's, and refuses one that is another tenant's.
func (g *Gateway) dropOwned(ctx context.Context, tenant string, byDigest map[string]string) error {
	const perRead = 20
	for some := range slices.Chunk(slices.Collect(maps.Keys(byDigest)), perRead) {
		var q listing.Query
		listing.WhereIn(&q, "id", some)
		owned, err := db.All(ctx, g.db, db.Into(func(o *struct{ digest, tenant string }) []any {
			return []any{&o.digest, &o.tenant}
		}), `SELECT id, tenant FROM gateway_owners`+q.SQL(), q.Args()...)
		if err != nil {
			return err
		}
		for _, o := range owned {
			if o.tenant != tenant {
				return problem.New(problem.Forbidden, "foreign_reference", "The id %.80q names something at the provider that is not this tenant's.", byDigest[o.digest])
			}
			delete(byDigest, o.digest)
		}
	}
	return nil
}
