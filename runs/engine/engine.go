// Package engine does what the kernel decided: it makes the calls of each committed transition,
// brings their results back, and wakes tasks when they are due. It decides nothing, and a task that waits holds nothing here.
package engine

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/dizgin/dizgin/internal/fault"
	"github.com/dizgin/dizgin/internal/pool"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/kernel"
)

// Engine runs one node's calls.
type Engine struct {
	// Pools is where calls wait for a place.
	Pools *pool.Set

	service *runs.Service
	log     *slog.Logger
	flights flights

	// life ends when the engine gives up on what is still running.
	life    context.Context
	endLife context.CancelFunc
	crew    crew
}

// New attaches an engine to a service. Nothing is recovered until Run.
func New(service *runs.Service, log *slog.Logger) *Engine {
	e := &Engine{Pools: pool.NewSet(service.Config.TenantNames()...), service: service, log: log}
	e.life, e.endLife = context.WithCancel(context.Background())
	service.OnCommit(e.act)
	service.Switches.OnChange(e.enforceSwitches)
	service.OnRemote(e.followRemote)
	return e
}

// soon is the longest wait that gets a timer of its own; the sweep finds the rest.
const soon = 2 * sweepEvery

func (e *Engine) act(c *runs.Commit) {
	for _, number := range c.Cut {
		e.flights.cut(c.ID, number)
	}
	for _, call := range c.Calls {
		flight := e.Open(e.life, c, call)
		if !e.crew.start(func() { e.perform(flight, call) }) {
			flight.Close()
		}
	}
	// A task that this node could not serve is left to the sweep, or it would be woken without pause.
	if wait := time.UnixMilli(c.WakeAt).Sub(e.service.Now()); c.WakeAt != 0 && c.Node != "" && wait < soon {
		task := c.ID
		time.AfterFunc(wait+time.Millisecond, func() { e.crew.start(func() { e.wake(task) }) })
	}
}

func (e *Engine) wake(task string) {
	if err := e.service.Wake(e.life, task); err != nil && e.life.Err() == nil {
		e.log.Error("wake a task", "task", task, "error", err)
	}
}

// Settle gives a task a call's result, and keeps trying while the database is away: the result is
// in hand and paid for, so it is the commit that is retried, never the call.
func (e *Engine) Settle(task string, result kernel.Result, output []byte) *runs.Commit {
	return e.Record(task, result.Call, func(ctx context.Context) (*runs.Commit, error) {
		commit, err := e.service.Settle(ctx, task, result, output)
		if errors.Is(err, runs.ErrUndecidable) {
			// The same result would break the same way, and the run would hang on it.
			result.Fault = &fault.Fault{Code: fault.Malformed, Message: "Dizgin could not process the answer; its log has the cause", Uncertain: true}
		}
		return commit, err
	})
}

// Record is Settle for a caller that has its own way to commit a result. It gives nil if the result was not recorded.
func (e *Engine) Record(task string, call int, settle func(context.Context) (*runs.Commit, error)) *runs.Commit {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		commit, err := settle(context.WithoutCancel(e.life))
		if err == nil || errors.Is(err, kernel.ErrStale) {
			return commit
		}
		e.log.Error("record a call's result", "task", task, "call", call, "error", err)
		select {
		case <-e.life.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

// Close waits for the calls in flight until ctx ends, then cuts the rest and records that it did.
// The service must have stopped admitting, or each result would start the next call.
func (e *Engine) Close(ctx context.Context) {
	stop := context.AfterFunc(ctx, e.endLife)
	e.crew.close()
	stop()
	e.endLife()
}
