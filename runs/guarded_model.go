package runs

import (
	"cmp"
	"context"
	"time"

	"github.com/dizgin/dizgin/internal/llm"
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/llm/protocol"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/guarded/traffic"
	"github.com/dizgin/dizgin/runs/kernel"
)

// ModelCall is a request to a model that a program sends through the gateway.
type ModelCall struct {
	Caller
	Provider string
	Request  *protocol.Request
	// Retry is set when the caller's SDK says that it has sent the request before.
	Retry bool
	// Run is the id of its run, once that is known.
	Run string

	model        string
	conversation *traffic.Conversation
	// from is the answer that the request carries on from.
	from link
}

// Pass is the answer to a ModelCall: a call to make and settle, or Why not.
type Pass struct {
	Why *kernel.Why
	// Call is what the engine needs to know of it.
	Call kernel.Call
	// Limit is the cap that a budget puts on each answer, or 0.
	Limit int64

	task kernel.Header
}

// Identify checks a call and finds its run. Run stays empty if the call is to start one.
func (s *Service) Identify(ctx context.Context, call *ModelCall) (err error) {
	request := call.Request
	if err := s.vouch(&call.Caller); err != nil {
		return err
	}
	if request.Unmetered != "" {
		return problem.New(problem.Forbidden, "unsupported_endpoint",
			"A request with `%s` cannot be metered: the provider would use other models, a history that it keeps, or a later answer. Leave it out.", request.Unmetered)
	}
	if err := cmp.Or(checkName("model", request.Model), s.claimStored(ctx, call.Tenant, request)); err != nil {
		return err
	}
	call.model, call.conversation = call.Provider+"/"+request.Model, traffic.Read(request)
	call.Agent = cmp.Or(call.Agent, call.conversation.Agent())
	if call.from, err = s.kept(ctx, call.Caller, request); err != nil {
		return err
	}
	if call.Name != "" {
		call.Run, err = s.joinNamed(ctx, call.Caller)
		return err
	}
	if call.from == (link{}) {
		call.from, err = s.continued(ctx, call, call.conversation)
	}
	call.Run = call.from.task
	return err
}

// AdmitModel decides on an identified call, and returns once that is durable. It waits for a budget that others hold, and
// for that long on a person or a switch. admitted runs before anything else can happen to the run, and must not block.
func (s *Service) AdmitModel(ctx context.Context, call *ModelCall, patience time.Duration, admitted func(*Commit, kernel.Call)) (Pass, error) {
	if !s.DB.Healthy() {
		return Pass{}, errNoDatabase()
	}
	var pass Pass
	change := Change{
		tier: call.Request.Service,
		Input: func(task *kernel.Task, p kernel.Payloads) kernel.Input {
			q := call.conversation.Request(task.Session, p)
			q.Model, q.Agent, q.Retry, q.Kept = call.model, call.Agent, call.Retry, call.from.tokens
			// A conversation that began elsewhere may hold anything.
			q.Demand.Fetches = q.Demand.Fetches || q.Stateful && q.Kept == 0
			return kernel.Input{Traffic: &kernel.Traffic{Model: q}}
		},
		Then: func(c *Commit) {
			if c.Reply.Why == nil {
				pass.Call = kernel.Call{Number: c.Reply.Call, Run: c.ID, Model: call.model}
				admitted(c, pass.Call)
			}
		},
	}
	commit, err := s.persist(ctx, func(on kernel.Wait) time.Duration {
		if on == kernel.OnBudget {
			return budgetPatience
		}
		return patience
	}, func() (*Commit, error) {
		change.Task = call.Run
		commit, err := s.applyGuarded(ctx, call.Caller, change)
		if err == nil {
			call.Run = commit.ID
		}
		return commit, err
	})
	if err != nil {
		return Pass{}, err
	}
	if pass.task, pass.Why = commit.Header, commit.Reply.Why; pass.Why != nil {
		return pass, nil
	}
	if grant := commit.Reply.Grant; grant.Capped {
		pass.Limit = max(1, grant.Tokens.Output/call.Request.N)
	}
	pass.Call.Request.MaxLetters = commit.Reply.Grant.MaxLetters
	return pass, nil
}

