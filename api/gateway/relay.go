package gateway

import (
	"context"
	"errors"
	"time"

	"github.com/dizgin/dizgin/internal/llm"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/engine"
	"github.com/dizgin/dizgin/runs/kernel"
)

// meter serves a model call. A caller that asked to wait has it made again if it is paused on its way.
func (x *exchange) meter(caller runs.Caller) error {
	ctx, header := x.r.Context(), x.r.Header
	patience, err := patienceOf(header.Get("X-Dizgin-Wait"))
	if err != nil {
		return err
	}
	request, _, err := x.readRequest()
	if err != nil {
		return err
	}
	retries := header.Get("X-Stainless-Retry-Count")
	call := &runs.ModelCall{Caller: caller, Provider: x.provider, Request: request, Retry: retries != "" && retries != "0"}
	if err := x.runs.Identify(ctx, call); err != nil {
		return err
	}
	for until := time.Now().Add(patience); ; {
		var flight *engine.Flight
		pass, err := x.runs.AdmitModel(ctx, call, time.Until(until), func(c *runs.Commit, admitted kernel.Call) {
			flight = x.engine.Open(ctx, c, admitted)
		})
		if call.Run != "" {
			x.w.Header()[headerRun] = []string{call.Run}
		}
		if err != nil {
			return err
		} else if pass.Why != nil {
			return refuse(pass.Why)
		}
		outcome := x.relay(call, pass, flight)
		err = x.deliver(&outcome, x.settle(call, pass, outcome))
		if paused, ok := errors.AsType[*refusal](err); !ok || paused.waiting == "" || time.Until(until) <= 0 {
			return err
		}
		if _, err := x.runs.Standing(ctx, caller.Who, call.Run, time.Until(until)); err != nil {
			return err
		}
	}
}

func patienceOf(header string) (time.Duration, error) {
	if header == "" {
		return 0, nil
	}
	patience, err := time.ParseDuration(header)
	if err != nil || patience < 0 {
		return 0, problem.New(problem.Invalid, "invalid_request", "X-Dizgin-Wait must be a duration, such as 30s or 9m.")
	}
	return min(patience, maxWait), nil
}

// relay makes an admitted call, and closes its flight.
func (x *exchange) relay(call *runs.ModelCall, pass runs.Pass, flight *engine.Flight) (outcome llm.Outcome) {
	defer flight.Close()
	if outcome.Fault = flight.Board(flight.Context(), x.runs.Providers.Pool(call.Provider)); outcome.Fault == nil {
		outcome = x.runs.Providers.Relay(flight.Context(), llm.Relayed{
			Model: pass.Call.Model, Request: call.Request, Query: x.r.URL.RawQuery, Header: x.r.Header,
			Limit: pass.Limit, MaxLetters: pass.Call.Request.MaxLetters,
			Forward: x.forward, Withholds: func(tool string) bool { return x.runs.Withholds(pass, tool) },
		})
	}
	if outcome.Fault != nil && !outcome.Verbatim {
		outcome.Fault = flight.Explain(outcome.Fault)
	}
	return outcome
}

// settle books a call. Its error says why the caller must not have what is held.
func (x *exchange) settle(call *runs.ModelCall, pass runs.Pass, outcome llm.Outcome) error {
	commit := x.engine.Record(call.Run, pass.Call.Number, func(ctx context.Context) (*runs.Commit, error) {
		return x.runs.SettleModel(ctx, call, pass, outcome)
	})
	switch {
	case commit == nil:
		return problem.New(problem.Unavailable, "not_recorded", "The call could not be recorded, so its answer is not passed on. Try again shortly.")
	case commit.Reply.Why != nil:
		return refuse(commit.Reply.Why)
	case outcome.Fault != nil && (!outcome.Verbatim || outcome.Withheld != ""):
		return outcome.Fault
	}
	return nil
}
