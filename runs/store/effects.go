package store

import (
	"context"
	"slices"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/runs/kernel"
)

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
	return prior, result, db.Optional(err)
}

func readOccurred(ctx context.Context, d *db.DB, task, tool string, args kernel.Ref) (last int, err error) {
	err = d.QueryRow(ctx, `SELECT COALESCE(MAX(occurrence), 0) FROM effects`+d.IndexedBy("effects_by_call")+
		` WHERE task_id = $1 AND args = $2 AND tool = $3 AND status = 'succeeded' AND occurrence > 0`, task, string(args), tool).Scan(&last)
	return last, err
}
