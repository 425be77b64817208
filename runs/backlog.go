package runs

import (
	"context"
	"time"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/runs/kernel"
)

// The reads in this file cover every tenant. They serve alerts and metrics, and never touch a finished run.

// OpenEffects is the effects of one tenant's tool that share a status.
type OpenEffects struct {
	Tenant, Tool string
	Count        int
	// Since is when the first of them took that status, and Task the oldest of their tasks.
	Since time.Time
	Task  string
}

// EffectsSince counts the effects that have been pending, or unknown, since that time or longer.
func (s *Service) EffectsSince(ctx context.Context, status kernel.EffectStatus, since time.Time) ([]OpenEffects, error) {
	return db.All(ctx, s.DB, func(row db.Scanner) (e OpenEffects, err error) {
		var at int64
		err = row.Scan(&e.Tenant, &e.Tool, &e.Count, &at, &e.Task)
		e.Since = timeOf(at)
		return e, err
	}, `WITH open AS MATERIALIZED (SELECT tenant, tool, updated_at, task_id FROM effects WHERE status = $1 AND updated_at <= $2)
	    SELECT tenant, tool, count(*), min(updated_at), min(task_id) FROM open GROUP BY tenant, tool`, string(status), since.UnixMilli())
}

// CountOpen counts the root runs that are queued, running or waiting.
func (s *Service) CountOpen(ctx context.Context, status kernel.Status) (count int, err error) {
	err = s.DB.QueryRow(ctx, `SELECT count(*) FROM runs`+s.DB.IndexedBy("runs_by_status")+` WHERE root_id = '' AND status = $1`, string(status)).Scan(&count)
	return count, err
}

// DispatchLag is how long the task that has been due longest has waited for a node.
func (s *Service) DispatchLag(ctx context.Context) (time.Duration, error) {
	now := s.Now().UnixMilli()
	var due int64
	err := s.DB.QueryRow(ctx, `SELECT COALESCE(min(available_at), $1) FROM tasks WHERE available_at > 0`, now).Scan(&due)
	return time.Duration(max(0, now-due)) * time.Millisecond, err
}

// SLO is the p99 that a hosted run's workflow version promises, or zero. It is for observers of a
// commit: deciding has just loaded the version, so it reads nothing.
func (s *Service) SLO(task kernel.Header) time.Duration {
	if w, ok := s.versions.Peek(versionKey{task.Workflow, task.Version}); ok {
		return w.SLO.P99
	}
	return 0
}
