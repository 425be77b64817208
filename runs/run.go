package runs

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/rs/xid"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/runs/kernel"
)

// Run is a run as users see it.
type Run struct {
	ID       string      `json:"id"`
	Task     string      `json:"task" doc:"The id of its root run."`
	Parent   string      `json:"parent,omitempty"`
	Kind     kernel.Kind `json:"kind" enum:"hosted,guarded,branch,shard,delegate"`
	Label    string      `json:"label,omitempty" doc:"A child's agent, branch or records."`
	Name     string      `json:"name,omitempty" doc:"A hosted run's idempotency key, or the name that a guarded run was given."`
	Workflow string      `json:"workflow"`
	Version  string      `json:"version"`
	Tenant   string      `json:"tenant"`

	Status  kernel.Status `json:"status" enum:"queued,running,waiting,succeeded,stopped,failed,cancelled,ended"`
	Reason  string        `json:"reason" doc:"A stable code; empty while queued or running, and after success."`
	Message string        `json:"message,omitempty" doc:"The reason as a sentence with the figures."`
	Detail  string        `json:"detail,omitempty" doc:"What a model, tool or person said about it."`
	WaitsOn kernel.Wait   `json:"waits_on,omitempty" enum:"person,switch,effect,budget,retry"`

	StateVersion  int64           `json:"state_version" doc:"Of its task; it rises with every transition."`
	Output        json.RawMessage `json:"output" doc:"The result, or the partial one. Null in lists."`
	Provisional   bool            `json:"provisional,omitempty" doc:"Set when the run waits, and its output may still change."`
	ContentHidden bool            `json:"content_hidden,omitempty" doc:"Set when the caller may not read the run's content, so output is null and detail is left out."`
	Usage         kernel.Usage    `json:"usage"`
	Streak        int             `json:"streak,omitempty" doc:"Steps in a row without progress; the longest among it and its open children."`
	// Limits, Observe, FailedChildren and Output are left out of lists and summaries.
	Limits         *limits.Limits `json:"limits,omitempty"`
	Observe        bool           `json:"observe,omitempty"`
	FailedChildren []string       `json:"failed_children,omitempty" doc:"The first 100 children that stopped or failed."`

	InputRef  kernel.Ref `json:"input_ref,omitempty"`
	OutputRef kernel.Ref `json:"output_ref,omitempty"`
	StartedBy string     `json:"started_by,omitempty"`
	CreatedAt time.Time  `json:"created_at"`
	UpdatedAt time.Time  `json:"updated_at" doc:"When its status last changed; for a run that is over, when it ended."`
	ElapsedMs int64      `json:"elapsed_ms" doc:"Working time, as the deadline counts it."`

	firstSeq int64
	owner    owner
}

// Settled reports whether the run is over or waits on a person: whether a caller should stop waiting for it.
func (r Run) Settled() bool { return r.Status.Over() || r.WaitsOn == kernel.OnPerson }

// NewID names a task. Ids sort by time, and have no "-": a child's is its task's, a "-" and a number.
func (s *Service) NewID() string { return xid.NewWithTime(s.Now()).String() }

// FirstID is below the id of every task that starts in that second or later.
func FirstID(at time.Time) string {
	var id xid.ID
	copy(id[:4], xid.NewWithTime(time.Unix(min(max(at.Unix(), 0), 1<<32-1), 0)).Bytes())
	return id.String()
}

// TaskOf gives the id of a run's root.
func TaskOf(run string) string {
	task, _, _ := strings.Cut(run, "-")
	return task
}

// rootID is the first half of a run's key: empty for a root.
func rootID(run string) string {
	if task := TaskOf(run); task != run {
		return task
	}
	return ""
}

func timeOf(ms int64) time.Time { return time.UnixMilli(ms).UTC() }

func runOf(t *kernel.Task, r *kernel.Run, stateVersion int64) Run {
	run := Run{
		ID: r.ID, Task: t.ID, Kind: r.Kind, Label: r.Label, Workflow: t.Workflow, Version: t.Version, Tenant: t.Tenant,
		Status: r.Status, StateVersion: stateVersion, Usage: r.Usage, Streak: streakOf(r), InputRef: r.Input, OutputRef: r.Output,
		CreatedAt: timeOf(r.CreatedAt), UpdatedAt: timeOf(r.ChangedAt), ElapsedMs: r.ElapsedMs,
	}
	if parent := r.Parent(); parent != nil {
		run.Parent = parent.ID
	}
	if why := r.Why; why != nil {
		run.Reason, run.Message, run.Detail, run.WaitsOn = why.Reason, why.Message, why.Detail, why.On
	}
	return run
}

