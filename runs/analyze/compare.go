package analyze

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/analyze/compare"
)

// ComparedTask names the runs that two workflows made of one input.
type ComparedTask struct {
	A        []string        `json:"a" minItems:"1" doc:"The baseline's runs, one for each repeat."`
	B        []string        `json:"b" minItems:"1"`
	Expected json.RawMessage `json:"expected,omitempty" doc:"The right output, or the fields of it that matter. It is not stored."`
}

func errNotComparable(format string, args ...any) error {
	return problem.New(problem.Invalid, "not_comparable", format, args...)
}

// Compare grades runs that are over, and stores the report.
func (a *Analyst) Compare(ctx context.Context, who auth.Principal, tasks []ComparedTask) (report compare.Report, err error) {
	if err := who.Require(auth.StartRuns); err != nil {
		return report, err
	}
	if len(tasks) == 0 || len(tasks[0].A) == 0 || 2*len(tasks)*len(tasks[0].A) > compare.MostRuns {
		return report, errNotComparable("A comparison takes from 2 to %d runs.", compare.MostRuns)
	}
	report = compare.Report{ID: a.store.NewID(), CreatedAt: a.store.Now().UTC(), Pairs: make([]compare.Pair, len(tasks))}
	for i, task := range tasks {
		if repeats := len(tasks[0].A); len(task.A) != repeats || len(task.B) != repeats {
			return report, errNotComparable("Task %d needs %d runs on each side, as many as the first has of A.", i+1, repeats)
		}
		if report.Pairs[i].A, err = a.trials(ctx, who, &report, &report.A, task.A, task.Expected); err != nil {
			return report, err
		}
		if report.Pairs[i].B, err = a.trials(ctx, who, &report, &report.B, task.B, task.Expected); err != nil {
			return report, err
		}
	}
	report.Judge()
	stored, err := json.Marshal(report)
	if err != nil {
		return report, err
	}
	_, err = a.db.Exec(ctx, `INSERT INTO comparisons (id, tenant, report) VALUES ($1, $2, $3)`, report.ID, report.Tenant, stored)
	return report, err
}

// trials reads one side's runs of one task. The first run that it meets gives the report its tenant, and the side its version.
func (a *Analyst) trials(ctx context.Context, who auth.Principal, report *compare.Report, side *compare.Side, ids []string, expected []byte) (trials []compare.Trial, err error) {
	read := a.reader.Get
	if expected != nil {
		read = a.reader.Output // A score tells whether a guess at the output was right.
	}
	for _, id := range ids {
		run, err := read(ctx, who, id)
		if err != nil {
			return nil, err
		}
		report.Tenant = cmp.Or(report.Tenant, run.Tenant)
		own := compare.Side{Workflow: run.Workflow, Version: run.Version}
		if side.Workflow == "" {
			*side = own
		}
		if !run.Status.Over() || run.Tenant != report.Tenant || own != *side {
			return nil, errNotComparable("Run %s does not fit: all runs must be over and of one tenant, and each side's of one workflow version.", id)
		}
		var agents compare.Agents
		for e, err := range a.reader.Trace(ctx, who, id, 0) {
			if err != nil {
				return nil, err
			}
			agents.See(e.Event)
		}
		trial := compare.Trial{Run: id, Status: run.Status, Cost: run.Usage.Cost, ElapsedMs: run.ElapsedMs, Agents: agents.Count()}
		if expected != nil {
			trial.Score = new(compare.Grade(expected, run.Output))
		}
		trials = append(trials, trial)
	}
	return trials, nil
}

func scanComparison(row db.Scanner) (report compare.Report, err error) {
	var stored []byte
	if err = row.Scan(&stored); err == nil {
		err = json.Unmarshal(stored, &report)
	}
	return report, err
}

// Comparison gives a stored report.
func (a *Analyst) Comparison(ctx context.Context, who auth.Principal, id string) (compare.Report, error) {
	report, err := scanComparison(a.db.QueryRow(ctx, `SELECT report FROM comparisons WHERE id = $1`, id))
	if errors.Is(err, sql.ErrNoRows) || err == nil && !who.Sees(report.Tenant) {
		return compare.Report{}, problem.New(problem.NotFound, "comparison_not_found", "There is no comparison %q.", id)
	}
	return report, err
}

// Comparisons lists reports, newest first, without their runs.
func (a *Analyst) Comparisons(ctx context.Context, who auth.Principal, paging listing.Paging) (listing.Page[compare.Report], error) {
	tenant, err := who.Scope("")
	if err != nil {
		return listing.Page[compare.Report]{}, err
	}
	var q listing.Query
	q.Given("tenant = ?", tenant)
	q.Given("id < ?", paging.After)
	reports, err := db.All(ctx, a.db, func(row db.Scanner) (compare.Report, error) {
		report, err := scanComparison(row)
		report.Pairs = nil
		return report, err
	}, `SELECT report FROM comparisons`+q.Page("id DESC", paging), q.Args()...)
	return listing.Of(reports, paging, func(r compare.Report) string { return r.ID }), err
}
