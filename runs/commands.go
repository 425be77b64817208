package runs

import (
	"cmp"
	"context"

	"github.com/dizgin/dizgin/internal/audit"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/kernel"
)

// Cancel ends a task and every descendant. Model calls in flight are cut; a write in flight finishes and is recorded.
func (s *Service) Cancel(ctx context.Context, who auth.Principal, id, reason string) (Run, error) {
	command := &kernel.Command{By: who.Name, Note: reason}
	return s.command(ctx, who, auth.ControlRuns, id, "run.cancel", command, kernel.Input{Cancel: command})
}

// Resume reopens a stopped or failed task, keeping its finished steps, shards and effects.
// New limits replace the task's own, which takes the right to decide a breaker item: a key that
// only starts runs must not lift the bounds that it was given.
func (s *Service) Resume(ctx context.Context, who auth.Principal, id, reason string, newLimits *limits.Limits) (Run, error) {
	if newLimits != nil {
		if err := cmp.Or(who.Require(auth.Review), newLimits.Check()); err != nil {
			return Run{}, err
		}
	}
	command := &kernel.Command{By: who.Name, Note: reason, Limits: newLimits}
	return s.command(ctx, who, auth.ControlRuns, id, "run.resume", command, kernel.Input{Resume: command})
}

// command applies a person's order to a task, and audits it in the same transaction.
func (s *Service) command(ctx context.Context, who auth.Principal, needs auth.Permission, id, action string, command *kernel.Command, in kernel.Input) (Run, error) {
	if err := who.Require(needs); err != nil {
		return Run{}, err
	}
	run, err := s.Summary(ctx, who, id)
	if err != nil {
		return Run{}, err
	}
	if run.ID != run.Task {
		return Run{}, problem.New(problem.Invalid, "not_a_task", "Run %s is part of %s, and the command applies to the whole task. Send it to that run.", id, run.Task)
	}
	type standing struct {
		Status kernel.Status  `json:"status"`
		Reason string         `json:"reason,omitempty"`
		Limits *limits.Limits `json:"limits,omitempty"`
	}
	entry := audit.Entry{
		At: s.Now(), By: who, Tenant: run.Tenant, Action: action, Subject: id, Reason: command.Note,
		Before: standing{Status: run.Status, Reason: run.Reason},
	}
	if _, err := s.Apply(ctx, Change{
		Task:  id,
		Input: func(*kernel.Task, kernel.Payloads) kernel.Input { return in },
		Check: func(task *kernel.Task, _ *kernel.Decision) error {
			entry.Policy, entry.After = task.Limits, standing{Status: task.Root.Status, Limits: command.Limits}
			return nil
		},
		With: func(ctx context.Context, tx *db.Tx) error { return audit.Record(ctx, tx, entry) },
	}); err != nil {
		return Run{}, err
	}
	return s.Get(ctx, who, id)
}
