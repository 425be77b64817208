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
