package kernel

import (
	"fmt"
	"slices"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/problem"
)

// ItemKind says what a person is asked.
type ItemKind string

const (
	RecordItem   ItemKind = "record"
	BreakerItem  ItemKind = "breaker"
	ApprovalItem ItemKind = "approval"
	EffectItem   ItemKind = "effect"
)

// Risk picks an item's quota and deadlines.
type Risk string

// The risks.
const (
	Low    Risk = "low"
	Medium Risk = "medium"
	High   Risk = "high"
)

// Risk is fixed by the kind.
func (k ItemKind) Risk() Risk {
	switch k {
	case RecordItem:
		return Low
	case BreakerItem:
		return Medium
	}
	return High
}

// Item is a question for a person, frozen as it was asked.
type Item struct {
	Number int      `json:"number"`
	Kind   ItemKind `json:"kind"`
	Run    string   `json:"run"`
	Step   string   `json:"step,omitempty"`
	Agent  string   `json:"agent,omitempty"`
	Tool   string   `json:"tool,omitempty"`
	Why    Why      `json:"why"`
	// Subject is a record's id, or an effect's idempotency key.
	Subject string `json:"subject,omitempty"`
	// Value is what is decided on: a record's answer, a call's arguments, a reviewed value, or for a breaker the task record.
	Value Ref `json:"value,omitempty"`
	// Evidence is the whole record, the agent's turn that asked for a call, or the latest output.
	Evidence   Ref   `json:"evidence,omitempty"`
	Projection Ref   `json:"projection,omitempty"`
	Usage      Usage `json:"usage"`
	// Limits are those in force at a trip, and Extension what approving it raises them to.
	Limits    limits.Limits `json:"limits"`
	Extension limits.Limits `json:"extension"`
	// NoRetry is set on an approval that has no agent to ask again, and on a trip of a program whose context Dizgin cannot clear.
	NoRetry bool `json:"no_retry,omitempty"`
	// InCode is set when Value is code that names the Tool, and not its arguments.
	InCode bool `json:"in_code,omitempty"`
	// Digests is set when a call's arguments and result must not be kept with the decision.
	Digests bool `json:"digests,omitempty"`
}

var errItemGone = problem.New(problem.Conflict, "item_closed", "The run no longer waits on this item.")

// hasRoom counts the items that this decision has opened too. Effect items take no room.
func (d *decider) hasRoom(risk Risk) bool { return d.room(risk) > d.opened[risk] }

func (d *decider) openItem(r *Run, item Item, why *Why) int {
	d.task.Items++
	item.Number, item.Run, item.Step, item.Why = d.task.Items, r.ID, r.Step, *why
	item.Projection, item.Usage = r.Loop.Projection, d.task.Root.Usage
	if d.task.KeepsDigests() {
		item.Projection, item.Digests = "", item.Tool != ""
	}
	if item.Kind == BreakerItem {
		item.Limits, item.NoRetry = d.task.Limits, r.Kind == Guarded
	}
	if item.Kind != EffectItem {
		if d.opened == nil {
			d.opened = map[Risk]int{}
		}
		d.opened[item.Kind.Risk()]++
	}
	d.Opened = append(d.Opened, item)
	d.emit(r, Event{Type: ReviewOpened, Item: item.Number, Kind: string(item.Kind), Step: r.Step, Tool: item.Tool}.because(why))
	return item.Number
}

func (d *decider) decideItem(v *Verdict) error {
	var r *Run
	for candidate := range d.task.Root.Tree() {
		if candidate.ID == v.Run {
			r = candidate
		}
	}
	if r == nil {
		return errItemGone
	}
	if v.Action == Edit && v.Value == "" && v.Limits == nil {
		return problem.New(problem.Invalid, "invalid_value", "An edit needs a value.")
	}
	d.emit(r, Event{Type: ReviewDecided, Item: v.Item, Kind: string(v.Kind), Label: string(v.Action), By: v.By, Detail: clip(v.Note), Input: v.Value})
	if d.task.Session != nil {
		d.touch(d.task.Root) // A program may be waiting for this, though its run's status stays the same.
	}
	switch v.Kind {
	case RecordItem:
		return d.decideRecord(r, v)
	case BreakerItem:
		return d.decideBreaker(r, v)
	}
	i := slices.IndexFunc(r.Ops, func(op *Op) bool { return op.Phase == Held && op.Item == v.Item })
	if i < 0 {
		return errItemGone
	}
	op := r.Ops[i]
	op.Phase, op.Item, op.Why = Ready, 0, nil
	if op.unknown() {
		return d.decideEffect(r, op, v)
	}
	return d.decideApproval(r, op, v)
}

func invalidValue(err any) error {
	return problem.New(problem.Invalid, "invalid_value", "%s", fmt.Sprint("The value is not accepted: ", err))
}
