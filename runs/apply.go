package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	json "github.com/goccy/go-json"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs/cost"
	"github.com/dizgin/dizgin/runs/kernel"
)

// Change is one input for a task.
type Change struct {
	Task string
	// Input makes the input and stores its payloads. It may read the task, which is the zero Task
	// if this change starts it. After a conflict it runs again. An input without a time gets the present.
	Input func(*kernel.Task, kernel.Payloads) kernel.Input
	// Origin is set on the change that starts the task.
	Origin *Origin
	// Check sees the decision before it is stored. Its error discards the decision.
	Check func(*kernel.Task, *kernel.Decision) error
	// With adds to the transaction, once tasks and runs are locked. Its error refuses this change alone.
	With func(context.Context, *db.Tx) error
	// Rows are inserted in the transaction too, in one statement for the whole batch.
	Rows *Rows
	// Then sees the stored transition before any later one of the task is decided. It must not block.
	Then func(*Commit)
	// Defer leaves the calls that the change makes possible to whichever node takes its wake-up.
	Defer bool

	// tier is the service tier that a gateway call asks for.
	tier string
	// attempted is set once a named start has been in a transaction.
	attempted bool
	// guessed is set on a start that took its version for the active one without reading that.
	guessed bool
}

// Rows are rows for one table. Input or Check may fill them in.
type Rows struct {
	Into   *db.Insert
	Values [][]any
}

// Origin says who started a task. A Name is unique among a tenant's runs of one kind.
type Origin struct{ By, Name string }

// Commit is a transition: on its way to the database, and then, for observers, durable.
type Commit struct {
	kernel.Transition
	// StateVersion and LastSeq are the task's after the transition.
	StateVersion, LastSeq int64
	// Node is the lease that the Calls belong to, and WakeAt when the task is next due, or zero.
	Node   string
	WakeAt int64
	// Root is the task's root run as it now stands.
	Root Run

	// Idle is set on a decision that changed nothing, and so was not stored. Observers never see one.
	Idle bool

	change      *Change
	owner       string
	rescheduled bool
	// calling is set if the task has a call in flight on this node.
	calling     bool
	state       []byte
	tally       cost.Tally
	posting     []byte
	input       []byte
	events      []byte
	runRows     [][]any
	payloadRows [][]any
	pack        []byte
	results     map[kernel.Ref][]byte
	// whole is what Get would give, once a hosted task without children has succeeded. It spares its waiters three reads.
	whole *Run
}

// Started reports whether this is the task's first transition.
func (c *Commit) Started() bool { return c.StateVersion == 1 }

// ErrConflict says that a decision was made on a state, or under a lease, that is no longer current. Apply decides again.
var ErrConflict = errors.New("the task changed meanwhile")

// ErrUndecidable says that deciding on an input panicked.
var ErrUndecidable = errors.New("the decision failed")

// Apply decides on one input and returns once the decision is durable.
func (s *Service) Apply(ctx context.Context, change Change) (*Commit, error) {
	live := s.live.acquire(change.Task)
	defer s.live.release(live)
	for conflicts := 0; ; conflicts++ {
		cached := live.state != nil
		commit, err := s.try(ctx, live, &change)
		switch {
		case commit != nil && !commit.Idle:
			return commit, nil
		case errors.Is(err, ErrConflict), errors.Is(err, cost.ErrOverdrawn), errors.Is(err, review.ErrFull):
			s.onStale(StaleDecision)
		case cached && s.DB.Shared():
			// No commit has checked that the cached state was current, so its answer may not be.
		default:
			if errors.Is(err, kernel.ErrStale) {
				s.onStale(StaleResult)
			}
			return commit, err
		}
		live.forget()
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(time.Duration(min(conflicts, 50)) * time.Millisecond):
		}
	}
}

// try makes one decision and commits it. Unless that is stored, the live task is as it was before.
func (s *Service) try(ctx context.Context, live *liveTask, change *Change) (commit *Commit, err error) {
	if err := s.load(ctx, live, change.Origin != nil); err != nil {
		return nil, err
	}
	defer func() {
		// One broken run must fail alone.
		if cause := recover(); cause != nil && live.payloads.err != nil {
			commit, err = nil, live.payloads.err
		} else if cause != nil {
			commit, err = nil, fmt.Errorf("%w: task %s: %v\n%s", ErrUndecidable, live.id, cause, debug.Stack())
		}
		if commit == nil || commit.Idle {
			live.rollBack()
		}
	}()
	commit, err = s.decide(ctx, live, change)
	if err != nil || commit.Idle {
		return commit, err
	}
	if err := s.batcher.Commit(commit); err != nil {
		return nil, err
	}
	live.committed(commit)
	s.latencies.learn(commit)
	s.habits.learn(commit)
	s.spenders.learn(commit)
	for _, observe := range s.observers {
		observe(commit)
	}
	if change.Then != nil {
		change.Then(commit)
	}
	s.watchers.tell(commit)
	return commit, nil
}

