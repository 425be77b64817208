package review

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dizgin/dizgin/internal/audit"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/guard"
	"github.com/dizgin/dizgin/runs/kernel"
)

const (
	maxValue = 1 << 20
	// maxAudited is the largest value that the audit log keeps whole. Of a larger one it keeps the digest.
	maxAudited = 64 << 10
)

// Command is a person's answer to an item.
type Command struct {
	Action  kernel.Action   `json:"-"`
	Version int64           `json:"version" doc:"The item's version, as the reviewer saw it."`
	Reason  string          `json:"reason,omitempty" doc:"Why. It goes into the audit log, and to an agent that is refused or asked again."`
	Value   json.RawMessage `json:"value,omitempty" doc:"An edit's value, which must fit the item's schema and change something."`
}

// Decision is a checked command for one item, or its expiry. It takes effect when its Input and its Store commit together.
type Decision struct {
	Item *Item

	by auth.Principal
	at time.Time
	Command
	// digest is the same for the same person, action, version and value.
	digest  kernel.Ref
	before  []byte
	verdict kernel.Verdict
	// given is the value as the kernel takes it.
	given []byte
}

// errLost says that the conditional update found the item already closed.
var errLost = errors.New("the review item was closed meanwhile")

// Decide checks a command's form, and that a reviewer gave it. payloads is read for the item's value.
func (i *Item) Decide(by auth.Principal, at time.Time, c Command, payloads kernel.Payloads) (_ *Decision, err error) {
	if err := by.Require(auth.Review); err != nil {
		return nil, err
	}
	if err := audit.CheckReason(c.Reason); err != nil {
		return nil, err
	}
	if !i.takes(c.Action) {
		return nil, problem.New(problem.Invalid, "invalid_action", "This item does not take %q. Its options say what it takes.", c.Action)
	}
	if c.Value, err = c.exactValue(); err != nil {
		return nil, err
	}
	c.Reason = strings.TrimSpace(c.Reason)
	d := i.decision(by, at, c, payloads)
	if i.Kind == kernel.BreakerItem && c.Action == kernel.Edit {
		if d.verdict.Limits, d.given, err = readBreakerEdit(c.Value, payloads.Get(i.asked.Value)); err != nil {
			return nil, err
		}
	}
	// A command that comes too late, or a second time, is answered with how the item closed.
	if c.Action == kernel.Edit && d.Fits(i) && !i.Lapsed(at) && d.changesNothing() {
		return nil, problem.New(problem.Invalid, "unchanged_value",
			"This edit changes nothing, so nothing was decided. Change the value, or approve it as it is: “%s”.", i.outcomeLabel(Approved))
	}
	return d, nil
}

// changesNothing reports an edit that has lost its change on the way, and would carry out what its sender meant to replace.
func (d *Decision) changesNothing() bool {
	switch asked := d.Item.asked; asked.Kind {
	case kernel.EffectItem:
		return false // Its edit is the call's result, which replaces nothing.
	case kernel.BreakerItem:
		// The item shows the limits with their extension, and one that an edit leaves out stays without it.
		edited := d.verdict.Limits.Or(asked.Limits)
		return d.given == nil && (edited == asked.Limits || edited == asked.Extension.Or(asked.Limits))
	}
	return SameValue(d.before, d.Value)
}

// Expire is the clock's decision. It can only ever refuse.
func (i *Item) Expire(at time.Time, payloads kernel.Payloads) *Decision {
	return i.decision(auth.Dizgin(), at, Command{Action: kernel.Expire, Version: i.Version}, payloads)
}

func (i *Item) decision(by auth.Principal, at time.Time, c Command, payloads kernel.Payloads) *Decision {
	return &Decision{
		Item: i, by: by, at: at, Command: c, before: i.value(payloads), given: c.Value,
		digest: kernel.Digest(fmt.Appendf(nil, "%q %s %d %s", by.ID, c.Action, c.Version, []byte(c.Value))),
		verdict: kernel.Verdict{
			Command: kernel.Command{By: by.Name, Note: c.Reason}, Action: c.Action,
			Item: i.asked.Number, Kind: i.Kind, Run: i.asked.Run, Subject: i.asked.Subject,
		},
	}
}

func (c Command) exactValue() ([]byte, error) {
	switch given := len(c.Value) > 0 && string(c.Value) != "null"; {
	case !given && c.Action == kernel.Edit:
		return nil, problem.New(problem.Invalid, "invalid_value", "An edit needs a value.")
	case !given:
		return nil, nil
	case c.Action != kernel.Edit:
		// Going on without it would carry out something other than what was meant.
		return nil, problem.New(problem.Invalid, "invalid_value", "%s takes no value. To change the value, use edit.", c.Action)
	case len(c.Value) > maxValue:
		return nil, problem.New(problem.TooLarge, "value_too_large", "The value has %d bytes; the limit is %d.", len(c.Value), maxValue)
	}
	value, err := guard.Canonical(c.Value)
	if err != nil {
		return nil, invalidValue(err)
	}
	return value, nil
}

