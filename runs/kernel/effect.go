package kernel

import (
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/dizgin/dizgin/internal/fault"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/guard"
)

// EffectStatus is what is known of a write.
type EffectStatus string

// The statuses of an effect.
const (
	EffectPending   EffectStatus = "pending"
	EffectSucceeded EffectStatus = "succeeded"
	EffectFailed    EffectStatus = "failed"
	EffectUnknown   EffectStatus = "unknown"
)

// Intent is the record of a write, committed before it is sent. Every attempt carries its Key.
type Intent struct {
	Number       int    `json:"number"`
	Key          string `json:"key"`
	BusinessKey  string `json:"business_key,omitempty"`
	Irreversible bool   `json:"irreversible,omitempty"`
	// Unknown is set while the write may or may not have happened.
	Unknown     bool `json:"unknown,omitempty"`
	Reconciling bool `json:"reconciling,omitempty"`
	// Probes counts the tries at finding out. Resend is a person's order to send it again.
	Probes int  `json:"probes,omitempty"`
	Resend bool `json:"resend,omitempty"`
}

// Effect is a change to a write's record. A pending one with a BusinessKey claims that key for the tenant,
// and the decision must not commit if another holds it; a failed one gives it up.
type Effect struct {
	Intent
	Status           EffectStatus
	Run, Agent, Tool string
	Args, Result     Ref
}

const (
	maxProbes = 3
	// probeDelay lets a request that is still being handled finish before anyone asks about it.
	probeDelay = time.Second
	// A run looks again at a business key that another call holds after a time between these. Each look
	// is a commit, and an unknown effect can wait days for a person, so the time grows with the wait.
	firstKeyPollMs, lastKeyPollMs = 1000, 60_000
)

// cleared reports whether a call may be sent as far as business keys, contracts and approvals go.
func (d *decider) cleared(r *Run, op *Op, tool ToolFacts, key string) bool {
	var prior Prior
	if key != "" && tool.Writes {
		prior = d.holder(op.Name, key)
	}
	switch {
	case prior.Status == EffectPending || prior.Status == EffectUnknown:
		op.Until = d.in.At + min(max((d.in.At-r.ChangedAt)/8, firstKeyPollMs), lastKeyPollMs)
		op.Why = &Why{Reason: ReasonKeyInUse, On: OnEffect, Message: fmt.Sprintf(
			"Run %s made a %s call with the same business key, and its outcome is not known yet.", prior.Run, op.Name)}
		d.wake(op.Until)
	case prior.Status == EffectSucceeded && prior.Args == op.Args:
		d.answerRecorded(r, op, tool, prior.Result)
	case prior.Status == EffectSucceeded && (!op.Conflict || op.Approved != tool.Contract):
		op.Conflict = true
		d.askApproval(r, op, &Why{Reason: ReasonKeyConflict, Detail: clip(key), Message: fmt.Sprintf(
			"Run %s already made a %s call with this business key, but with other arguments. Approving makes a second call.", prior.Run, op.Name)})
	case op.Approved != "" && op.Approved == tool.Contract:
		return true
	case op.Approved != "" || d.task.Contracts[op.Name] != tool.Contract:
		d.askApproval(r, op, &Why{Reason: ReasonContractChanged, Message: fmt.Sprintf(
			"The definition of %s changed while the run waited, so a person must accept this call.%s", op.Name, d.history(op))})
	case tool.Irreversible:
		d.askApproval(r, op, &Why{Reason: ReasonApproval, Message: fmt.Sprintf(
			"%s cannot be undone, so a person must approve its exact arguments.%s", op.Name, d.history(op))})
	default:
		return true
	}
	return false
}

// holder is the effect that has a business key, counting what this decision did.
func (d *decider) holder(tool, key string) Prior {
	for _, e := range slices.Backward(d.Effects) {
		if e.Tool == tool && e.BusinessKey == key {
			return Prior{Status: e.Status, Run: e.Run, Args: e.Args, Result: e.Result}
		}
	}
	return d.prior(tool, key)
}

// history tells a reviewer that the task has been here before.
func (d *decider) history(op *Op) string {
	switch result, known := lookUp(d.task.Gated, op.signature()); {
	case !known:
		return ""
	case result == "":
		return " This task was already refused this very call."
	}
	return " This task has already made this very call."
}

func (d *decider) rememberGated(op *Op, result Ref) {
	d.task.Gated = recent(d.task.Gated, maxRemembered, Outcome{op.signature(), result})
}

// intend records a write before it is sent, and forgets the reads that it may outdate.
func (d *decider) intend(r *Run, op *Op, tool ToolFacts, key string) {
	if op.Intent == nil {
		number := d.task.Calls + 1
		op.Intent = &Intent{Number: number, Key: EffectID(d.task.ID, number), Irreversible: tool.Irreversible}
	}
	switch intent := op.Intent; {
	case op.Conflict:
		// A person approved a second effect, so it must not be taken for the first.
		intent.BusinessKey, intent.Key = "", EffectID(d.task.ID, intent.Number)
	case key != "":
		intent.BusinessKey, intent.Key = key, businessHeader(d.task.Tenant, op.Name, key)
	}
	d.forgetReads()
	d.recordEffect(r, op, EffectPending, "")
}

func (d *decider) forgetReads() {
	for r := range d.task.Root.Tree() {
		r.Cached = nil
		for _, op := range r.Ops {
			op.Overtaken = op.Kind == ToolOp && op.Phase == Open && op.Intent == nil
		}
	}
}

