package kernel

import (
	"fmt"
	"net/url"
	"slices"
)

// EffectStatus is what is known of a write.
type EffectStatus string

const (
	EffectPending   EffectStatus = "pending"
	EffectSucceeded EffectStatus = "succeeded"
	EffectFailed    EffectStatus = "failed"
	EffectUnknown   EffectStatus = "unknown"
)

// Intent describes a write, and is committed before the write is sent. Every attempt carries its Key.
type Intent struct {
	Number       int    `json:"number"`
	Key          string `json:"key"`
	BusinessKey  string `json:"business_key,omitempty"`
	Irreversible bool   `json:"irreversible,omitempty"`
	// Occurrence tells apart the writes of one task that have the same tool and arguments, and no business key.
	Occurrence int `json:"occurrence,omitempty"`
	// Unknown is set while the write may or may not have happened.
	Unknown     bool `json:"unknown,omitempty"`
	Reconciling bool `json:"reconciling,omitempty"`
	// Probes counts the tries at finding out. Resend is a person's order to send it again.
	Probes int  `json:"probes,omitempty"`
	Resend bool `json:"resend,omitempty"`
	// SettlesAt is when the attempts so far can no longer take effect. Abandoned is set if one of them
	// timed out or was lost with its node, and Error is what the last one ended with.
	SettlesAt int64  `json:"settles_at,omitempty"`
	Abandoned bool   `json:"abandoned,omitempty"`
	Error     string `json:"error,omitempty"`
	// Restore is the latest restore of a backup that this write was checked for. Doubted is set until that check has its answer.
	Restore int64 `json:"restore,omitempty"`
	Doubted bool  `json:"doubted,omitempty"`
	// MayDiffer is set if the task could have made this write under another key before the restore.
	MayDiffer bool `json:"may_differ,omitempty"`
}

// Effect is a write's new status, to be stored. A pending one with a BusinessKey claims that key for the tenant,
// and the decision must not commit if another holds it; a failed one gives it up.
type Effect struct {
	Intent
	Status           EffectStatus
	Run, Agent, Tool string
	Args, Result     Ref
}

// A run looks again at a business key that another call holds after a time between these. Each look
// is a commit, and an unknown effect can wait days for a person, so the time grows with the wait.
const firstKeyPollMs, lastKeyPollMs = 1000, 60_000

// maySend reports whether a call may be sent as far as business keys, restores, contracts and approvals go.
func (d *decider) maySend(r *Run, op *Op, tool ToolFacts, vetting Vetting) bool {
	var prior Prior
	key := vetting.Key
	if key != "" && tool.Writes {
		prior = d.keyHolder(op.Name, key)
	}
	switch {
	case prior.Status == EffectPending || prior.Status == EffectUnknown:
		op.Until = d.in.At + min(max((d.in.At-r.ChangedAt)/8, firstKeyPollMs), lastKeyPollMs)
		op.Why = &Why{Reason: ReasonKeyInUse, On: OnEffect, Message: fmt.Sprintf(
			"Run %s made a %s call with the same business key, and its outcome is not known yet.", prior.Run, op.Name)}
		d.wake(op.Until)
	case prior.Status == EffectSucceeded && prior.Args == op.Args:
		d.answerFromEarlierCall(r, op, tool, prior.Result)
	case prior.Status == EffectSucceeded && (!op.Conflict || op.ApprovedContract != tool.Contract):
		op.Conflict = true
		d.askApproval(r, op, &Why{Reason: ReasonKeyConflict, Detail: clip(key), Message: fmt.Sprintf(
			"Run %s already made a %s call with this business key, but with other arguments. Approving makes a second call.%s", prior.Run, op.Name, d.historyNote(op))})
	case tool.Writes && d.uncheckedSinceRestore(op):
		d.countTool(r, op, tool, true)
		mayDiffer := op.Intent == nil && !d.hasFixedArgs(r, op)
		d.prepareIntent(op, tool, key)
		op.Intent.MayDiffer = op.Intent.MayDiffer || mayDiffer
		d.task.Calls++ // its number must stay its own, though no call may follow
		d.resolveEffect(r, op)
	case op.ApprovedContract != "" && op.ApprovedContract == tool.Contract:
		return true
	case op.ApprovedContract != "" || d.task.Contracts[op.Name] != tool.Contract:
		d.askApproval(r, op, &Why{Reason: ReasonContractChanged, Message: fmt.Sprintf(
			"The definition of %s changed while the run waited, so a person must accept this call.%s", op.Name, d.historyNote(op))})
	case op.isInCode():
		d.askApproval(r, op, &Why{Reason: ReasonApproval, Message: fmt.Sprintf(
			"This code may call %s, so a person must approve it before it runs.%s", op.Name, d.historyNote(op))})
	case vetting.Broken != "":
		why := &Why{Reason: ReasonRuleFailed, Message: fmt.Sprintf(
			"The rules of %s cannot be checked for this call, so a person must approve it.%s", op.Name, d.historyNote(op))}
		if !d.task.KeepsDigests() {
			why.Detail = clip(vetting.Broken) // It may quote the arguments.
		}
		d.askApproval(r, op, why)
	case tool.Irreversible:
		d.askApproval(r, op, &Why{Reason: ReasonApproval, Message: fmt.Sprintf(
			"%s cannot be undone, so a person must approve its exact arguments.%s", op.Name, d.historyNote(op))})
	case vetting.Rule != "":
		d.askApproval(r, op, &Why{Reason: ReasonApproval, Message: fmt.Sprintf(
			"A person must approve a call of %s when %s.%s", op.Name, clip(vetting.Rule), d.historyNote(op))})
	default:
		return true
	}
	return false
}

