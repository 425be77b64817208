package review

import (
	"context"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/runs/kernel"
)

// InCommit sets a function that adds to each transaction that opens or closes items. It gets them as they stand after that
// change, without their Content, and in order. Its error undoes the transaction. Set it before the first commit.
func (q *Queue) InCommit(changed func(context.Context, *db.Tx, []*Item) error) { q.changed = changed }

// changes gathers the items that a transaction opens and closes. A nil one gathers nothing, and costs no SQL.
type changes struct{ items []*Item }

// decided reads the items that the transition's verdicts have closed, earlier in the transaction.
func (c *changes) decided(ctx context.Context, tx *db.Tx, t kernel.Transition) error {
	for i := 0; c != nil && i < len(t.Events); i++ {
		if e := &t.Events[i]; e.Type == kernel.ReviewDecided && e.Item != 0 {
			if err := c.read(ctx, tx, selectItems+` WHERE id = $1 AND closed_at <> 0`, ID(t.ID, e.Item)); err != nil {
				return err
			}
		}
	}
	return nil
}

// opened reads the items that the transition has just added. Their numbers follow those of all the task's others.
func (c *changes) opened(ctx context.Context, tx *db.Tx, t kernel.Transition) error {
	if c == nil || len(t.Opened) == 0 {
		return nil
	}
	return c.read(ctx, tx, selectItems+` WHERE task = $1 AND status = 'open' AND number >= $2 ORDER BY number`, t.ID, t.Opened[0].Number)
}

// update runs a statement that closes items. Only those that it finds open count as changed.
func (c *changes) update(ctx context.Context, tx *db.Tx, statement string, args ...any) error {
	if c == nil {
		_, err := tx.Exec(ctx, statement, args...)
		return err
	}
	return c.read(ctx, tx, statement+` RETURNING `+itemColumns, args...)
}

func (c *changes) read(ctx context.Context, tx *db.Tx, query string, args ...any) error {
	items, err := db.All(ctx, tx, scanItem, query, args...)
	c.items = append(c.items, items...)
	return err
}
