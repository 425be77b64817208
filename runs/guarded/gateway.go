package guarded

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/dizgin/dizgin/internal/llm"
	"github.com/dizgin/dizgin/internal/llm/protocol"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/tools"
	"github.com/dizgin/dizgin/killswitch"
	"github.com/dizgin/dizgin/runs/engine"
	"github.com/dizgin/dizgin/runs/guarded/traffic"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/store"
)

// Gateway guards a program's model calls.
type Gateway struct {
	*Runs
	engine    *engine.Engine
	providers *llm.Providers
	switches  *killswitch.Board
	tools     *tools.Set
}

// NewGateway passes calls to those providers, through the engine's pools.
func NewGateway(runs *Runs, e *engine.Engine, providers *llm.Providers, switches *killswitch.Board, toolset *tools.Set) *Gateway {
	return &Gateway{runs, e, providers, switches, toolset}
}

// API gives the kind of API that a provider speaks.
func (g *Gateway) API(provider string) (string, error) { return g.providers.API(provider) }

// ModelCall is a request to a model that a program sends through the gateway.
type ModelCall struct {
	Caller
	Provider string
	Request  *protocol.Request
	// Query and Header are the caller's, for the provider.
	Query  string
	Header http.Header
	// Retry is set when the caller's SDK says that it has sent the request before.
	Retry bool
	// Patience is how long the caller will wait while a person or a switch holds its run.
	Patience time.Duration
	// Forward gets the events of a stream that the caller may have before the call is charged.
	Forward llm.Sink
	// Run is set to the id of its run as soon as that is known.
	Run string

	model        string
	conversation *traffic.Conversation
	// from is the answer that the request carries on from.
	from link
	// forwarded is set once the caller has had part of an answer.
	forwarded bool
}

// Refusal is the error of a call that its run may not make, or whose answer it may not have.
type Refusal struct{ *kernel.Why }

func (r Refusal) Error() string { return r.Message }

// Call admits a model call, makes it and charges it, and returns once the charge is durable. The caller may have
// what the outcome holds unless there is an error. A patient caller's call is made again if it is paused on its way.
func (g *Gateway) Call(ctx context.Context, call *ModelCall) (*llm.Outcome, error) {
	added, err := g.coverAddedItems(ctx, call.Request)
	if err != nil {
		return nil, err
	}
	if !g.db.Healthy() {
		return nil, store.ErrNoDatabase()
	}
	if err := g.identify(ctx, call); err != nil {
		if _, known := errors.AsType[*problem.Problem](err); !known && !g.db.Healthy() {
			err = store.ErrNoDatabase() // The search for its run was the first to meet the trouble.
		}
		return nil, err
	}
	for until := time.Now().Add(call.Patience); ; {
		admitted, err := g.admit(ctx, call, time.Until(until))
		if err != nil {
			return nil, err
		}
		number := admitted.Reply.Call // so that the commit is not kept while the call is open
		outcome := g.relay(ctx, call, admitted)
		if err = g.charge(call, number, outcome); err == nil && outcome.Reply.Usage != nil && outcome.Fault == nil {
			g.forgetAddedItems(ctx, call.Request, added)
		}
		refusal, refused := errors.AsType[Refusal](err)
		if paused := refused && refusal.On != "" && refusal.On != kernel.OnBudget; !paused || call.forwarded || time.Until(until) <= 0 {
			return outcome, err
		}
		ask := store.Change{Task: call.Run, Input: func(*kernel.Task, kernel.Payloads) kernel.Input { return kernel.Input{Traffic: &kernel.Traffic{}} }}
		if _, err := g.applyAndWait(ctx, call.Caller, &ask, time.Until(until), time.Until(until)); err != nil {
			return nil, err
		}
	}
}

// identify checks a call and finds its run. Run stays empty if the call is to start one.
func (g *Gateway) identify(ctx context.Context, call *ModelCall) (err error) {
	request := call.Request
	if err := g.checkCaller(&call.Caller); err != nil {
		return err
	}
	if request.Unmetered != "" {
		return problem.New(problem.Forbidden, "unsupported_endpoint",
			"A request with `%s` cannot be metered: the provider would use other models, a history that it keeps, or a later answer. Leave it out.", request.Unmetered)
	}
	if err := cmp.Or(checkName("model", request.Model), g.claimStored(ctx, call.Tenant, request)); err != nil {
		return err
	}
	if call.from, err = g.kept(ctx, call.Caller, request); err != nil {
		return err
	}
	call.model, call.conversation = call.Provider+"/"+request.Model, traffic.Read(request, call.from.tokens)
	call.Agent, call.conversation.Thread = cmp.Or(call.Agent, call.conversation.Agent()), traffic.Name(call.Thread)
	if call.Name != "" {
		call.Run, err = g.joinNamed(ctx, call.Caller)
		return err
	}
	if call.from == (link{}) {
		call.from, err = g.continued(ctx, call)
	}
	if call.Run = call.from.task; call.Run == "" || err != nil {
		return err
	}
	return g.noteRelay(ctx, call)
}

