package main

import (
	"context"
	"strconv"

	"github.com/rs/xid"

	"github.com/dizgin/dizgin/bench/lab"
	"github.com/dizgin/dizgin/internal/db"
)

// startBare is the limit for steps: the same calls and the same group commit, with one row a step and nothing else.
func startBare(job lab.Job) (runOnce, error) {
	ctx := context.Background()
	database, err := db.Open(ctx, job.Database)
	if err != nil {
		return nil, err
	}
	insert := db.NewInsert("payloads", []string{"task_id TEXT", "ref TEXT", "start BIGINT", "size BIGINT", "body BLOB"}, "")
	batcher := db.NewBatcher(database, func(ctx context.Context, tx *db.Tx, rows [][]any) error { return tx.Insert(ctx, insert, rows) })
	batcher.Callers = func() int { return job.InFlight }
	return func() (result string, err error) {
		run := xid.New().String()
		for n := 1; n <= job.Steps && err == nil; n++ {
			if result, err = step(ctx, job, n); err == nil {
				err = batcher.Commit([]any{run, strconv.Itoa(n), 0, len(result), []byte(result)})
			}
		}
		return result, err
	}, nil
}
