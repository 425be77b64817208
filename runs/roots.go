package runs

import (
	"context"
	"slices"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/runs/kernel"
)

const rootsPerRead = 50

// Roots gives those tasks' root runs as a Commit's Root would, unfiltered and in no order. The caller has authorised the read.
func (s *Service) Roots(ctx context.Context, tasks []string) (roots []Run, err error) {
	for some := range slices.Chunk(tasks, rootsPerRead) {
		// Padded, so that there is one statement to prepare.
		ids := make([]string, rootsPerRead)
		for i := range ids {
			ids[i] = some[i%len(some)]
		}
		var q listing.Query
		whereIn(&q, "id", ids)
		read, err := db.All(ctx, s.DB, scanRoot, `SELECT state_version, state FROM tasks`+q.SQL(), q.Args()...)
		if err != nil {
			return nil, err
		}
		roots = append(roots, read...)
	}
	return roots, nil
}

func scanRoot(row db.Scanner) (Run, error) {
	var version int64
	var state []byte
	if err := row.Scan(&version, &state); err != nil {
		return Run{}, err
	}
	task, err := kernel.Decode(state)
	if err != nil {
		return Run{}, err
	}
	return runOf(task, task.Root, version), nil
}
