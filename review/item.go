package review

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/kernel"
)

// Status says whether an item is open, or how it closed.
type Status string

// The statuses of an item.
const (
	Open     Status = "open"
	Approved Status = "approved"
	Edited   Status = "edited"
	Rejected Status = "rejected"
	Retried  Status = "retried"
	Expired  Status = "expired"
	// Withdrawn is an item that its run stopped waiting on: the run ended, or was told to finish now.
	Withdrawn Status = "withdrawn"
)

// Item is a question for a person, and what became of it.
type Item struct {
	ID      string          `json:"id"`
	Kind    kernel.ItemKind `json:"kind" enum:"record,breaker,approval,effect"`
	Risk    kernel.Risk     `json:"risk" enum:"low,medium,high"`
	Status  Status          `json:"status" enum:"open,approved,edited,rejected,retried,expired,withdrawn"`
	Version int64           `json:"version" doc:"Send it back with a decision."`
	Title   string          `json:"title" doc:"The question, in a line."`
	Cause   string          `json:"cause" doc:"Why it was asked, as a code such as review, approval or no_progress."`
	Message string          `json:"message" doc:"Why it was asked, as a sentence with the figures."`

	Tenant          string       `json:"tenant"`
	Workflow        string       `json:"workflow"`
	WorkflowVersion string       `json:"workflow_version,omitempty"`
	Task            string       `json:"run" doc:"The root run."`
	Child           string       `json:"child_run,omitempty" doc:"The run that asked, if it is not the root."`
	Step            string       `json:"step,omitempty"`
	Agent           string       `json:"agent,omitempty"`
	Tool            string       `json:"tool,omitempty"`
	Usage           kernel.Usage `json:"usage" doc:"What the task had spent when it asked."`

	OpenedAt      time.Time `json:"opened_at"`
	DueAt         time.Time `json:"due_at" doc:"The end of its SLA."`
	ExpiresAt     time.Time `json:"expires_at,omitzero" required:"false" doc:"The end of its maximum wait. An effect has none."`
	Claim         *Claim    `json:"claim,omitempty"`
	Outcome       *Outcome  `json:"outcome,omitempty"`
	Options       []Option  `json:"options" doc:"The commands that it takes now."`
	ContentHidden bool      `json:"content_hidden,omitempty" doc:"Set when the caller may not read the run's content, so value, evidence and the like are left out."`
	Content

	asked      kernel.Item
	quota      int
	command    kernel.Ref
	editedInto kernel.Ref
}

// Content is the part of an item that only those who may read its run's content get.
type Content struct {
	Subject    string          `json:"subject,omitempty" doc:"A record's id, or an effect's idempotency key."`
	Detail     string          `json:"detail,omitempty"`
	Value      json.RawMessage `json:"value,omitempty" doc:"What is decided on: a record's answer, a call's arguments, a reviewed value, or a breaker's limits and task record."`
	Evidence   json.RawMessage `json:"evidence,omitempty" doc:"The whole record, the agent's turn that asked for the call, or the latest output. For a call that the gateway holds, the conversation."`
	Projection json.RawMessage `json:"projection,omitempty" doc:"The run's last progress projection."`
	Schema     json.RawMessage `json:"schema,omitempty" doc:"The JSON Schema of an edit's value. Without one, any JSON will do."`
	Omitted    []string        `json:"omitted,omitempty" doc:"Fields that are too large for a list. Get the item to read them."`
}

// Claim says that someone has the item in front of them.
type Claim struct {
	By    string    `json:"by"`
	Until time.Time `json:"until"`
	// Mine is set if the claim is that of whoever asked for the item.
	Mine bool `json:"mine"`

	byID string
}

// Outcome is how an item closed. Nobody is named if it expired or was withdrawn.
type Outcome struct {
	At     time.Time       `json:"at"`
	By     string          `json:"by,omitempty"`
	Label  string          `json:"label" doc:"What came of it, in words."`
	Reason string          `json:"reason,omitempty"`
	Value  json.RawMessage `json:"value,omitempty" doc:"An edit's value."`
}

const (
	itemColumns = `id, task, tenant, workflow, workflow_version, opened_at, due_at, expires_at, quota, question,
	status, version, claimed_by, claimed_by_name, claimed_until, closed_at, closed_by, reason, edit, command`
	selectItems = `SELECT ` + itemColumns + ` FROM review_items`
)

