package runs

import (
	"cmp"
	"context"
	"errors"

	json "github.com/goccy/go-json"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/analyze/backtest"
	"github.com/dizgin/dizgin/runs/cost"
	"github.com/dizgin/dizgin/runs/kernel"
)

// The bounds of one backtest: how many tasks, and after how many transitions it begins no more.
const (
	DefaultBacktestRuns = 500
	MostBacktestRuns    = 10_000
	backtestTransitions = 300_000
)

// Backtest tries limits on the latest tasks of the query that are over. It calls nothing and stores nothing.
func (s *Service) Backtest(ctx context.Context, who auth.Principal, q cost.Query, tried limits.Limits, most int) (history backtest.History, err error) {
	if q.Tenant, err = who.Scope(q.Tenant); err != nil {
		return history, err
	}
	if most < 0 || most > MostBacktestRuns {
		return history, problem.New(problem.Invalid, "invalid_query", "A backtest takes from 1 to %d runs.", MostBacktestRuns)
	}
	tasks, err := s.rootsWhere(ctx, q, isOver, newestFirst, cmp.Or(most, DefaultBacktestRuns))
	if err != nil {
		return history, err
	}
	transitions := 0
	for _, task := range tasks {
		if history.CutShort = transitions >= backtestTransitions; history.CutShort {
			break
		}
		outcome, err := s.rerun(ctx, task, tried, &transitions)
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

func (s *Service) rerun(ctx context.Context, task Run, tried limits.Limits, transitions *int) (_ backtest.Outcome, err error) {
	payloads := s.payloadsOf(ctx, task.ID)
	env := kernel.Env{Payloads: payloads}
	if task.Kind == kernel.Hosted {
		if env.Workflow, err = s.version(ctx, task.Workflow, task.Version); err != nil {
			return backtest.Outcome{}, err
		}
	}
	rerun, before := backtest.NewRerun(tried, env), *transitions
	for r, err := range s.records(ctx, task.ID, 0, true) {
		var in kernel.Input
		if err == nil {
			err = json.Unmarshal(r.input, &in)
		}
		if err == nil {
			err = rerun.Decide(in)
		}
		if err := cmp.Or(payloads.err, err); err != nil {
			return backtest.Outcome{}, err
		}
		payloads.stored()
		*transitions++
	}
	if *transitions == before { // Retention took the record meanwhile.
		return backtest.Outcome{}, backtest.ErrUnreplayable
	}
	return rerun.Outcome(), nil
}