// keyHolder finds the effect that holds a business key. Those of this decision come before the stored ones.
func (d *decider) keyHolder(tool, key string) Prior {
	for _, e := range slices.Backward(d.Effects) {
		if e.Tool == tool && e.BusinessKey == key {
			return Prior{Status: e.Status, Run: e.Run, Args: e.Args, Result: e.Result}
		}
	}
	return d.prior(tool, key)
}

// historyNote gives a sentence that warns a reviewer if the task has made, or was refused, this very call.
func (d *decider) historyNote(op *Op) string {
	for _, other := range d.task.Root.Ops {
		switch {
		case other == op || !op.isGated() || !other.isGated() || other.ProgramCall.Signature != op.ProgramCall.Signature:
		case other.isReleased():
			return " This very call has already been handed to the program, and may have been made."
		case other.Phase == Held || other.ApprovedContract != "":
			return " This very call has another item too, and approving both may make it twice."
		}
	}
	switch result, known := lookUp(d.task.IrreversibleCalls, op.signature()); {
	case !known && d.restored() != 0:
		return " The database was restored from a backup, so somebody may have rejected or edited this call before."
	case !known:
		return ""
	case result == "":
		return " This task was already refused this very call."
	}
	return " This task has already made this very call."
}

func (d *decider) rememberIrreversible(op *Op, result Ref) {
	d.task.IrreversibleCalls = appendBounded(d.task.IrreversibleCalls, maxRemembered, Outcome{op.signature(), result})
}

// prepareIntent gives a write its number and its idempotency key, and clears the cached reads, which it may put out of date.
func (d *decider) prepareIntent(op *Op, tool ToolFacts, key string) {
	if op.Intent == nil {
		op.Intent = &Intent{Number: d.task.Calls + 1, Irreversible: tool.Irreversible}
	}
	// After a conflict a person approved a second effect, so it must not be taken for the first.
	if intent := op.Intent; key != "" && !op.Conflict {
		intent.BusinessKey, intent.Key = key, businessHeader(d.task.Tenant, op.Name, key)
	} else if intent.Key == "" || op.Conflict && intent.BusinessKey != "" {
		intent.BusinessKey, intent.Occurrence = "", d.occurrence(op)
		intent.Key = fmt.Sprintf("%s-%.12s-%d", d.task.ID, op.signature(), intent.Occurrence)
	}
	d.forgetReads()
}

// occurrence numbers a write among the identical ones that have happened or still may. It depends neither on the
// order of calls nor on attempts that failed, so a task that is restored from a backup comes to the same keys.
func (d *decider) occurrence(op *Op) int {
	last := 0
	if d.task.Root.Usage.Effects > 1 { // the usual task has one write, and is spared the question
		last = d.occurred(op)
	}
	for _, e := range d.Effects {
		if e.Status == EffectSucceeded && e.Tool == op.Name && e.Args == op.Args {
			last = max(last, e.Occurrence)
		}
	}
	for r := range d.task.Root.Tree() {
		for _, other := range r.Ops {
			if other.Intent != nil && other.Phase != Done && other.Name == op.Name && other.Args == op.Args {
				last = max(last, other.Intent.Occurrence)
			}
		}
	}
	return last + 1
}

func (d *decider) forgetReads() {
	for r := range d.task.Root.Tree() {
		r.CachedReads = nil
		for _, op := range r.Ops {
			op.Overtaken = op.Kind == ToolOp && op.Phase == Open && op.Intent == nil
		}
	}
}

// EffectID names a write across tasks.
func EffectID(task string, number int) string { return fmt.Sprintf("%s-e%d", task, number) }

// businessHeader is the same for the same business key, and fits a header of 255 characters.
func businessHeader(tenant, tool, key string) string {
	if key = url.QueryEscape(key); len(key) > 100 {
		key = string(Digest([]byte(key)))
	}
	return url.QueryEscape(tenant) + ":" + url.QueryEscape(tool) + ":" + key
}

func effectOf(r *Run, op *Op, status EffectStatus) Effect {
	return Effect{Intent: *op.Intent, Status: status, Run: r.ID, Agent: op.Agent, Tool: op.Name, Args: op.Args, Result: op.Result}
}

func (d *decider) setEffectStatus(r *Run, op *Op, status EffectStatus, by string) {
	if op.Intent.Unknown = status == EffectUnknown; !op.Intent.Unknown {
		op.Intent.Abandoned, op.Intent.Doubted = false, false
	}
	d.Effects = append(d.Effects, effectOf(r, op, status))
	if status != EffectPending {
		d.emit(r, Event{Type: EffectSettled, Tool: op.Name, Effect: op.Intent.Number, Status: string(status), By: by})
	}
}

func (d *decider) effectHappened(r *Run, op *Op, result Ref, by string) {
	op.finish(result, false)
	d.forgetReads()
	d.setEffectStatus(r, op, EffectSucceeded, by)
	d.rememberWrite(r, op)
	if op.Intent.Irreversible || op.ApprovedContract != "" {
		d.rememberIrreversible(op, result)
	}
}