// EffectID names a write across tasks. It is also the idempotency key of one that has no business key.
func EffectID(task string, number int) string { return fmt.Sprintf("%s-e%d", task, number) }

// businessHeader is the same for the same business key, and fits a header of 255 characters.
func businessHeader(tenant, tool, key string) string {
	if key = url.QueryEscape(key); len(key) > 100 {
		key = string(Digest([]byte(key)))
	}
	return url.QueryEscape(tenant) + ":" + url.QueryEscape(tool) + ":" + key
}

func (d *decider) recordEffect(r *Run, op *Op, status EffectStatus, by string) {
	op.Intent.Unknown = status == EffectUnknown
	d.Effects = append(d.Effects, Effect{Intent: *op.Intent, Status: status, Run: r.ID, Agent: op.Agent, Tool: op.Name, Args: op.Args, Result: op.Result})
	if status != EffectPending {
		d.emit(r, Event{Type: EffectSettled, Tool: op.Name, Effect: op.Intent.Number, Status: string(status), By: by})
	}
}

func (d *decider) effectHappened(r *Run, op *Op, result Ref, by string) {
	op.finish(result, false)
	d.forgetReads()
	d.recordEffect(r, op, EffectSucceeded, by)
	d.rememberWrite(r, op)
	if op.Intent.Irreversible {
		d.rememberGated(op, result)
	}
}

// settleEffect takes the result of a write, or of a question about one. Once a write is unknown only
// its success, the reconcile endpoint or a person settles it: a later refusal says nothing about the first attempt.
func (d *decider) settleEffect(r *Run, op *Op, result *Result) {
	intent, f := op.Intent, result.Fault
	switch {
	case f == nil && (!intent.Reconciling || result.Happened):
		d.effectHappened(r, op, result.Output, "")
	case f == nil:
		d.recordEffect(r, op, EffectFailed, "")
		d.toolFailed(r, op, &fault.Fault{Code: fault.Dropped, Message: "the call was lost, and the tool says that it did not happen", Retryable: true})
	case !f.Uncertain && !intent.Unknown:
		d.recordEffect(r, op, EffectFailed, "")
		d.toolFailed(r, op, f)
	default:
		if !intent.Unknown {
			intent.Probes = 0
			d.recordEffect(r, op, EffectUnknown, "")
		}
		if tool := d.toolOf(op); intent.Probes < maxProbes && (tool.Reconciles || tool.Idempotent) {
			wait := max(f.RetryAfter, probeDelay+d.backoff(intent.Probes+1))
			d.waitToRetry(r, op, wait, fmt.Sprintf("It is not known whether the %s call happened (%s); finding out after %s.", op.Name, f.Code, wait.Round(time.Millisecond)))
		}
	}
}

// resolveEffect finds out what became of a write: from the tool, by sending it again where that is harmless, or from a person.
func (d *decider) resolveEffect(r *Run, op *Op) {
	intent, tool := op.Intent, d.toolOf(op)
	// Under another contract the tool's promises may not cover the first attempt.
	automatic := intent.Probes < maxProbes && tool.Contract == d.task.Contracts[op.Name]
	resend := !r.halted() && (intent.Resend || automatic && tool.Idempotent && !tool.Reconciles)
	switch block := d.blockOf(op); {
	case block.ID != "" && intent.Resend && resend:
		d.admit(r, op, false, 0)
	case block.ID == "" && resend:
		if tool.Fee == 0 || d.reserve(r, op, guard.Ask{Fee: tool.Fee}) {
			intent.Probes, intent.Resend = intent.Probes+1, false
			d.sendTool(r, op, false)
		} else if r.halted() {
			d.askAboutEffect(r, op)
		}
	case block.ID == "" && automatic && tool.Reconciles:
		intent.Probes++
		d.sendTool(r, op, true)
	default:
		d.askAboutEffect(r, op)
	}
}

func (d *decider) askAboutEffect(r *Run, op *Op) {
	why := &Why{Reason: ReasonEffectUnknown, On: OnPerson, Message: fmt.Sprintf(
		"The %s call was sent, and it is not known whether it happened. It will not be sent again unless a person says so.", op.Name)}
	op.Intent.Resend = false
	op.Phase, op.Why = Held, why
	op.Item = d.openItem(r, Item{Kind: EffectItem, Agent: op.Agent, Tool: op.Name, Subject: op.Intent.Key, Value: op.Args}, why)
}

func (d *decider) decideEffect(r *Run, op *Op, v *Verdict) error {
	switch v.Action {
	case Approve:
		d.effectHappened(r, op, d.payloads.Put([]byte(`{"status":"succeeded","note":"A person confirmed that this call happened."}`)), v.By)
	case Edit:
		d.effectHappened(r, op, v.Value, v.By)
	case Reject:
		d.recordEffect(r, op, EffectFailed, v.By)
		// Whatever comes next is a new decision to write, and needs its own approval.
		op.Approved = ""
		d.toolFailed(r, op, &fault.Fault{Code: fault.Rejected, Message: "a person confirmed that this call did not happen"})
	case Retry:
		if r.halted() {
			return problem.New(problem.Invalid, "run_halted", "The run is not going on, so nothing more is sent. Say whether the call happened, or resume the run first.")
		}
		op.Intent.Resend = true
	default:
		return errItemGone
	}
	return nil
}
