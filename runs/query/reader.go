// Package query answers reads: runs, lists, traces, the overview and costs. It changes nothing.
// A method that takes a Principal gives only what that caller may see.
package query

import (
	"context"
	"time"

	"github.com/dizgin/dizgin/internal/audit"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/runs/catalog"
	"github.com/dizgin/dizgin/runs/store"
)

// Reader reads runs, their traces and their content.
type Reader struct {
	db       *db.DB
	store    *store.Store
	versions *catalog.Versions
	spenders spenders
}

// NewReader attaches a Reader to a store that has had no change yet.
func NewReader(d *db.DB, tasks *store.Store, versions *catalog.Versions) *Reader {
	r := &Reader{db: d, store: tasks, versions: versions}
	tasks.OnCommit(r.spenders.learn)
	return r
}

// Now is the node's clock, from which ages and periods are counted.
func (r *Reader) Now() time.Time { return r.store.Now() }

// Audit lists what people did, newest first.
func (r *Reader) Audit(ctx context.Context, who auth.Principal, f audit.Filter, paging listing.Paging) (listing.Page[audit.Item], error) {
	return audit.List(ctx, r.db, who, f, paging)
}
