package main

import (
	"context"
	"strconv"

	"github.com/rs/xid"

	"github.com/dizgin/dizgin/bench/lab"
	"github.com/dizgin/dizgin/internal/db"
)

// commitRow returns once a run's n'th row is durable.
type commitRow func(run string, n int, body []byte) error

// openBare is Dizgin's group commit with nothing else.
func openBare(location string, callers int) (commitRow, error) {
	database, err := db.Open(context.Background(), location)
	if err != nil {
		return nil, err
	}
	insert := db.NewInsert("payloads", []string{"task_id TEXT", "ref TEXT", "start BIGINT", "size BIGINT", "body BLOB"}, "")
	batcher := db.NewBatcher(database, func(ctx context.Context, tx *db.Tx, rows [][]any) error { return tx.Insert(ctx, insert, rows) })
	batcher.Callers = func() int { return callers }
	return func(run string, n int, body []byte) error {
		return batcher.Commit([]any{run, strconv.Itoa(n), 0, len(body), body})
	}, nil
}

// startBare is the limit for steps: the same calls, and one row for each.
func startBare(job lab.Job) (runOnce, error) {
	commit, err := openBare(job.Database, job.InFlight)
	return func() (result string, err error) {
		run := xid.New().String()
		for n := 1; n <= job.Steps && err == nil; n++ {
			if result, err = step(context.Background(), job, n); err == nil {
				err = commit(run, n, []byte(result))
			}
		}
		return result, err
	}, err
}
