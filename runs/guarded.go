package runs

import (
	"cmp"
	"context"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/wake"
	"github.com/dizgin/dizgin/runs/guarded/traffic"
	"github.com/dizgin/dizgin/runs/kernel"
)

// GuardedWorkflow is the workflow of a guarded run whose program names none.
const GuardedWorkflow = "gateway"

// Caller is an outside program, with the names that it gives. Only Who is required.
type Caller struct {
	Who                                    auth.Principal
	Tenant, Name, Workflow, Version, Agent string
}

// vouch checks a caller's rights and names, and fills in the defaults.
func (s *Service) vouch(c *Caller) (err error) {
	if c.Tenant, err = s.TenantFor(c.Who, c.Tenant); err != nil {
		return err
	}
	c.Workflow = cmp.Or(c.Workflow, GuardedWorkflow)
	return cmp.Or(checkName("run", c.Name), checkName("workflow", c.Workflow), checkName("version", c.Version), checkName("agent", c.Agent))
}

func checkName(what, name string) error {
	if !utf8.ValidString(name) || traffic.Name(name) != name {
		return problem.New(problem.Invalid, "invalid_name",
			"The name of the %s must be UTF-8 text of at most %d bytes, without control characters.", what, traffic.MaxName)
	}
	return nil
}

// applyGuarded is Apply, but a change with no Task starts the caller's run, or joins it if another request has just done so.
func (s *Service) applyGuarded(ctx context.Context, c Caller, change Change) (*Commit, error) {
	if change.Task != "" {
		return s.Apply(ctx, change)
	}
	if err := s.Admitting(c.Tenant); err != nil {
		return nil, err
	}
	gateway := s.Config.Gateway
	tenant, _ := s.Config.Tenant(c.Tenant)
	start := &kernel.Start{
		Rules:  kernel.Rules,
		Header: kernel.Header{ID: s.NewID(), Tenant: c.Tenant, Workflow: c.Workflow, Version: c.Version},
		Policy: &kernel.Policy{
			Limits: gateway.Limits, Observe: gateway.Observe(), StopOnTrip: gateway.StopOnTrip(),
			QuietMs: gateway.QuietAfter.Milliseconds(), Digests: tenant.Digests,
		},
	}
	first := change
	first.Task, first.Origin = start.ID, &Origin{By: c.Who.ID, Name: c.Name}
	first.Input = func(task *kernel.Task, p kernel.Payloads) kernel.Input {
		in := change.Input(task, p)
		in.Start = start
		return in
	}
	commit, err := s.Apply(ctx, first)
	if !isNameTaken(err) || c.Name == "" {
		return commit, err
	}
	if change.Task, err = s.joinNamed(ctx, c); err != nil {
		return nil, err
	}
	return s.Apply(ctx, change)
}

const (
	// budgetPatience is how long a call waits for others' reservations to settle.
	budgetPatience = 30 * time.Second
	// lookAgain catches what gives a waiting caller no signal: a lifted switch, and what other runs and nodes release.
	lookAgain = 250 * time.Millisecond
)

// persist asks again while the answer is to wait, for that long. Asking in vain stores nothing.
func (s *Service) persist(ctx context.Context, patience func(kernel.Wait) time.Duration, ask func() (*Commit, error)) (*Commit, error) {
	var changed <-chan struct{}
	var on kernel.Wait
	for began := s.Now(); ; {
		commit, err := ask()
		if err != nil {
			return nil, err
		}
		why := commit.Reply.Why
		if why == nil || why.On == "" {
			if on == kernel.OnBudget {
				s.contenders.wakeOne(commit.Tenant) // there may be room for the next too
			}
			return commit, nil
		}
		on = why.On
		left := patience(on) - s.Now().Sub(began)
		if left <= 0 || s.draining.Load() {
			return commit, nil
		}
		if changed == nil {
			watcher, stop := s.watchers.add(commit.ID, true)
			changed = watcher.signal
			defer stop()
		}
		var turn <-chan struct{}
		if on == kernel.OnBudget {
			turn = s.contenders.of(commit.Tenant)
		}
		select {
		case <-changed:
		case <-turn:
		case <-time.After(min(left, lookAgain)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// contenders holds a channel for each tenant. A settled call wakes the caller that has waited on it longest, not the whole crowd.
type contenders struct{ byTenant sync.Map }

func (c *contenders) of(tenant string) chan struct{} {
	turn, ok := c.byTenant.Load(tenant)
	if !ok {
		turn, _ = c.byTenant.LoadOrStore(tenant, make(chan struct{}, 1))
	}
	return turn.(chan struct{})
}

func (c *contenders) wakeOne(tenant string) {
	wake.Up(c.of(tenant))
}
