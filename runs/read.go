package runs

import (
	"context"
	"database/sql"
	"errors"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/runs/kernel"
)

// Summary is a run as of its last change of status: one row, without its output or live usage.
// Another tenant's run does not exist for the caller.
func (s *Service) Summary(ctx context.Context, who auth.Principal, id string) (Run, error) {
	run, err := scanRun(s.DB.QueryRow(ctx, selectRuns+` WHERE root_id = $1 AND id = $2`, rootID(id), id))
	if errors.Is(err, sql.ErrNoRows) || err == nil && !who.Sees(run.Tenant) {
		return Run{}, errNoRun(id)
	}
	if err == nil && run.ID != run.Task {
		run.owner, err = s.ownerFor(ctx, who, run.Task)
	}
	return run.For(who), err
}

// storedTask is a task's committed state, as a reader's own copy.
type storedTask struct {
	*kernel.Task
	version int64
}

func (s *Service) readTask(ctx context.Context, id string) (storedTask, error) {
	var stored storedTask
	var state []byte
	err := s.DB.QueryRow(ctx, `SELECT state_version, state FROM tasks WHERE id = $1`, id).Scan(&stored.version, &state)
	if errors.Is(err, sql.ErrNoRows) {
		return stored, errNoRun(id)
	} else if err == nil {
		stored.Task, err = kernel.Decode(state)
	}
	return stored, err
}

// update brings a run's row up to the task's state, where the state still holds that run.
func (t storedTask) update(row Run) Run {
	row.StateVersion = t.version
	for r := range t.Root.Tree() {
		if r.ID == row.ID {
			run := runOf(t.Task, r, t.version)
			run.Name, run.StartedBy, run.firstSeq, run.owner = row.Name, row.StartedBy, row.firstSeq, row.owner
			return run
		}
	}
	return row
}

// under adds the policy that a run is held to.
func (r Run) under(t *kernel.Task) Run {
	r.Limits, r.Observe = new(t.Limits), t.Observe
	return r
}

// Get returns a run as it stands, with its output.
func (s *Service) Get(ctx context.Context, who auth.Principal, id string) (Run, error) {
	run, err := s.Summary(ctx, who, id)
	if err != nil {
		return run, err
	}
	task, err := s.readTask(ctx, run.Task)
	if err != nil {
		return Run{}, err
	}
	run = task.update(run).under(task.Task)
	if task.Runs > 0 {
		if run.FailedChildren, err = db.All(ctx, s.DB, db.Value[string], `
			SELECT id FROM runs WHERE root_id = $1 AND parent_id = $2 AND status IN ('stopped', 'failed') ORDER BY first_seq, id LIMIT 100`,
			run.Task, run.ID); err != nil {
			return Run{}, err
		}
	}
	if run.owner.grant(who).All() {
		err = s.fillOutput(ctx, &run, task.Task)
	}
	return run.For(who), err
}

// Output is Get for a caller that has no use for the figures alone.
func (s *Service) Output(ctx context.Context, who auth.Principal, id string) (Run, error) {
	run, err := s.Get(ctx, who, id)
	if err == nil && run.ContentHidden {
		return Run{}, errHidden(who)
	}
	return run, err
}

func (s *Service) fillOutput(ctx context.Context, run *Run, task *kernel.Task) (err error) {
	payloads := s.payloadsOf(ctx, task.ID)
	switch {
	case run.Status.Over() && run.OutputRef != "":
		run.Output = kernel.AsJSON(payloads.Get(run.OutputRef))
	case run.Status == kernel.Waiting && run.Kind == kernel.Hosted:
		env := kernel.Env{Payloads: payloads}
		if env.Workflow, err = s.version(ctx, task.Workflow, task.Version); err != nil {
			return err
		}
		run.Output, run.Provisional = kernel.Provisional(task, env), true
	}
	return payloads.err
}
