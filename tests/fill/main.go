// Fill puts many simulated tasks into a database that no server has open, for benchmarks:
//
//	go run ./tests/fill -tasks 1000000 dizgin.db
//
// Each gets its row in the list of runs, and its costs go through the real tally, log and fold. None has a trace.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"time"

	"github.com/rs/xid"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/runs/cost"
	"github.com/dizgin/dizgin/runs/kernel"
)

// The shape of the data. Tenants are "default" and tenant-1 on, and each workflow gets a new version every two weeks.
const (
	tenants, workflows, steps = 5, 10, 4
	versionLasts              = 14 * 24 * time.Hour
	tasksPerCommit            = 5000
)

func main() {
	tasks, days := flag.Int("tasks", 1_000_000, "how many tasks"), flag.Int("days", 90, "over how many days, up to now")
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("Name one database: a SQLite path or a postgres:// URL.")
	}
	if err := fill(context.Background(), flag.Arg(0), *tasks, time.Duration(*days)*24*time.Hour); err != nil {
		log.Fatal(err)
	}
}

func fill(ctx context.Context, location string, tasks int, period time.Duration) error {
	d, err := db.Open(ctx, location)
	if err != nil {
		return err
	}
	defer d.Close()
	ledger := cost.NewLedger(d, func(string) cost.Budget { return cost.Budget{} })
	random, began := rand.New(rand.NewPCG(1, 1)), time.Now().Add(-period)
	for first := 0; first < tasks; first += tasksPerCommit {
		var rows [][]any
		var batch []kernel.Transition
		var postings []byte
		for n := first; n < min(tasks, first+tasksPerCommit); n++ {
			task, decision := simulate(random, began.Add(period/time.Duration(tasks)*time.Duration(n)))
			_, posting, err := cost.Tally(nil).After(task, decision, false)
			if err != nil {
				return err
			}
			rows, postings = append(rows, runRow(task)), append(postings, posting...)
			batch = append(batch, kernel.Transition{Header: task.Header, Decision: decision, At: task.At})
		}
		err := d.Write(ctx, func(tx *db.Tx) error {
			if err := tx.Insert(ctx, insertRuns, rows); err != nil {
				return err
			}
			return ledger.Record(ctx, tx, batch, postings)
		})
		if err == nil {
			err = ledger.Fold(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func simulate(random *rand.Rand, at time.Time) (*kernel.Task, *kernel.Decision) {
	around := func(usual float64) int64 { return int64(usual * math.Exp(0.6*random.NormFloat64())) }
	root := &kernel.Run{ID: xid.NewWithTime(at).String(), Kind: kernel.Guarded, Status: kernel.Succeeded, CreatedAt: at.UnixMilli(), Why: &kernel.Why{}}
	task := &kernel.Task{Root: root, At: root.CreatedAt, Header: kernel.Header{
		ID: root.ID, Tenant: "default", Workflow: fmt.Sprint("simulated-", random.IntN(workflows)),
		Version: fmt.Sprint("v", at.Unix()/int64(versionLasts.Seconds())),
	}}
	if n := random.IntN(tenants); n > 0 {
		task.Tenant = fmt.Sprint("tenant-", n)
	}
	decision, used := &kernel.Decision{}, &root.Usage
	for step := range steps {
		c := kernel.Charge{Step: [steps]string{"plan", "look", "check", "write"}[step], At: task.At, DurationMs: around(900)}
		if step == 1 {
			c.Tool, c.Cost = [...]string{"search", "history", "order"}[random.IntN(3)], 2000
		} else {
			c.Model, c.Tokens = [...]string{"main/large", "main/small"}[random.IntN(2)], money.Tokens{Input: around(3000), Output: around(300)}
			c.Cost = money.Rates{Input: 3 * money.Dollar, Output: 15 * money.Dollar}.Cost(c.Tokens)
		}
		decision.Charges, root.ElapsedMs = append(decision.Charges, c), root.ElapsedMs+c.DurationMs
		used.InputTokens, used.OutputTokens, used.Cost = used.InputTokens+c.Tokens.Input, used.OutputTokens+c.Tokens.Output, used.Cost+c.Cost
	}
	decision.Moves = []kernel.Move{{Day: kernel.Day(task.At), Spent: used.Cost}}
	if last := decision.Charges[steps-1]; random.IntN(25) == 0 {
		root.Status, root.Why.Reason, used.WastedTokens, used.WastedCost = kernel.Stopped, "no_progress", last.Tokens.Total(), last.Cost
		decision.Wasted = []kernel.Spent{{At: last.At, Place: last.Step, Model: last.Model, Input: last.Tokens.Input, Output: last.Tokens.Output, Cost: last.Cost}}
	}
	return task, decision
}

var insertRuns = db.NewInsert("runs", []string{
	"id TEXT", "kind TEXT", "tenant TEXT", "workflow TEXT", "version TEXT", "name TEXT", "status TEXT", "reason TEXT",
	"created_at BIGINT", "updated_at BIGINT", "elapsed_ms BIGINT", "steps BIGINT", "tool_calls BIGINT",
	"input_tokens BIGINT", "output_tokens BIGINT", "wasted_tokens BIGINT", "cost_micros BIGINT", "wasted_micros BIGINT",
	"root_id TEXT", "parent_id TEXT", "label TEXT", "started_by TEXT", "message TEXT", "detail TEXT", "waits_on TEXT", "input TEXT", "output TEXT",
	"first_seq BIGINT", "duplicate_calls BIGINT", "effects BIGINT", "handoffs BIGINT", "retries BIGINT", "reserved_micros BIGINT", "estimated_micros BIGINT",
}, "")

func runRow(t *kernel.Task) []any {
	r, used := t.Root, t.Root.Usage
	return []any{
		r.ID, string(r.Kind), t.Tenant, t.Workflow, t.Version, "", string(r.Status), r.Why.Reason,
		r.CreatedAt, r.CreatedAt + r.ElapsedMs, r.ElapsedMs, steps - 1, 1,
		used.InputTokens, used.OutputTokens, used.WastedTokens, int64(used.Cost), int64(used.WastedCost),
		"", "", "", "", "", "", "", "", "",
		1, 0, 0, 0, 0, 0, 0,
	}
}
