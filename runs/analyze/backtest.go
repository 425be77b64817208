package analyze

import (
	"cmp"
	"context"
	"errors"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/analyze/backtest"
	"github.com/dizgin/dizgin/runs/cost"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/query"
	"github.com/dizgin/dizgin/runs/store"
	"github.com/dizgin/dizgin/runs/view"
)

// The bounds of one backtest: how many tasks, and after how many transitions it begins no more.
const (
	DefaultBacktestRuns = 500
	MostBacktestRuns    = 10_000
	backtestTransitions = 300_000
)

// Backtest tries limits on the latest tasks of the query that are over. It calls nothing and stores nothing.
func (a *Analyst) Backtest(ctx context.Context, who auth.Principal, q cost.Query, tried limits.Limits, most int) (history backtest.History, err error) {
	if most < 0 || most > MostBacktestRuns {
		return history, problem.New(problem.Invalid, "invalid_query", "A backtest takes from 1 to %d runs.", MostBacktestRuns)
	}
	tasks, err := a.reader.Sample(ctx, who, q, query.Pick{Most: cmp.Or(most, DefaultBacktestRuns)})
	if err != nil {
		return history, err
	}
	transitions := 0
	for _, task := range tasks {
		if history.CutShort = transitions >= backtestTransitions; history.CutShort {
			break
		}
		outcome, err := a.rerun(ctx, task, tried, &transitions)
		switch {
		case errors.Is(err, backtest.ErrUnreplayable):
			history.Skipped++
		case err != nil:
			return history, err
		default:
			history.Add(outcome)
		}
	}
	history.Finish()
	return history, nil
}

func (a *Analyst) rerun(ctx context.Context, task view.Run, tried limits.Limits, transitions *int) (_ backtest.Outcome, err error) {
	payloads := a.store.Payloads(ctx, task.ID)
	env := kernel.Env{Payloads: payloads}
	if task.Kind == kernel.Hosted {
		if env.Workflow, err = a.versions.Get(ctx, task.Workflow, task.Version); err != nil {
			return backtest.Outcome{}, err
		}
	}
	rerun, before := backtest.NewRerun(tried, env), *transitions
	if err := a.store.EachInput(ctx, task.ID, func(_ store.Transition, in *kernel.Input) (bool, error) {
		err := rerun.Decide(*in)
		payloads.Stored()
		*transitions++
		return true, cmp.Or(payloads.Err, err)
	}); err != nil {
		return backtest.Outcome{}, err
	}
	if *transitions == before { // Retention took the transitions meanwhile.
		return backtest.Outcome{}, backtest.ErrUnreplayable
	}
	return rerun.Outcome(), nil
}
