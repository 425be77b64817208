// Package review owns the queue of questions for people: its quotas and deadlines, claims, what each
// command means for each kind of item, and the one conditional update on which decisions, expiry
// and the end of a run compete. Whatever changes a run joins the caller's transaction.
package review

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/runs/kernel"
)

// ErrFull refuses a transition whose items no longer fit: others took the room after it was decided.
var ErrFull = errors.New("the review queue is full")

// Queue holds the items of all tenants.
type Queue struct {
	db     *db.DB
	policy func(tenant string, risk kernel.Risk) config.ReviewPolicy
	// changed is nil unless somebody is to be told of items.
	changed func(context.Context, *db.Tx, []*Item) error
}

// NewQueue takes the policy that applies to items as they open. They keep their deadlines from then on.
func NewQueue(d *db.DB, policy func(tenant string, risk kernel.Risk) config.ReviewPolicy) *Queue {
	return &Queue{db: d, policy: policy}
}

// ID names an item across tasks.
func ID(task string, number int) string { return fmt.Sprintf("%s-r%d", task, number) }

// lane is what a quota applies to.
type lane struct {
	tenant string
	risk   kernel.Risk
}

// Room is how many more items of that risk the tenant's queue takes.
func (q *Queue) Room(ctx context.Context, tenant string, risk kernel.Risk) (int, error) {
	return q.room(ctx, q.db, lane{tenant, risk})
}

func (q *Queue) room(ctx context.Context, from db.Querier, l lane) (int, error) {
	var open int
	err := from.QueryRow(ctx, `SELECT count(*) FROM review_items WHERE status = 'open' AND tenant = $1 AND risk = $2 AND kind <> 'effect'`,
		l.tenant, l.risk).Scan(&open)
	return max(0, q.policy(l.tenant, l.risk).Quota-open), err
}

// Record stores what a batch of transitions did to the queue, and runs no SQL if they did nothing.
// Those whose items pass a quota are turned away with ErrFull, in a db.Refused.
func (q *Queue) Record(ctx context.Context, tx *db.Tx, batch []kernel.Transition) error {
	if slices.ContainsFunc(batch, func(t kernel.Transition) bool { return len(t.Opened) > 0 }) {
		if err := q.checkQuotas(ctx, tx, batch); err != nil {
			return err
		}
	}
	var changed *changes
	if q.changed != nil {
		changed = &changes{}
	}
	// In order, since a later transition of a task may withdraw what an earlier one opened.
	for _, t := range batch {
		if err := changed.decided(ctx, tx, t); err != nil {
			return err
		}
		if err := q.open(ctx, tx, t); err != nil {
			return err
		}
		if err := changed.opened(ctx, tx, t); err != nil {
			return err
		}
		if err := withdraw(ctx, tx, t, changed); err != nil {
			return err
		}
	}
	if changed == nil || len(changed.items) == 0 {
		return nil
	}
	return q.changed(ctx, tx, changed.items)
}

// needs counts a transition's new items. An effect must be asked about however full the queue is.
func needs(t kernel.Transition) map[lane]int {
	needed := map[lane]int{}
	for _, item := range t.Opened {
		if item.Kind != kernel.EffectItem {
			needed[lane{t.Tenant, item.Kind.Risk()}]++
		}
	}
	return needed
}

func (q *Queue) checkQuotas(ctx context.Context, tx *db.Tx, batch []kernel.Transition) (err error) {
	rooms := map[lane]int{}
	for _, t := range batch {
		maps.Copy(rooms, needs(t))
	}
	inLockOrder := func(a, b lane) int { return cmp.Or(cmp.Compare(a.tenant, b.tenant), cmp.Compare(a.risk, b.risk)) }
	for _, l := range slices.SortedFunc(maps.Keys(rooms), inLockOrder) {
		if _, err := tx.Exec(ctx, `INSERT INTO review_queues (tenant, risk) VALUES ($1, $2)
			ON CONFLICT (tenant, risk) DO UPDATE SET risk = excluded.risk`, l.tenant, l.risk); err != nil {
			return err
		}
		if rooms[l], err = q.room(ctx, tx, l); err != nil {
			return err
		}
	}
	refused := db.Refused{}
	for i, t := range batch {
		if !take(rooms, needs(t)) {
			refused[i] = ErrFull
		}
	}
	if len(refused) > 0 {
		return refused
	}
	return nil
}

// take uses up the room that is needed, or none of it.
func take(rooms, needed map[lane]int) bool {
	for l, count := range needed {
		if count > rooms[l] {
			return false
		}
	}
	for l, count := range needed {
		rooms[l] -= count
	}
	return true
}

var insertItems = db.NewInsert("review_items", []string{
	"id TEXT", "task TEXT", "number BIGINT", "run TEXT", "tenant TEXT", "workflow TEXT", "workflow_version TEXT", "step TEXT",
	"kind TEXT", "risk TEXT", "cause TEXT", "opened_at BIGINT", "due_at BIGINT", "expires_at BIGINT", "quota BIGINT", "question BLOB",
}, "")

func (q *Queue) open(ctx context.Context, tx *db.Tx, t kernel.Transition) error {
	var rows [][]any
	for _, item := range t.Opened {
		question, err := json.Marshal(item)
		if err != nil {
			return err
		}
		policy := q.policy(t.Tenant, item.Kind.Risk())
		expires := t.At + policy.MaxWait.Milliseconds()
		if item.Kind == kernel.EffectItem {
			expires = 0
		}
		rows = append(rows, []any{
			ID(t.ID, item.Number), t.ID, item.Number, item.Run, t.Tenant, t.Workflow, t.Version, item.Step,
			item.Kind, item.Kind.Risk(), item.Why.Reason, t.At, t.At + policy.SLA.Milliseconds(), expires, policy.Quota, question,
		})
	}
	return tx.Insert(ctx, insertItems, rows)
}

// withdraw closes the items that a run no longer waits on.
func withdraw(ctx context.Context, tx *db.Tx, t kernel.Transition, changed *changes) error {
	const update = `UPDATE review_items SET status = 'withdrawn', version = version + 1, closed_at = $1 WHERE status = 'open' AND `
	for _, number := range t.Closed {
		if err := changed.update(ctx, tx, update+`id = $2`, t.At, ID(t.ID, number)); err != nil {
			return err
		}
	}
	for _, run := range t.Unreviewed {
		if err := changed.update(ctx, tx, update+`task = $2 AND run = $3 AND kind = 'record'`, t.At, t.ID, run); err != nil {
			return err
		}
	}
	return nil
}
