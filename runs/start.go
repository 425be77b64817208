package runs

import (
	"cmp"
	"context"
	"strings"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/workflow"
)

// The limits on what starts a run.
const (
	MaxInputBytes = 64 << 20
	MaxInputDepth = 64
	MaxNameBytes  = 255
)

// StartRequest asks for a run of a workflow: its active version unless Version is set.
type StartRequest struct {
	Workflow, Version, Tenant string
	Input                     []byte
	// IdempotencyKey makes a repeated request return the first one's run.
	IdempotencyKey string
}

// Start begins a run and returns once it is durable. Input that cannot work is refused, and no run is made.
func (s *Service) Start(ctx context.Context, who auth.Principal, request StartRequest) (Run, error) {
	tenant, err := s.TenantFor(who, request.Tenant)
	if err != nil {
		return Run{}, err
	}
	if settings, _ := s.Config.Tenant(tenant); settings.Digests {
		return Run{}, problem.New(problem.Invalid, "digests_only",
			"Tenant %s keeps only digests, and a workflow cannot run without storing its messages. Use the gateway, or another tenant.", tenant)
	}
	input, err := compactInput(request.Input)
	if err != nil {
		return Run{}, err
	}
	if len(request.IdempotencyKey) > MaxNameBytes {
		return Run{}, problem.New(problem.Invalid, "invalid_key", "The idempotency key has %d bytes; the most is %d.", len(request.IdempotencyKey), MaxNameBytes)
	}
	if run, found, err := s.repeated(ctx, who, tenant, request, input); found || err != nil {
		return run, err
	}
	if err := s.Admitting(tenant); err != nil {
		return Run{}, err
	}
	begin := func(definition *workflow.Workflow, guessed bool) (*Commit, error) {
		if err := s.checkTools(definition); err != nil {
			return nil, err
		}
		if err := definition.Input.Check(input); err != nil {
			return nil, problem.New(problem.Invalid, kernel.ReasonInvalidInput, "The input does not fit the schema of %s: %v", definition.Name, err)
		}
		header := kernel.Header{ID: s.NewID(), Tenant: tenant, Workflow: definition.Name, Version: definition.Version}
		return s.Apply(ctx, Change{
			Task: header.ID, Origin: &Origin{By: who.ID, Name: request.IdempotencyKey}, Check: refuseBadInput, Defer: s.Node.Crowded(s.AtWork()), guessed: guessed,
			Input: func(_ *kernel.Task, p kernel.Payloads) kernel.Input {
				return kernel.Input{Start: &kernel.Start{Rules: kernel.Rules, Header: header, Input: p.Put(input)}}
			},
		})
	}
	commit, err := s.withVersion(ctx, request.Workflow, request.Version, begin)
	if isNameTaken(err) {
		if run, found, err := s.repeated(ctx, who, tenant, request, input); found || err != nil {
			return run, err
		}
	}
	if err != nil {
		return Run{}, err
	}
	if commit.Root.Status.Over() {
		return s.Get(ctx, who, commit.ID)
	}
	run := commit.Root
	if run.Status == kernel.Queued && s.DB.Shared() {
		s.queued.add(tenant, 1)
	}
	run.Name, run.StartedBy = request.IdempotencyKey, who.ID
	return run, nil
}

func (s *Service) repeated(ctx context.Context, who auth.Principal, tenant string, request StartRequest, input []byte) (Run, bool, error) {
	if request.IdempotencyKey == "" {
		return Run{}, false, nil
	}
	id, _, err := named(ctx, s.DB, tenant, kernel.Hosted, request.IdempotencyKey)
	if id == "" {
		return Run{}, false, err
	}
	run, err := s.Get(ctx, who, id)
	if err != nil {
		return Run{}, true, err
	}
	if run.Workflow != request.Workflow || run.Version != cmp.Or(request.Version, run.Version) || run.InputRef != kernel.Digest(input) {
		return Run{}, true, problem.New(problem.Invalid, "idempotency_key_reused",
			"This idempotency key started run %s, with another workflow or input. Use a new key for a new run.", run.ID)
	}
	return run, true, nil
}

func refuseBadInput(task *kernel.Task, _ *kernel.Decision) error {
	if why := task.Root.Why; why != nil && why.Reason == kernel.ReasonInvalidInput {
		return problem.New(problem.Invalid, why.Reason, "%s: %s", strings.TrimSuffix(why.Message, "."), why.Detail)
	}
	return nil
}

func compactInput(input []byte) ([]byte, error) {
	if len(input) > MaxInputBytes {
		return nil, problem.New(problem.TooLarge, "input_too_large", "The input has %d bytes; the most is %d. Split it into several runs.", len(input), MaxInputBytes)
	}
	if len(input) == 0 {
		return []byte("{}"), nil
	}
	return CompactJSON("input", input)
}
