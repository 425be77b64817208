package engine

import (
	"context"
	"errors"
	"sync"

	"github.com/dizgin/dizgin/internal/fault"
	"github.com/dizgin/dizgin/internal/pool"
	"github.com/dizgin/dizgin/killswitch"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/kernel"
)

// Flight is an admitted call on this node, from its commit to its end. A cancel or a kill switch can cut it.
type Flight struct {
	engine *Engine
	key    flightKey
	task   kernel.Header
	node   string
	target killswitch.Target
	writes bool
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu      sync.Mutex
	sent    bool
	release func()
}

type flightKey struct {
	task string
	call int
}

// Cut is the cause of a Flight's context when Dizgin ended the call.
type Cut struct{ Reason, Message string }

func (c *Cut) Error() string { return c.Message }

// Open registers a call that a commit admitted. Close it.
func (e *Engine) Open(parent context.Context, c *runs.Commit, call kernel.Call) *Flight {
	f := &Flight{
		engine: e, key: flightKey{c.ID, call.Number}, task: c.Header, node: c.Node,
		target: runs.TargetOf(c.Header, call.Model, call.Tool), writes: call.Writes && !call.Reconcile,
	}
	f.ctx, f.cancel = context.WithCancelCause(parent)
	e.flights.add(f)
	return f
}

// Context ends when the call is cut; its cause is then a *Cut.
func (f *Flight) Context() context.Context { return f.ctx }

// Board waits for a place in the pool and takes the last look before sending: at the kill switches,
// and at the lease that the call was admitted under. After a fault, nothing has been sent.
func (f *Flight) Board(ctx context.Context, spec pool.Spec) *fault.Fault {
	release, err := f.engine.Pools.Acquire(ctx, spec, f.task.Tenant)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.release = release
	service := f.engine.service
	view := service.Switches.View()
	if sw := view.Match(f.target); sw != nil {
		f.cancel(cutBy(sw))
	} else if !view.Fresh() || !service.Node.Holds(f.node) {
		f.cancel(&Cut{Reason: "node_unavailable", Message: "this node has lost touch with its database"})
	}
	switch {
	case f.ctx.Err() != nil:
		return f.Explain(&fault.Fault{})
	case ctx.Err() != nil:
		return &fault.Fault{Code: fault.Timeout, Message: "the deadline passed while the call waited for its pool", Retryable: true}
	case err != nil:
		return fault.Of(err)
	}
	f.sent = true
	return nil
}

// Explain replaces the fault of a call that was cut, which only says that its connection closed.
func (f *Flight) Explain(failure *fault.Fault) *fault.Fault {
	if f.ctx.Err() == nil || failure.Code == fault.Rejected {
		return failure
	}
	message := "the caller or the server went away"
	if cut, ok := errors.AsType[*Cut](context.Cause(f.ctx)); ok {
		message = cut.Message
	}
	return &fault.Fault{Code: fault.Cut, Message: message, Retryable: true, Uncertain: failure.Uncertain}
}

// Close gives up the call's place in its pool.
func (f *Flight) Close() {
	f.engine.flights.remove(f)
	f.cancel(nil)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.release != nil {
		f.release()
		f.release = nil
	}
}

// cut ends the call, unless it is a write that has left: cutting that would only make its outcome unknown.
func (f *Flight) cut(why *Cut) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.writes || !f.sent {
		f.cancel(why)
	}
}

func cutBy(sw *killswitch.Switch) *Cut {
	return &Cut{Reason: kernel.ReasonKillSwitch, Message: "kill switch " + sw.ID + " cut the call: " + sw.Reason}
}

var errRunOver = &Cut{Reason: kernel.ReasonCancelled, Message: "the run is over"}

// flights is the calls in flight on this node, by task.
type flights struct {
	mu     sync.Mutex
	byTask map[string][]*Flight
}

func (all *flights) add(f *Flight) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byTask == nil {
		all.byTask = map[string][]*Flight{}
	}
	all.byTask[f.key.task] = append(all.byTask[f.key.task], f)
}

func (all *flights) remove(f *Flight) {
	all.mu.Lock()
	defer all.mu.Unlock()
	var rest []*Flight
	for _, other := range all.byTask[f.key.task] {
		if other != f {
			rest = append(rest, other)
		}
	}
	if all.byTask[f.key.task] = rest; rest == nil {
		delete(all.byTask, f.key.task)
	}
}

// of lists one task's flights, or with "" all of them.
func (all *flights) of(task string) []*Flight {
	all.mu.Lock()
	defer all.mu.Unlock()
	if task != "" {
		return all.byTask[task]
	}
	var every []*Flight
	for _, some := range all.byTask {
		every = append(every, some...)
	}
	return every
}

func (all *flights) cut(task string, call int) {
	for _, f := range all.of(task) {
		if f.key.call == call {
			f.cut(errRunOver)
		}
	}
}

// enforceSwitches cuts the calls that a switch covers. It runs before the switch's request returns,
// and a call that boards later sees the new view.
func (e *Engine) enforceSwitches() {
	view := e.service.Switches.View()
	for _, f := range e.flights.of("") {
		if sw := view.Match(f.target); sw != nil {
			f.cut(cutBy(sw))
		}
	}
}

// followRemote cuts this node's calls for a task that another node has ended.
func (e *Engine) followRemote(task string, statusChanged bool) {
	if !statusChanged && task != "" {
		return
	}
	if open := e.flights.of(task); len(open) > 0 {
		e.crew.start(func() {
			for _, f := range open {
				if over, err := e.service.IsOver(e.life, f.key.task); err == nil && over {
					f.cut(errRunOver)
				}
			}
		})
	}
}
