package kernel

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dizgin/dizgin/internal/fault"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/guard"
)

// A write is unknown when it may have happened: its reply was lost, its tool failed halfway, or its task
// comes from a backup and went on after that was taken. Only its success, its tool or a person settles it.

const (
	maxProbes = 3
	// probeDelay lets a request that is still being handled finish before anyone asks about it.
	probeDelay = time.Second
)

// settleEffect takes the result of a write, or of a question about one, that was sent at that time.
func (d *decider) settleEffect(r *Run, op *Op, result *Result, sentAt int64) {
	intent, f := op.Intent, result.Fault
	switch {
	case f == nil && (!intent.Reconciling || result.Happened):
		d.effectHappened(r, op, result.Output, "")
	case f == nil && sentAt < intent.SettlesAt:
		intent.Probes--
		wait := millis(max(0, intent.SettlesAt-d.in.At))
		d.waitToRetry(r, op, wait, fmt.Sprintf("%s says that the call has not happened, but it may still arrive; asking again after %s.", op.Name, wait))
	case f == nil && intent.Doubted && intent.MayDiffer:
		intent.Probes = maxProbes // the tool has answered for one key only, so a person decides
	case f == nil && intent.Doubted:
		d.setEffectStatus(r, op, EffectFailed, "") // it goes on as any new write does, to its approval if it needs one
	case f == nil:
		d.setEffectStatus(r, op, EffectFailed, "")
		d.toolFailed(r, op, &fault.Fault{Code: fault.Dropped, Message: "the call was lost, and the tool says that it did not happen", Retryable: true})
	case !f.Uncertain && !intent.Unknown:
		d.setEffectStatus(r, op, EffectFailed, "")
		d.toolFailed(r, op, f)
	default: // A refusal of a later attempt says nothing about the first.
		d.leaveUnknown(r, op, f)
	}
}

func (d *decider) leaveUnknown(r *Run, op *Op, f *fault.Fault) {
	intent, tool := op.Intent, d.toolOf(op)
	if f.Uncertain && !intent.Reconciling {
		intent.Error = clip(f.Message)
		if !f.Ended {
			intent.SettlesAt = d.in.At + tool.SettlesMs
			intent.Abandoned = intent.Abandoned || f.Code == fault.Timeout || interrupted(f)
		}
	}
	if !intent.Unknown {
		intent.Probes = 0
		d.setEffectStatus(r, op, EffectUnknown, "")
	}
	if intent.Probes < maxProbes && (tool.Reconciles || tool.Idempotent) {
		wait := max(f.RetryAfter, probeDelay+d.backoff(intent.Probes+1))
		d.waitToRetry(r, op, wait, fmt.Sprintf("It is not known whether the %s call happened (%s); finding out after %s.", op.Name, f.Code, wait.Round(time.Millisecond)))
	}
}

// uncheckedSinceRestore is true of a write that the task may have made after its backup was taken.
func (d *decider) uncheckedSinceRestore(op *Op) bool {
	at := d.restored()
	return at != 0 && (op.Intent == nil || op.Intent.Restore != at)
}

// hasFixedArgs reports whether a tool step's new write would have had the same key before a restore:
// its arguments follow from the input alone, and nobody can have edited them.
func (d *decider) hasFixedArgs(r *Run, op *Op) bool {
	if !op.isStep() || op.ApprovedContract != "" || d.task.KeyedByNumber {
		return false
	}
	args := d.workflow.Step(r.Step).Args
	return args == nil || !slices.ContainsFunc(args.References(), func(path []string) bool { return path[0] != "input" })
}

// doubtAfterRestore marks as unknown a write that the task may have made after its backup was taken.
// What was found out or ordered before the backup no longer counts.
func (d *decider) doubtAfterRestore(r *Run, op *Op) {
	intent := op.Intent
	intent.Restore, intent.Doubted, intent.Probes, intent.Resend = d.restored(), true, 0, false
	// An agent may have seen this call fail, and asked again in other words.
	intent.MayDiffer = intent.BusinessKey == "" && (intent.MayDiffer || !op.isStep())
	// The server that went on after the backup may have stopped only just before the restore.
	intent.SettlesAt = max(intent.SettlesAt, intent.Restore+d.toolOf(op).SettlesMs)
	d.setEffectStatus(r, op, EffectUnknown, "")
}

