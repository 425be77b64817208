package query

import (
	"context"
	"time"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/runs/kernel"
)

// This file reads what is still open, for all tenants. It serves alerts and metrics, and never touches a finished run.

// OpenEffects is the effects of one tenant's tool that share a status.
type OpenEffects struct {
	Tenant, Tool string
	Count        int
	// Since is when the first of them took that status, and Task the oldest of their tasks.
	Since time.Time
	Task  string
}

// EffectsSince counts the effects that have been pending, or unknown, since that time or longer.
func EffectsSince(ctx context.Context, d *db.DB, status kernel.EffectStatus, since time.Time) ([]OpenEffects, error) {
	return db.All(ctx, d, db.Into(func(e *OpenEffects) []any {
		return []any{&e.Tenant, &e.Tool, &e.Count, db.Time(&e.Since), &e.Task}
	}), `WITH open AS MATERIALIZED (SELECT tenant, tool, updated_at, task_id FROM effects WHERE status = $1 AND updated_at <= $2)
	    SELECT tenant, tool, count(*), min(updated_at), min(task_id) FROM open GROUP BY tenant, tool`, string(status), since.UnixMilli())
}

// CountOpen counts the root runs that are queued, running or waiting.
func CountOpen(ctx context.Context, d *db.DB, status kernel.Status) (count int, err error) {
	err = d.QueryRow(ctx, `SELECT count(*) FROM runs`+d.IndexedBy("runs_by_status")+` WHERE root_id = '' AND status = $1`, string(status)).Scan(&count)
	return count, err
}

// DispatchLag is how long the task that has been due longest has waited for a node.
func DispatchLag(ctx context.Context, d *db.DB, at time.Time) (time.Duration, error) {
	now := at.UnixMilli()
	var due int64
	err := d.QueryRow(ctx, `SELECT COALESCE(min(available_at), $1) FROM tasks WHERE available_at > 0`, now).Scan(&due)
	return time.Duration(max(0, now-due)) * time.Millisecond, err
}
