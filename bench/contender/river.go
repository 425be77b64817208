package main

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/dizgin/dizgin/bench/lab"
)

// stepArgs is one step's job. It carries the step before's result, which is how that is stored.
type stepArgs struct {
	Run      int64  `json:"run"`
	N        int    `json:"n"`
	Previous string `json:"previous"`
}

func (stepArgs) Kind() string { return "step" }

type stepWorker struct {
	river.WorkerDefaults[stepArgs]
	job     lab.Job
	pool    *pgxpool.Pool
	waiting sync.Map
}

// Work completes a step and queues the next in one transaction, so that neither is lost or repeated without the other.
func (w *stepWorker) Work(ctx context.Context, job *river.Job[stepArgs]) error {
	result, err := step(ctx, w.job, job.Args.N)
	if err != nil {
		return err
	}
	last := job.Args.N == w.job.Steps
	err = pgx.BeginFunc(ctx, w.pool, func(tx pgx.Tx) (err error) {
		if last {
			err = river.RecordOutput(ctx, result)
		} else {
			_, err = river.ClientFromContext[pgx.Tx](ctx).InsertTx(ctx, tx, stepArgs{job.Args.Run, job.Args.N + 1, result}, nil)
		}
		if err == nil {
			_, err = river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, job)
		}
		return err
	})
	if done, ok := w.waiting.Load(job.Args.Run); ok && last && err == nil {
		w.waiting.Delete(job.Args.Run)
		done.(chan string) <- result
	}
	return err
}

func startRiver(job lab.Job) (runOnce, error) {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, job.Database+"&pool_max_conns=20")
	if err != nil {
		return nil, err
	}
	driver, quiet := riverpgxv5.New(pool), slog.New(slog.DiscardHandler)
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: quiet})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	worker, workers := &stepWorker{job: job, pool: pool}, river.NewWorkers()
	river.AddWorker(workers, worker)
	// The default cooldown of 100 ms would bound a chain of jobs to ten steps a second.
	client, err := river.NewClient(driver, &river.Config{
		Logger: quiet, Workers: workers, FetchCooldown: 2 * time.Millisecond, FetchPollInterval: 10 * time.Millisecond,
		Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 2 * job.InFlight}},
	})
	if err != nil {
		return nil, err
	}
	var runs atomic.Int64
	return func() (string, error) {
		run, done := runs.Add(1), make(chan string, 1)
		worker.waiting.Store(run, done)
		if _, err := client.Insert(ctx, stepArgs{Run: run, N: 1}, nil); err != nil {
			return "", err
		}
		return <-done, nil
	}, client.Start(ctx)
}