func invalidValue(cause any) error {
	return problem.New(problem.Invalid, "invalid_value", "The value is not accepted: %v", cause)
}

// Fits reports whether the item, as it is now, is still the one that was decided on.
func (d *Decision) Fits(now *Item) bool { return now.Status == Open && now.Version == d.Version }

// Repeats reports whether this very command is what closed the item.
func (d *Decision) Repeats(now *Item) bool { return now.command == d.digest }

// Stale is the refusal of a command that does not fit the item, which it carries as it is now.
func (i *Item) Stale(sent int64) error {
	p := problem.New(problem.Conflict, "stale_review", "This item is at version %d, not %d. Read it again before you decide.", i.Version, sent)
	switch o := i.Outcome; {
	case i.Status == Expired:
		p.Message = "This item expired before the decision arrived."
	case i.Status == Withdrawn:
		p.Message = "The run no longer waits on this item."
	case o != nil:
		p.Message = fmt.Sprintf("%s has already decided this item: %s.", o.By, o.Label)
	}
	p.Current = i
	return p
}

// Input gives the decision to the kernel.
func (d *Decision) Input(_ *kernel.Task, payloads kernel.Payloads) kernel.Input {
	verdict := d.verdict
	if d.Value != nil {
		payloads.Put(d.Value)
	}
	if d.given != nil {
		verdict.Value = payloads.Put(d.given)
	}
	return kernel.Input{Verdict: &verdict}
}

// Store closes the item, unless something else has, and writes the audit entry.
func (d *Decision) Store(ctx context.Context, tx *db.Tx) error {
	i, status, by := d.Item, statusAfter(d.Action), d.by.Name
	var edit kernel.Ref
	if d.Value != nil {
		edit = kernel.Digest(d.Value)
	}
	if status == Expired {
		by = ""
	}
	changed, err := tx.Exec(ctx, `UPDATE review_items
		SET status = $3, version = version + 1, closed_at = $4, closed_by = $5, reason = $6, edit = $7, command = $8
		WHERE id = $1 AND version = $2 AND closed_at = 0`, i.ID, d.Version, status, d.at.UnixMilli(), by, d.Reason, edit, d.digest)
	if err != nil {
		return err
	}
	if changed == 0 {
		return errLost
	}
	after := audited{Status: status, Version: d.Version + 1, Outcome: i.outcomeLabel(status)}.with(i, d.Value)
	if status == Approved && i.Kind != kernel.EffectItem {
		after = after.with(i, d.before)
	}
	return audit.Record(ctx, tx, audit.Entry{
		At: d.at, By: d.by, Tenant: i.Tenant, Action: "review." + string(d.Action), Subject: i.ID, Reason: d.Reason, Policy: i.policy(),
		Before: audited{Status: Open, Version: d.Version, Run: i.Task, Tool: i.Tool, Subject: i.asked.Subject, Message: i.Message}.with(i, d.before),
		After:  after,
	})
}

// audited is an item before or after a decision.
type audited struct {
	Status  Status          `json:"status"`
	Version int64           `json:"version"`
	Run     string          `json:"run,omitempty"`
	Tool    string          `json:"tool,omitempty"`
	Subject string          `json:"subject,omitempty"`
	Message string          `json:"message,omitempty"`
	Outcome string          `json:"outcome,omitempty"`
	Value   json.RawMessage `json:"value,omitempty"`
	Digest  kernel.Ref      `json:"value_digest,omitempty"`
}

func (a audited) with(i *Item, value []byte) audited {
	if len(value) > maxAudited || len(value) > 0 && i.asked.Digests {
		a.Digest = kernel.Digest(value)
	} else if len(value) > 0 {
		a.Value = kernel.AsJSON(value)
	}
	return a
}

// policy is what the item was opened under.
func (i *Item) policy() map[string]any {
	policy := map[string]any{
		"kind": i.Kind, "risk": i.Risk, "cause": i.Cause, "workflow": i.Workflow, "workflow_version": i.WorkflowVersion,
		"sla": shortDuration(i.DueAt.Sub(i.OpenedAt)),
	}
	if i.Kind != kernel.EffectItem {
		policy["quota"], policy["max_wait"] = i.quota, shortDuration(i.ExpiresAt.Sub(i.OpenedAt))
	}
	if i.Kind == kernel.BreakerItem {
		policy["limits"] = limitsJSON(i.asked.Limits)
	}
	return policy
}
