package api

import (
	"context"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/runs/analyze/backtest"
)

func (a costAPI) backtestRoutes(to *API) {
	handle(to, op("GET /backtest", "backtest", "Try limits on stored runs, calling nothing and changing nothing"), a.backtest)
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
