package runs

import (
	"context"
	"fmt"
	"slices"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/runs/kernel"
)

// HeadBytes is how much of a payload a Head holds.
const HeadBytes = 2048

// Head is the beginning of a payload, and the size of the whole.
type Head struct {
	Text string
	Size int
}

// Heads reads the beginnings of a run's payloads, up to a few thousand at once.
// One that is not stored, or that the caller may not read, is left out.
func (s *Service) Heads(ctx context.Context, who auth.Principal, run string, refs []kernel.Ref) (map[kernel.Ref]Head, error) {
	summary, err := s.Summary(ctx, who, run)
	if err == nil {
		refs, err = s.readableRefs(ctx, who, summary, refs)
	}
	if err != nil || len(refs) == 0 {
		return nil, err
	}
	var q listing.Query
	q.Where("task_id = ? AND start = 0", summary.Task)
	whereIn(&q, "ref", refs)
	heads := make(map[kernel.Ref]Head, len(refs))
	_, err = db.All(ctx, s.DB, func(row db.Scanner) (ref kernel.Ref, err error) {
		var text []byte
		var size int
		err = row.Scan(&ref, &text, &size)
		heads[ref] = Head{Text: string(text), Size: size}
		return ref, err
	}, fmt.Sprintf("SELECT ref, substr(body, 1, %d), size FROM payloads", HeadBytes)+q.SQL(), q.Args()...)
	if err == nil && slices.ContainsFunc(refs, func(ref kernel.Ref) bool { _, found := heads[ref]; return !found }) {
		err = readPacks(ctx, s.DB, summary.Task, func(ref kernel.Ref, body []byte) {
			if slices.Contains(refs, ref) {
				heads[ref] = Head{Text: string(body[:min(len(body), HeadBytes)]), Size: len(body)}
			}
		})
	}
	return heads, err
}