// Withholds reports whether a kill switch covers a tool that the answer to an admitted call names.
func (s *Service) Withholds(pass Pass, tool string) bool {
	return s.Switches.View().Match(TargetOf(pass.task, "", traffic.Name(tool))) != nil
}

// SettleModel books a call. The commit's Reply says whether its answer may be handed on.
func (s *Service) SettleModel(ctx context.Context, call *ModelCall, pass Pass, outcome llm.Outcome) (*Commit, error) {
	result := s.ModelResult(pass.Call, call.Request.Service, outcome.Reply)
	result.Fault, result.Fee = outcome.Fault, llm.DrawingCost(call.Request.Painter, outcome.Reply.Drawn, s.Now())
	var output []byte
	var links [][]any
	if outcome.Fault == nil && !call.Request.Protocol.Traits().NoConversation {
		answer := call.conversation.Answer(outcome.Reply.Message)
		output, links = traffic.Encode(answer), call.links(answer, outcome)
	}
	rows := &Rows{Into: upsertLinks}
	commit, err := s.Apply(ctx, Change{
		Task: call.Run, Rows: rows,
		Input: func(_ *kernel.Task, p kernel.Payloads) kernel.Input {
			in := kernel.Input{Result: &result}
			if output != nil {
				result.Output = p.Put(output)
			}
			if outcome.Withheld != "" {
				in.Traffic = &kernel.Traffic{Named: traffic.Name(outcome.Withheld)}
			}
			return in
		},
		Check: func(_ *kernel.Task, decision *kernel.Decision) error {
			if rows.Values = nil; decision.Reply.Why == nil {
				rows.Values = links
			}
			return nil
		},
	})
	s.contenders.wakeOne(call.Tenant)
	return commit, err
}

// links are the ways in which a later request may show that it carries on from this answer.
func (call *ModelCall) links(answer chat.Message, outcome llm.Outcome) (rows [][]any) {
	request := call.Request
	add := func(l link) {
		l.task = call.Run
		rows = append(rows, l.row())
	}
	if request.Protocol.Traits().KeepsAnswers {
		tokens := call.from.tokens + request.Demand.Tokens + outcome.Reply.Seen.Output
		if outcome.Reply.Usage != nil {
			tokens = outcome.Reply.Usage.Total()
		}
		for i, id := range [...]string{outcome.ID, request.Conversation} {
			if l := keptLink(call.Caller, id); id != "" && (i == 0 || id != outcome.ID) {
				l.tokens = tokens
				add(l)
			}
		}
	}
	if call.Name == "" && request.PreviousResponse == "" && request.Conversation == "" {
		next := turnLink(call.Caller, call.conversation.LinkOf(answer))
		add(next)
		if from := call.from; from.mark != "" && !from.passed && (from.mark != next.mark || from.history != next.history) {
			from.passed = true
			add(from)
		}
	}
	return rows
}

// AdmitFree checks a request that costs nothing and belongs to no run, and gives the caller's tenant.
// The request is nil for the list of models.
func (s *Service) AdmitFree(ctx context.Context, c Caller, provider string, request *protocol.Request) (string, error) {
	if err := s.vouch(&c); err != nil {
		return "", err
	}
	if request == nil {
		return c.Tenant, nil
	}
	header := kernel.Header{Tenant: c.Tenant, Workflow: c.Workflow, Version: c.Version}
	if sw := s.Switches.View().Match(TargetOf(header, provider+"/"+request.Model, "")); sw != nil {
		return "", problem.New(problem.Forbidden, kernel.ReasonKillSwitch, "Kill switch %s covers this request: %s", sw.ID, sw.Reason)
	}
	return c.Tenant, s.claimStored(ctx, c.Tenant, request)
}
