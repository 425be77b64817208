// Package analyze studies stored runs: it replays them, tries other limits on them, compares versions and finds savings.
// It calls nothing and changes no run. The folders below hold the methods, which read no database; this one brings them the runs.
package analyze

import (
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/tools"
	"github.com/dizgin/dizgin/runs/catalog"
	"github.com/dizgin/dizgin/runs/query"
	"github.com/dizgin/dizgin/runs/store"
)

// Analyst studies the runs that a caller may see.
type Analyst struct {
	db       *db.DB
	store    *store.Store
	reader   *query.Reader
	costs    *query.Costs
	versions *catalog.Versions
	tools    *tools.Set
}

// New makes an Analyst. It uses the database only for the reports of comparisons.
func New(d *db.DB, tasks *store.Store, reader *query.Reader, costs *query.Costs, versions *catalog.Versions, toolset *tools.Set) *Analyst {
	return &Analyst{d, tasks, reader, costs, versions, toolset}
}