func (s *Service) decide(ctx context.Context, live *liveTask, change *Change) (*Commit, error) {
	task := live.task
	live.payloads.ctx = ctx // The cache outlives the request that filled it.
	in := change.Input(task, live.payloads)
	in.At = max(cmp.Or(in.At, s.Now().UnixMilli()), task.At)
	view := s.Switches.View()
	if view.Fresh() && !change.Defer && !s.draining.Load() {
		in.Node = s.Node.ID()
	}
	for _, op := range task.OpenCalls() {
		if op.Node != "" && op.Node != in.Node && s.Node.Gone(op.Node) && !slices.Contains(in.Lost, op.Node) {
			in.Lost = append(in.Lost, op.Node)
		}
	}
	header, hosted := task.Header, task.Session == nil
	if in.Start != nil {
		header, hosted = in.Start.Header, in.Start.Policy == nil
	}
	w := &world{service: s, ctx: ctx, task: header, at: in.At, view: view, payloads: live.payloads, digests: task.KeepsDigests(), restored: live.restored, tier: change.tier}
	env := kernel.Env{Payloads: live.payloads, World: w}
	if hosted {
		var err error
		if env.Workflow, err = s.version(ctx, header.Workflow, header.Version); err != nil {
			return nil, err
		}
	}
	decision, err := kernel.Decide(task, &in, env)
	if failed := errors.Join(w.err, live.payloads.err); failed != nil {
		return nil, fmt.Errorf("decide on task %s: %w", live.id, failed)
	}
	if err == nil && change.Check != nil {
		err = change.Check(task, decision)
	}
	if err != nil {
		return nil, err
	}
	if len(decision.Events) == 0 && len(decision.Runs) == 0 && change.With == nil && task.WakeAt == live.wakeAt {
		return &Commit{
			Transition: kernel.Transition{Header: task.Header, Decision: decision, At: in.At},
			Root:       runOf(task, task.Root, live.version), Idle: true,
		}, nil
	}
	return live.prepare(change, &in, decision)
}

// prepare encodes a decision, so that the batch's one goroutine has nothing to do but SQL.
func (l *liveTask) prepare(change *Change, in *kernel.Input, decision *kernel.Decision) (*Commit, error) {
	task := l.task
	c := &Commit{
		Transition:   kernel.Transition{Header: task.Header, Decision: decision, At: in.At},
		StateVersion: l.version + 1, LastSeq: l.lastSeq + int64(len(decision.Events)),
		Node: in.Node, WakeAt: task.WakeAt, change: change,
	}
	open := task.OpenCalls()
	for _, op := range open {
		if c.owner == "" {
			c.owner = op.Node
		}
		c.calling = c.calling || c.Node != "" && op.Node == c.Node
	}
	c.rescheduled = c.owner != l.owner || c.WakeAt != l.wakeAt
	c.Root = runOf(task, task.Root, c.StateVersion)
	for _, r := range decision.Runs {
		c.runRows = append(c.runRows, runRow(runOf(task, r, c.StateVersion), change.Origin, l.lastSeq+1))
	}
	for _, e := range decision.Effects {
		if e.BusinessKey != "" && e.Status == kernel.EffectSucceeded {
			if c.results == nil {
				c.results = map[kernel.Ref][]byte{}
			}
			c.results[e.Result] = l.payloads.Get(e.Result)
		}
	}
	if decision.Forget {
		l.payloads.forget(decision.Opened)
	}
	if task.KeepsDigests() {
		l.payloads.erase(decision.Erase)
		// Inputs serve only a replay, which such a task cannot have, and they quote errors and arguments.
		in = &kernel.Input{At: in.At, Start: in.Start}
	}
	if c.Root.Status == kernel.Succeeded && c.Root.Kind == kernel.Hosted && task.Runs == 0 {
		whole := c.Root.under(task)
		whole.Output = kernel.AsJSON(l.payloads.Get(whole.OutputRef))
		c.whole = &whole
	}
	// Only a row can be erased, or keep a payload from being stored again after a pause has emptied the cache.
	if task.KeepsDigests() || len(open) == 0 && !c.Root.Status.Over() {
		l.payloads.packing = false
	}
	c.pack, c.payloadRows = l.payloads.unstored(c.LastSeq)
	var stateErr, tallyErr, inputErr, eventsErr error
	c.tally, c.posting, tallyErr = cost.Tally(l.tally).After(task, decision, len(open) > 0)
	c.state, stateErr = task.Encode()
	c.input, inputErr = json.Marshal(in)
	c.events, eventsErr = json.Marshal(decision.Events)
	if err := errors.Join(stateErr, tallyErr, inputErr, eventsErr, l.payloads.err); err != nil {
		return nil, err
	}
	return c, nil
}

// Wake has a task decided again with no command: a wait is over, a node is gone or a switch changed.
func (s *Service) Wake(ctx context.Context, task string) error {
	_, err := s.Apply(ctx, Change{Task: task, Input: func(*kernel.Task, kernel.Payloads) kernel.Input { return kernel.Input{} }})
	return err
}

// ModelResult is the Result of a call to that model, without its Output. tier is the service tier that it asked for.
func (s *Service) ModelResult(call kernel.Call, tier string, reply chat.Reply) kernel.Result {
	result := kernel.Result{Call: call.Number, Usage: reply.Usage, Truncated: reply.Truncated, Rates: s.Providers.ServedRates(call.Model, tier, reply, s.Now())}
	if reply.Usage == nil && reply.Seen != (money.Seen{}) {
		result.Seen = &reply.Seen
	}
	return result
}

// Settle gives a task the result of one of its calls. Output is the result's payload.
// It returns kernel.ErrStale if the call is already settled.
func (s *Service) Settle(ctx context.Context, task string, result kernel.Result, output []byte) (*Commit, error) {
	return s.Apply(ctx, Change{Task: task, Input: func(_ *kernel.Task, p kernel.Payloads) kernel.Input {
		if result.Fault == nil {
			result.Output = p.Put(output)
		}
		return kernel.Input{Result: &result}
	}})
}
