package runs

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/runs/kernel"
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

var upsertEffects = db.NewInsert("effects", []string{
	"id TEXT", "task_id TEXT", "run_id TEXT", "tenant TEXT", "agent TEXT", "tool TEXT", "irreversible BOOLEAN",
	"idempotency_key TEXT", "status TEXT", "args TEXT", "result TEXT", "occurrence BIGINT", "created_at BIGINT", "updated_at BIGINT",
}, "ON CONFLICT (id) DO UPDATE SET "+listColumns([]string{"idempotency_key", "status", "result", "occurrence", "updated_at"}, "# = excluded.#"))

func storeEffects(ctx context.Context, tx *db.Tx, batch []*Commit) error {
	var rows [][]any
	for i, c := range batch {
		for n, e := range c.Effects {
			id := kernel.EffectID(c.ID, e.Number)
			// One statement may change a row only once, and the last word on an effect says all.
			if !slices.ContainsFunc(c.Effects[n+1:], func(later kernel.Effect) bool { return later.Number == e.Number }) {
				rows = append(rows, []any{
					id, c.ID, e.Run, c.Tenant, e.Agent, e.Tool, e.Irreversible, e.Key, string(e.Status), string(e.Args), string(e.Result), e.Occurrence, c.At, c.At,
				})
			}
			if e.BusinessKey == "" {
				continue
			}
			if held, err := holdKey(ctx, tx, c, id, e); err != nil {
				return err
			} else if !held {
				return db.Refused{i: ErrConflict}
			}
		}
	}
	return tx.Insert(ctx, upsertEffects, rows)
}

// holdKey claims, updates or gives up an effect's business key, and reports false if another effect has it.
func holdKey(ctx context.Context, tx *db.Tx, c *Commit, id string, e kernel.Effect) (bool, error) {
	digest := string(kernel.KeyDigest(e.BusinessKey))
	if e.Status == kernel.EffectFailed {
		_, err := tx.Exec(ctx, `DELETE FROM business_keys WHERE tenant = $1 AND tool = $2 AND digest = $3 AND effect_id = $4`, c.Tenant, e.Tool, digest, id)
		return true, err
	}
	changed, err := tx.Exec(ctx, `
		INSERT INTO business_keys (tenant, tool, digest, effect_id, run_id, status, args, result) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
		ON CONFLICT (tenant, tool, digest) DO UPDATE SET status = excluded.status, result = excluded.result
		WHERE business_keys.effect_id = excluded.effect_id`,
		c.Tenant, e.Tool, digest, id, e.Run, string(e.Status), string(e.Args), append([]byte{}, c.results[e.Result]...))
	return changed == 1, err
}

func readPrior(ctx context.Context, q db.Querier, tenant, tool, key string) (prior kernel.Prior, result []byte, err error) {
	err = q.QueryRow(ctx, `SELECT status, run_id, args, result FROM business_keys WHERE tenant = $1 AND tool = $2 AND digest = $3`,
		tenant, tool, string(kernel.KeyDigest(key))).Scan(&prior.Status, &prior.Run, &prior.Args, &result)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return prior, result, err
}

func readOccurred(ctx context.Context, d *db.DB, task, tool string, args kernel.Ref) (last int, err error) {
	err = d.QueryRow(ctx, `SELECT COALESCE(MAX(occurrence), 0) FROM effects`+d.IndexedBy("effects_by_call")+
		` WHERE task_id = $1 AND args = $2 AND tool = $3 AND status = 'succeeded' AND occurrence > 0`, task, string(args), tool).Scan(&last)
	return last, err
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
func (s *Service) Effects(ctx context.Context, who auth.Principal, f EffectFilter) (listing.Page[Effect], error) {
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
		q.Where("id > ? AND id < ?", TaskOf(f.Run)+"-", TaskOf(f.Run)+".")
	}
	effects, err := db.All(ctx, s.DB, func(row db.Scanner) (e Effect, err error) {
		var created, updated int64
		err = row.Scan(&e.ID, &e.Run, &e.Tenant, &e.Agent, &e.Tool, &e.Irreversible, &e.Status, &e.IdempotencyKey, &e.Args, &e.Result, &created, &updated)
		e.CreatedAt, e.UpdatedAt = timeOf(created), timeOf(updated)
		return e, err
	}, `SELECT id, run_id, tenant, agent, tool, irreversible, status, idempotency_key, args, result, created_at, updated_at FROM effects`+
		s.DB.IndexedBy(f.index())+q.Page(newestFirst, f.Paging), q.Args()...)
	if err != nil {
		return listing.Page[Effect]{}, err
	}
	var grant Grant
	for i, e := range effects {
		if i == 0 || TaskOf(e.Run) != TaskOf(effects[i-1].Run) {
			if grant, err = s.Grant(ctx, who, TaskOf(e.Run)); err != nil {
				return listing.Page[Effect]{}, err
			}
		}
		if !grant.Covers(e.CreatedAt) {
			effects[i].IdempotencyKey = ""
		}
	}
	return listing.Of(effects, f.Paging, func(e Effect) string { return e.ID }), nil
}
