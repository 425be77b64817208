package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/wake"
	"github.com/dizgin/dizgin/runs/store"
)

// wakeUp is the job that has some node take a task up. That node then keeps it until it waits or ends.
// The task's row says that it is due as well, so the sweep makes up for a job that is lost or fails.
type wakeUp struct {
	Task string `json:"task"`
}

func (wakeUp) Kind() string { return "dizgin_wake" }

const (
	queue = "dizgin"
	// wakesAtOnce is enough to fill a group commit.
	wakesAtOnce = 256
)

func (n *Node) openJobs(ctx context.Context) (err error) {
	log := slog.New(warnings{n.Log.Handler(), n.DB})
	if err := migrateJobs(ctx, n.DB, log); err != nil {
		return fmt.Errorf("create River's tables: %w", err)
	}
	// The pool connects only when River listens.
	if n.listener, err = pgxpool.New(context.WithoutCancel(ctx), n.Location); err != nil {
		return err
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(n.wake))
	n.jobs, err = river.NewClient(riverdatabasesql.NewWithPgxListener(n.DB.Pool(), n.listener), &river.Config{
		Queues: map[string]river.QueueConfig{queue: {MaxWorkers: wakesAtOnce}}, Workers: workers, Logger: log,
		JobTimeout: -1, MaxAttempts: 1,
		// River announces no job that is inserted within this time of the last.
		FetchCooldown: 2 * time.Millisecond, FetchPollInterval: 10 * time.Second,
		CompletedJobRetentionPeriod: time.Minute, DiscardedJobRetentionPeriod: time.Hour,
	})
	if err != nil {
		n.listener.Close()
	}
	return err
}

func migrateJobs(ctx context.Context, d *db.DB, log *slog.Logger) error {
	migrator, err := rivermigrate.New(riverdatabasesql.New(d.Pool()), &rivermigrate.Config{Logger: log})
	if err != nil {
		return err
	}
	if state, err := migrator.Validate(ctx, nil); err == nil && state.OK {
		return nil
	}
	return d.Exclusively(ctx, func() error {
		_, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
		return err
	})
}

// handOver queues a job for each task that is ready for a call which this node is not going to make.
func (n *Node) handOver(ctx context.Context, tx *db.Tx, batch []*store.Commit) error {
	var jobs []river.InsertManyParams
	for _, c := range batch {
		if c.Node == "" && c.WakeAt != 0 && c.WakeAt <= c.At {
			jobs = append(jobs, river.InsertManyParams{Args: wakeUp{c.ID}, InsertOpts: &river.InsertOpts{Queue: queue}})
		}
	}
	if len(jobs) == 0 {
		return nil
	}
	_, err := n.jobs.InsertManyFastTx(ctx, tx.SQL(), jobs)
	return err
}

// Work takes jobs for a store until ctx ends.
func (n *Node) Work(ctx context.Context, tasks *store.Store) {
	n.tasks.Store(tasks)
	// Ending River's own context would cut the jobs in hand.
	for n.jobs.Start(context.WithoutCancel(ctx)) != nil {
		if !wake.Sleep(ctx, time.Second) {
			return
		}
	}
	<-ctx.Done()
	patience, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	if err := n.jobs.Stop(patience); err != nil {
		n.Log.Warn("stop taking jobs", "error", err)
	}
}

// wake does nothing to a task that has been taken up meanwhile: a decision that changes nothing is not stored.
func (n *Node) wake(ctx context.Context, job *river.Job[wakeUp]) error {
	tasks := n.tasks.Load()
	if !tasks.MayCall() {
		return nil // waking it here would only queue another job
	}
	if err := tasks.Wake(ctx, job.Args.Task); !problem.Is(err, problem.NotFound) {
		return err
	}
	return nil
}

// warnings leaves River's account of its routine out of the log, and its every retry during an outage that is logged already.
type warnings struct {
	slog.Handler
	db *db.DB
}

func (w warnings) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && w.db.Healthy() && w.Handler.Enabled(ctx, level)
}
