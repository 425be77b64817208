package review

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
)

// claimFor is how long others are steered away from an item. A claim bars nobody from deciding it.
const claimFor = 5 * time.Minute

// Next asks for an item to decide.
type Next struct {
	Filter
	After string `json:"after,omitempty" doc:"Skips this item and those before it."`
}

// ClaimNext claims the open item with the soonest deadline that nobody else has, and returns its id, or "" if there is none.
// A person has one claim at a time.
func (q *Queue) ClaimNext(ctx context.Context, who auth.Principal, next Next, now time.Time) (string, error) {
	if err := who.Require(auth.Review); err != nil {
		return "", err
	}
	where, err := next.where(who, isOpen)
	if err != nil {
		return "", err
	}
	if err := q.checkCursor(ctx, who, next.After); err != nil {
		return "", err
	}
	where.Given(beyond(byDeadline, ">"), next.After)
	where.Where("(claimed_by = ? OR claimed_until <= ?)", who.ID, now.UnixMilli())
	// Each miss is an item that someone else has just taken, so the loop ends with the queue.
	for {
		var id string
		err := q.db.QueryRow(ctx, `SELECT id FROM review_items`+where.SQL()+` ORDER BY `+byDeadline+` LIMIT 1`, where.Args()...).Scan(&id)
		if errors.Is(err, sql.ErrNoRows) {
			return "", nil
		} else if err != nil {
			return "", err
		}
		if claimed, err := q.claim(ctx, who, id, now); claimed || err != nil {
			return id, err
		}
	}
}

// Claim claims or renews one item, unless it is closed or someone else has it.
func (q *Queue) Claim(ctx context.Context, who auth.Principal, item *Item, now time.Time) error {
	if err := who.Require(auth.Review); err != nil {
		return err
	}
	_, err := q.claim(ctx, who, item.ID, now)
	return err
}

func (q *Queue) claim(ctx context.Context, who auth.Principal, id string, now time.Time) (claimed bool, err error) {
	err = q.db.Write(ctx, func(tx *db.Tx) error {
		changed, err := tx.Exec(ctx, `UPDATE review_items SET claimed_by = $2, claimed_by_name = $3, claimed_until = $4
			WHERE id = $1 AND closed_at = 0 AND (claimed_by = $2 OR claimed_until <= $5)`,
			id, who.ID, who.Name, now.Add(claimFor).UnixMilli(), now.UnixMilli())
		if claimed = changed > 0; !claimed {
			return err
		}
		_, err = tx.Exec(ctx, `UPDATE review_items SET claimed_by = '', claimed_by_name = '', claimed_until = 0
			WHERE status = 'open' AND claimed_by <> '' AND claimed_by = $1 AND id <> $2`, who.ID, id)
		return err
	})
	return claimed, err
}
