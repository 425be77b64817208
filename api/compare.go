package api

import (
	"context"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/runs/analyze"
	"github.com/dizgin/dizgin/runs/analyze/compare"
)

// maxComparisonBytes leaves room for the expected answers.
const maxComparisonBytes = 16 << 20

func (a *API) compareRoutes() {
	create := op("POST /comparisons", "create-comparison", "Grade the runs that two workflows made of the same tasks")
	create.MaxBodyBytes = maxComparisonBytes
	handle(a, create, a.createComparison)
	handle(a, op("GET /comparisons", "list-comparisons", "List comparisons, newest first"), a.listComparisons)
	handle(a, op("GET /comparisons/{id}", "get-comparison", "Get a comparison with its runs"), a.getComparison)
	handle(a, op("GET /workflows/{name}/writes", "list-writes", "List a workflow's tools that change something"), a.listWrites)
}

type comparisonRequest struct {
	Tasks []analyze.ComparedTask `json:"tasks" minItems:"1"`
}

func (a *API) createComparison(ctx context.Context, who auth.Principal, in *struct{ Body comparisonRequest }) (compare.Report, error) {
	return a.Analyst.Compare(ctx, who, in.Body.Tasks)
}

func (a *API) listComparisons(ctx context.Context, who auth.Principal, in *Paging) (listing.Page[compare.Report], error) {
	return a.Analyst.Comparisons(ctx, who, in.paging())
}

type comparisonPath struct {
	ID string `path:"id" doc:"A comparison's id."`
}

func (a *API) getComparison(ctx context.Context, who auth.Principal, in *comparisonPath) (compare.Report, error) {
	return a.Analyst.Comparison(ctx, who, in.ID)
}

func (a *API) listWrites(ctx context.Context, who auth.Principal, in *versionInput) (listing.Page[string], error) {
	return whole(a.Workflows.Writes(ctx, who, in.Name, in.Version))
}
