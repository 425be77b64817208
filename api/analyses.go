package api

import (
	"context"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/runs/analyze"
	"github.com/dizgin/dizgin/runs/analyze/backtest"
	"github.com/dizgin/dizgin/runs/analyze/compare"
)

// maxComparisonBytes leaves room for the expected answers.
const maxComparisonBytes = 16 << 20

func (a costAPI) analysisRoutes(to *API) {
	create := op("POST /comparisons", "create-comparison", "Grade the runs that two workflows made of the same tasks")
	create.MaxBodyBytes = maxComparisonBytes
	handle(to, create, a.createComparison)
	handle(to, op("GET /comparisons", "list-comparisons", "List comparisons, newest first"), a.listComparisons)
	handle(to, op("GET /comparisons/{id}", "get-comparison", "Get a comparison with its runs"), a.getComparison)
	handle(to, op("GET /workflows/{name}/writes", "list-writes", "List a workflow's tools that change something"), a.listWrites)
	handle(to, op("GET /backtest", "backtest", "Try limits on stored runs, calling nothing and changing nothing"), a.backtest)
}

type comparisonRequest struct {
	Tasks []analyze.ComparedTask `json:"tasks" minItems:"1"`
}

func (a costAPI) createComparison(ctx context.Context, who auth.Principal, in *struct{ Body comparisonRequest }) (compare.Report, error) {
	return a.analyst.Compare(ctx, who, in.Body.Tasks)
}

func (a costAPI) listComparisons(ctx context.Context, who auth.Principal, in *Paging) (listing.Page[compare.Report], error) {
	return a.analyst.Comparisons(ctx, who, in.paging())
}

type comparisonPath struct {
	ID string `path:"id" doc:"A comparison's id."`
}

func (a costAPI) getComparison(ctx context.Context, who auth.Principal, in *comparisonPath) (compare.Report, error) {
	return a.analyst.Comparison(ctx, who, in.ID)
}

func (a costAPI) listWrites(ctx context.Context, who auth.Principal, in *versionInput) (listing.Page[string], error) {
	return whole(a.workflows.Writes(ctx, who, in.Name, in.Version))
}

type backtestInput struct {
	CostScope
	Limits string `query:"limits" maxLength:"2000" doc:"As in a workflow, such as {steps: 20, deadline: 5m}; JSON will do. Those left out stay as each run had them."`
	Runs   int    `query:"runs" minimum:"1" doc:"How many of the latest runs that are over. Default: 500; at most 10,000."`
}

func (a costAPI) backtest(ctx context.Context, who auth.Principal, in *backtestInput) (backtest.History, error) {
	q, err := in.query()
	if err != nil {
		return backtest.History{}, err
	}
	tried, err := limits.Parse("limits", []byte(in.Limits))
	if err != nil {
		return backtest.History{}, err
	}
	return a.analyst.Backtest(ctx, who, q, tried, in.Runs)
}