// resolveEffect finds out what became of a write: from the tool, by sending it again where that is harmless, or from a person.
func (d *decider) resolveEffect(r *Run, op *Op) {
	if d.uncheckedSinceRestore(op) {
		d.doubtAfterRestore(r, op)
	}
	intent, tool := op.Intent, d.toolOf(op)
	// Under another contract the tool's promises may not cover the first attempt.
	automatic := intent.Probes < maxProbes && tool.Contract == d.task.Contracts[op.Name]
	// A backup may be older than a tool's memory of keys.
	resend := !r.halted() && (intent.Resend || automatic && tool.Idempotent && !tool.Reconciles && !intent.Doubted)
	switch block := d.blockOf(op); {
	case block.ID != "" && intent.Resend && resend:
		d.admit(r, op, false, 0)
	case block.ID == "" && resend:
		if tool.Fee == 0 || d.reserve(r, op, guard.Ask{Fee: tool.Fee}, "") {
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
	why := &Why{Reason: ReasonEffectUnknown, On: OnPerson, Detail: op.Intent.Error, Message: fmt.Sprintf(
		"The %s call was sent, and it is not known whether it happened. It will not be sent again unless a person says so.", op.Name)}
	if op.Intent.Doubted {
		how := ""
		if op.Intent.MayDiffer {
			how = ", perhaps with other arguments"
		}
		why.Reason, why.Message = ReasonRestored, fmt.Sprintf(
			"The database was restored from a backup, and this run may have made the %s call after that was taken%s. It will not be sent unless a person says so.", op.Name, how)
	}
	if op.isReleased() {
		shown := "a result that reads as an error"
		if op.Intent.Abandoned {
			shown = "no result"
		}
		why.Message = fmt.Sprintf("The %s call was handed to the program, which has shown %s. It is not known whether the call happened.", op.Name, shown)
	}
	op.Intent.Resend = false
	op.Phase, op.Why = Held, why
	op.Item = d.openItem(r, Item{Kind: EffectItem, Agent: op.Agent, Tool: op.Name, Subject: op.Intent.Key, Value: op.Args, NoRetry: op.isReleased(), InCode: op.isInCode()}, why)
}

func (d *decider) decideEffect(r *Run, op *Op, v *Verdict) error {
	intent := op.Intent
	// A second call with the same key does no harm to an idempotent tool, whenever the first arrives.
	risky := v.Action == Reject || v.Action == Retry && !d.toolOf(op).Idempotent
	if left := intent.SettlesAt - d.in.At; risky && intent.Abandoned && left > 0 {
		return problem.New(problem.Invalid, "may_still_arrive",
			"The %s call may still be on its way, so it is too early to say that it did not happen. Look again in %s.", op.Name, millis(left+999).Truncate(time.Second))
	}
	switch v.Action {
	case Approve:
		d.effectHappened(r, op, d.payloads.Put([]byte(`{"status":"succeeded","note":"A person confirmed that this call happened."}`)), v.By)
	case Edit:
		d.effectHappened(r, op, v.Value, v.By)
	case Reject:
		d.setEffectStatus(r, op, EffectFailed, v.By)
		// Whatever comes next is a new decision to write, and needs its own approval.
		op.ApprovedContract = ""
		d.toolFailed(r, op, &fault.Fault{Code: fault.Rejected, Message: strings.TrimSuffix("a person confirmed that this call did not happen: "+intent.Error, ": ")})
	case Retry:
		if op.isReleased() {
			return problem.New(problem.Invalid, "no_retry", "Only the program can make this call again. Say whether it happened.")
		}
		if r.halted() {
			return problem.New(problem.Invalid, "run_halted", "The run is not going on, so nothing more is sent. Say whether the call happened, or resume the run first.")
		}
		if intent.Restore = d.restored(); intent.Doubted {
			d.setEffectStatus(r, op, EffectFailed, v.By) // it has yet to pass the checks of a new write, and perhaps its approval
		} else {
			intent.Resend = true
		}
	default:
		return errItemGone
	}
	return nil
}
