package query

import (
	"context"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
)

// Effect is the record of one write.
type Effect struct {
	ID           string              `json:"id"`
	Run          string              `json:"run"`
	Tenant       string              `json:"tenant"`
	Agent        string              `json:"agent,omitempty"`
	Tool         string              `json:"tool"`
	Irreversible bool                `json:"irreversible"`
	Status       kernel.EffectStatus `json:"status" enum:"pending,succeeded,failed,unknown"`
	// IdempotencyKey may hold a business key, so it counts as the run's content.
	IdempotencyKey string     `json:"idempotency_key,omitempty"`
	Args           kernel.Ref `json:"args" doc:"A payload of the run."`
	Result         kernel.Ref `json:"result,omitempty" doc:"A payload of the run."`
	CreatedAt      time.Time  `json:"created_at"`
	UpdatedAt      time.Time  `json:"updated_at" doc:"When it took its present status."`
}

// EffectFilter narrows Effects; the zero value matches all. Run stands for its whole task.
type EffectFilter struct {
	Run, Tenant, Tool string
	Status            kernel.EffectStatus
	listing.Paging
}

// index is that of the status, if it is given: every status but one is rare, and that index tests the other filters too.
func (f EffectFilter) index() string {
	if f.Status != "" && f.Run == "" {
		return "effects_by_status"
	}
	return ""
}

// Effects lists writes, those of the newest task first.
func (r *Reader) Effects(ctx context.Context, who auth.Principal, f EffectFilter) (listing.Page[Effect], error) {
	tenant, err := who.Scope(f.Tenant)
	if err != nil {
		return listing.Page[Effect]{}, err
	}
	var q listing.Query
	q.Given("tenant = ?", tenant)
	q.Given("tool = ?", f.Tool)
	q.Given("status = ?", string(f.Status))
	q.Given("id < ?", f.After)
	if f.Run != "" {
		q.Where("id > ? AND id < ?", view.TaskOf(f.Run)+"-", view.TaskOf(f.Run)+".")
	}
	effects, err := db.All(ctx, r.db, db.Into(func(e *Effect) []any {
		return []any{&e.ID, &e.Run, &e.Tenant, &e.Agent, &e.Tool, &e.Irreversible, &e.Status, &e.IdempotencyKey, &e.Args, &e.Result, db.Time(&e.CreatedAt), db.Time(&e.UpdatedAt)}
	}), `SELECT id, run_id, tenant, agent, tool, irreversible, status, idempotency_key, args, result, created_at, updated_at FROM effects`+
		r.db.IndexedBy(f.index())+q.Page(newestFirst, f.Paging), q.Args()...)
	if err != nil {
		return listing.Page[Effect]{}, err
	}
	var grant view.Grant
	for i, e := range effects {
		if i == 0 || view.TaskOf(e.Run) != view.TaskOf(effects[i-1].Run) {
			if grant, err = r.Grant(ctx, who, view.TaskOf(e.Run)); err != nil {
				return listing.Page[Effect]{}, err
			}
		}
		if !grant.Covers(e.CreatedAt) {
			effects[i].IdempotencyKey = ""
		}
	}
	return listing.Of(effects, f.Paging, func(e Effect) string { return e.ID }), nil
}