func scanItem(row db.Scanner) (*Item, error) {
	var (
		i                                     Item
		claim                                 Claim
		outcome                               Outcome
		opened, due, expires, claimed, closed int64
		question                              []byte
	)
	if err := row.Scan(&i.ID, &i.Task, &i.Tenant, &i.Workflow, &i.WorkflowVersion, &opened, &due, &expires, &i.quota, &question,
		&i.Status, &i.Version, &claim.byID, &claim.By, &claimed, &closed, &outcome.By, &outcome.Reason, &i.editedInto, &i.command); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(question, &i.asked); err != nil {
		return nil, fmt.Errorf("read review item %s: %w", i.ID, err)
	}
	a := &i.asked
	i.Kind, i.Risk, i.Cause, i.Message = a.Kind, a.Kind.Risk(), a.Why.Reason, a.Why.Message
	i.Step, i.Agent, i.Tool, i.Usage, i.Title = a.Step, a.Agent, a.Tool, a.Usage, title(a)
	if a.Run != i.Task {
		i.Child = a.Run
	}
	i.OpenedAt, i.DueAt, i.ExpiresAt, i.Options = timeOf(opened), timeOf(due), timeOf(expires), []Option{}
	if i.Status == Open {
		i.Options = options(a)
		if claim.Until = timeOf(claimed); claimed != 0 {
			i.Claim = &claim
		}
	} else {
		outcome.At, outcome.Label = timeOf(closed), i.outcomeLabel(i.Status)
		i.Outcome = &outcome
	}
	return &i, nil
}

func timeOf(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}

// Lapsed reports whether the item is still open past its maximum wait.
func (i *Item) Lapsed(now time.Time) bool {
	return i.Status == Open && !i.ExpiresAt.IsZero() && !now.Before(i.ExpiresAt)
}

// IdempotencyKey is what an effect can be looked up by in its tool's records. A call that Dizgin cannot send again never carried one.
func (i *Item) IdempotencyKey() string {
	if i.Kind != kernel.EffectItem || i.asked.NoRetry {
		return ""
	}
	return i.Subject
}

// Get finds an item that who may see. It comes without its Content: see Show.
func (q *Queue) Get(ctx context.Context, who auth.Principal, id string) (*Item, error) {
	if err := who.Require(auth.ReadFigures); err != nil {
		return nil, err
	}
	item, err := scanItem(q.db.QueryRow(ctx, selectItems+` WHERE id = $1`, id))
	if errors.Is(err, sql.ErrNoRows) || err == nil && !who.Sees(item.Tenant) {
		return nil, problem.New(problem.NotFound, "review_not_found", "There is no review item %q.", id)
	}
	return item, err
}

// Source is what an item's Content is made from.
type Source struct {
	// Readable is set if the Content may be shown.
	Readable bool
	Payloads kernel.Payloads
	// Schema is that of an edit's value, for a record or a call.
	Schema json.RawMessage
	// Brief leaves out what is too large for a list.
	Brief bool
}

// maxBrief keeps a page of items within a few megabytes.
const maxBrief = 32 << 10

// Show makes the item ready for who to see at that time.
func (i *Item) Show(who auth.Principal, now time.Time, from Source) {
	if i.Claim != nil {
		if i.Claim.Mine = i.Claim.byID == who.ID; !i.Claim.Until.After(now) {
			i.Claim = nil
		}
	}
	if i.ContentHidden = !from.Readable; i.ContentHidden {
		if i.Outcome != nil {
			i.Outcome.Reason = "" // a reviewer's words may quote what they read
		}
		return
	}
	i.Content = Content{Subject: i.asked.Subject, Detail: i.asked.Why.Detail, Schema: from.Schema}
	if i.asked.InCode {
		i.Schema = nil // The tool's is not that of the code which calls it.
	}
	if i.Kind == kernel.BreakerItem {
		i.Schema = breakerSchema(from.Payloads.Get(i.asked.Value))
	}
	fit := func(name string, body []byte) json.RawMessage {
		switch {
		case len(body) == 0:
			return nil
		case from.Brief && len(body) > maxBrief:
			i.Omitted = append(i.Omitted, name)
			return nil
		}
		return kernel.AsJSON(body)
	}
	i.Value = fit("value", i.value(from.Payloads))
	i.Evidence = fit("evidence", from.Payloads.Get(i.asked.Evidence))
	i.Projection = fit("projection", from.Payloads.Get(i.asked.Projection))
	if i.Outcome != nil {
		i.Outcome.Value = fit("outcome.value", from.Payloads.Get(i.editedInto))
	}
}

func (i *Item) value(payloads kernel.Payloads) []byte {
	if i.Kind == kernel.BreakerItem {
		return breakerValue(i.asked.Extension.Or(i.asked.Limits), payloads.Get(i.asked.Value))
	}
	return payloads.Get(i.asked.Value)
}

// title holds names from the workflow and the config, and no text of a record, model or tool.
func title(a *kernel.Item) string {
	switch {
	case a.Kind == kernel.RecordItem:
		return fmt.Sprintf("Is %s's answer for this record right?", a.Agent)
	case a.Kind == kernel.BreakerItem:
		return fmt.Sprintf("The breaker tripped (%s). Should the run go on?", strings.ReplaceAll(a.Why.Reason, "_", " "))
	case a.Why.Reason == kernel.ReasonRestored:
		return fmt.Sprintf("Was the %s call made after the backup?", a.Tool)
	case a.Kind == kernel.EffectItem:
		return fmt.Sprintf("Did the %s call go through?", a.Tool)
	case a.InCode:
		return fmt.Sprintf("Run this code, which may call %s?", a.Tool)
	case a.Tool != "":
		return fmt.Sprintf("Call %s with these arguments?", a.Tool)
	}
	return fmt.Sprintf("Is this value right for step %s?", a.Step)
}