// budgetPatience is how long a call waits for others' reservations to settle.
const budgetPatience = 30 * time.Second

// admit gives the commit that reserved a call's cost. It waits for a budget that others hold, and for that long on a person or a switch.
func (g *Gateway) admit(ctx context.Context, call *ModelCall, patience time.Duration) (*store.Commit, error) {
	change := store.Change{
		Task: call.Run, Tier: call.Request.Service,
		Input: func(task *kernel.Task, p kernel.Payloads) kernel.Input {
			q := call.conversation.Request(task, p)
			q.Model, q.Agent, q.Retry, q.Kept = call.model, call.Agent, call.Retry, call.from.tokens
			// A conversation that began elsewhere may hold anything.
			q.Demand.Fetches = q.Demand.Fetches || q.Stateful && q.Kept == 0
			return kernel.Input{Traffic: &kernel.Traffic{Model: q}}
		},
	}
	commit, err := g.applyAndWait(ctx, call.Caller, &change, patience, budgetPatience)
	if call.Run = change.Task; err == nil && commit.Reply.Why != nil {
		err = Refusal{commit.Reply.Why}
	}
	return commit, err
}

// relay makes an admitted call. A kill switch or the end of the run can cut it.
func (g *Gateway) relay(ctx context.Context, call *ModelCall, admitted *store.Commit) *llm.Outcome {
	open, grant, header := g.engine.Take(ctx, admitted), admitted.Reply.Grant, admitted.Header
	defer open.Close()
	relayed := llm.Relayed{
		Model: call.model, Request: call.Request, Query: call.Query, Header: call.Header, MaxLetters: grant.MaxLetters, MayRepeat: grant.MayRepeat,
		Forward: func(head llm.Head, events []byte) error {
			call.forwarded = true
			return call.Forward(head, events)
		},
		Withholds: func(tool string) bool {
			return g.switches.View().Match(store.TargetOf(header, "", traffic.Name(tool))) != nil
		},
	}
	if grant.Capped {
		relayed.Limit = max(1, grant.Tokens.Output/call.Request.N)
	}
	outcome := &llm.Outcome{}
	if outcome.Fault = open.WaitToSend(open.Context(), g.providers.Pool(call.Provider)); outcome.Fault == nil {
		outcome = g.providers.Relay(open.Context(), relayed)
	}
	if outcome.Fault != nil && !outcome.Verbatim {
		outcome.Fault = open.Explain(outcome.Fault)
	}
	return outcome
}

// charge books a call. Its error says why the caller must not have what the outcome holds.
func (g *Gateway) charge(call *ModelCall, number int, outcome *llm.Outcome) error {
	result := g.engine.ModelResult(number, call.model, call.Request.Service, outcome.Reply)
	result.Fault, result.Fee = outcome.Fault, llm.DrawingCost(call.Request.Painter, outcome.Reply.Drawn, g.store.Now())
	var output []byte
	var marks *kernel.Marks
	var found []store.Rows
	if outcome.Fault == nil && !call.Request.Protocol.Traits().NoConversation {
		given := call.conversation.Give(outcome.Reply, outcome.ID)
		output, marks = traffic.Encode(given.Message), &given.Marks
		found = []store.Rows{{Into: upsertLinks, Values: call.links(given, outcome)}, {Into: insertSayings, Values: append(call.sayings(given, g.store.Now()), g.servedSayings(call, given)...)}}
	}
	rows := new([]store.Rows)
	commit := g.engine.Settle(&result, store.Change{
		Task: call.Run, Rows: rows,
		Input: func(_ *kernel.Task, p kernel.Payloads) kernel.Input {
			if result.Fault == nil && output != nil {
				result.Output, result.Marks = p.Put(output), marks
			}
			in := kernel.Input{Result: &result}
			if outcome.Withheld != "" {
				in.Traffic = &kernel.Traffic{SwitchedOffTool: traffic.Name(outcome.Withheld)}
			}
			return in
		},
		Check: func(_ *kernel.Task, decision *kernel.Decision) error {
			if *rows = nil; result.Fault == nil && decision.Reply.Why == nil {
				*rows = found
			}
			return nil
		},
	})
	g.budgetWaiters.wakeOne(call.Tenant)
	switch {
	case commit == nil:
		return problem.New(problem.Unavailable, "not_recorded", "The call could not be recorded, so its answer is not passed on. Try again shortly.")
	case commit.Reply.Why != nil:
		return Refusal{commit.Reply.Why}
	case result.Fault != nil && (!outcome.Verbatim || outcome.Withheld != ""):
		return result.Fault
	}
	return nil
}
