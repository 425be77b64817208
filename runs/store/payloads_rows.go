package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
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

// Heads reads the beginnings of a task's payloads, up to a few thousand at once. One that is not stored is left out.
func (s *Store) Heads(ctx context.Context, task string, refs []kernel.Ref) (map[kernel.Ref]view.Head, error) {
	var q listing.Query
	q.Where("task_id = ? AND start = 0", task)
	listing.WhereIn(&q, "ref", refs)
	heads := make(map[kernel.Ref]view.Head, len(refs))
	_, err := db.All(ctx, s.db, func(row db.Scanner) (ref kernel.Ref, err error) {
		var text []byte
		var size int
		err = row.Scan(&ref, &text, &size)
		heads[ref] = view.Head{Text: string(text), Size: size}
		return ref, err
	}, fmt.Sprintf("SELECT ref, substr(body, 1, %d), size FROM payloads", view.HeadBytes)+q.SQL(), q.Args()...)
	if err == nil && slices.ContainsFunc(refs, func(ref kernel.Ref) bool { _, found := heads[ref]; return !found }) {
		err = readPacks(ctx, s.db, task, func(ref kernel.Ref, body []byte) {
			if slices.Contains(refs, ref) {
				heads[ref] = view.Head{Text: string(body[:min(len(body), view.HeadBytes)]), Size: len(body)}
			}
		})
	}
	return heads, err
}
