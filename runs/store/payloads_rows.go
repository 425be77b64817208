package store

import (
	"context"
	"slices"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/runs/kernel"
)

// partBytes is the most that one row holds of a payload, since writing a row takes several copies of it.
const partBytes = 1 << 20

var insertPayloads = db.NewInsert("payloads", []string{"task_id TEXT", "ref TEXT", "start BIGINT", "size BIGINT", "body BLOB"}, "ON CONFLICT DO NOTHING")

func appendRows(rows [][]any, task string, ref kernel.Ref, body []byte) [][]any {
	for start := 0; start == 0 || start < len(body); start += partBytes {
		rows = append(rows, []any{task, string(ref), start, len(body), body[start:min(start+partBytes, len(body))]})
	}
	return rows
}

func readRows(ctx context.Context, q db.Querier, task string, ref kernel.Ref) (body []byte, err error) {
	for size := 1; len(body) < size; {
		var part []byte
		err := q.QueryRow(ctx, `SELECT size, body FROM payloads WHERE task_id = $1 AND ref = $2 AND start = $3`, task, string(ref), len(body)).Scan(&size, &part)
		if err != nil || len(part) == size {
			return part, err
		}
		body = append(slices.Grow(body, size-len(body)), part...)
	}
	return body, nil
}

func erasePayloads(ctx context.Context, tx *db.Tx, batch []*Commit) error {
	for _, c := range batch {
		for _, ref := range c.Erase {
			if _, err := tx.Exec(ctx, `DELETE FROM payloads WHERE task_id = $1 AND ref = $2`, c.ID, string(ref)); err != nil {
				return err
			}
		}
	}
	return nil
}