func streakOf(r *kernel.Run) (streak int) {
	for member := range r.Tree() {
		streak = max(streak, member.Watch.Memory.Streak())
	}
	return streak
}

// A run's columns: first those that are set once, then those that each change of status rewrites.
var (
	fixedColumns = []string{
		"root_id TEXT", "id TEXT", "parent_id TEXT", "kind TEXT", "label TEXT", "tenant TEXT", "workflow TEXT", "version TEXT",
		"name TEXT", "started_by TEXT", "input TEXT", "created_at BIGINT", "first_seq BIGINT",
	}
	changingColumns = []string{
		"status TEXT", "reason TEXT", "message TEXT", "detail TEXT", "waits_on TEXT", "output TEXT", "updated_at BIGINT", "elapsed_ms BIGINT",
		"steps BIGINT", "tool_calls BIGINT", "duplicate_calls BIGINT", "effects BIGINT", "handoffs BIGINT", "retries BIGINT",
		"input_tokens BIGINT", "output_tokens BIGINT", "wasted_tokens BIGINT",
		"cost_micros BIGINT", "reserved_micros BIGINT", "estimated_micros BIGINT", "wasted_micros BIGINT",
	}
	runColumns = append(fixedColumns[:len(fixedColumns):len(fixedColumns)], changingColumns...)
	upsertRuns = db.NewInsert("runs", runColumns, "ON CONFLICT (root_id, id) DO UPDATE SET "+listColumns(changingColumns, "# = excluded.#"))
	selectRuns = "SELECT " + listColumns(runColumns[1:], "#") + ", shared_at FROM runs"
)

// listColumns writes the pattern once for each column, with its name for #.
func listColumns(columns []string, pattern string) string {
	parts := make([]string, len(columns))
	for i, column := range columns {
		name, _, _ := strings.Cut(column, " ")
		parts[i] = strings.ReplaceAll(pattern, "#", name)
	}
	return strings.Join(parts, ", ")
}

func runRow(r Run, origin *Origin, firstSeq int64) []any {
	if origin != nil && r.ID == r.Task {
		r.Name, r.StartedBy = origin.Name, origin.By
	}
	u := r.Usage
	return []any{
		rootID(r.ID), r.ID, r.Parent, string(r.Kind), r.Label, r.Tenant, r.Workflow, r.Version,
		r.Name, r.StartedBy, string(r.InputRef), r.CreatedAt.UnixMilli(), firstSeq,
		string(r.Status), r.Reason, r.Message, r.Detail, string(r.WaitsOn), string(r.OutputRef), r.UpdatedAt.UnixMilli(), r.ElapsedMs,
		int64(u.Steps), int64(u.ToolCalls), int64(u.DuplicateCalls), int64(u.Effects), int64(u.Handoffs), int64(u.Retries),
		u.InputTokens, u.OutputTokens, u.WastedTokens,
		int64(u.Cost), int64(u.Reserved), int64(u.EstimatedCost), int64(u.WastedCost),
	}
}

func scanRun(row db.Scanner) (r Run, err error) {
	var created, updated int64
	u := &r.Usage
	err = row.Scan(
		&r.ID, &r.Parent, &r.Kind, &r.Label, &r.Tenant, &r.Workflow, &r.Version,
		&r.Name, &r.StartedBy, &r.InputRef, &created, &r.firstSeq,
		&r.Status, &r.Reason, &r.Message, &r.Detail, &r.WaitsOn, &r.OutputRef, &updated, &r.ElapsedMs,
		&u.Steps, &u.ToolCalls, &u.DuplicateCalls, &u.Effects, &u.Handoffs, &u.Retries,
		&u.InputTokens, &u.OutputTokens, &u.WastedTokens,
		&u.Cost, &u.Reserved, &u.EstimatedCost, &u.WastedCost, &r.owner.sharedAt,
	)
	r.owner.key = r.StartedBy
	r.Task, r.CreatedAt, r.UpdatedAt = TaskOf(r.ID), timeOf(created), timeOf(updated)
	return r, err
}
