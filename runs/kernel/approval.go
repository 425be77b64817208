package kernel

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/guard"
)

// askApproval holds a call or a review step for a person. With no room in the queue it is never run.
func (d *decider) askApproval(r *Run, op *Op, why *Why) {
	if !d.hasRoom(High) {
		d.stop(d.task.Root, Stopped, &Why{Reason: ReasonQueueFull, Message: why.Message + " The review queue is full, so it was not run."})
		return
	}
	item := Item{Kind: ApprovalItem, Agent: op.Agent, Tool: op.Name, Value: op.Args, Evidence: r.Output, NoRetry: op.isStep() && r.AgentStep == ""}
	if r.Conversation != nil {
		item.Evidence = r.Conversation.Reply
	} else if op.isGated() {
		// The gate can only end the agent's turn, so asking it again would be a rejection.
		item.Evidence, item.NoRetry = d.task.answerOfOp(op).Evidence, true
		item.InCode = op.isInCode()
	}
	if op.Kind == ToolOp {
		op.ShownContract = d.toolOf(op).Contract
	}
	why.On = OnPerson
	op.Phase, op.Why, op.ApprovedContract = Held, why, ""
	op.Item = d.openItem(r, item, why)
}

func (d *decider) decideApproval(r *Run, op *Op, v *Verdict) error {
	if op.isGated() {
		// An item that nobody waits on any more is no reason to stop the conversation.
		if d.task.answerOfOp(op).At = d.in.At; v.Action == Expire && d.withdrawIfPassedOver(op) {
			return nil
		}
	}
	switch v.Action {
	case Edit:
		if err := d.editArgs(op, v.Value); err != nil {
			return err
		}
		fallthrough
	case Approve:
		if op.Kind == ReviewOp {
			op.finish(op.Args, false)
			return nil
		}
		op.ApprovedContract = op.ShownContract
		put(&d.task.Contracts, op.Name, op.ShownContract)
	case Reject:
		if d.rememberIrreversible(op, ""); op.isGated() {
			d.overtake(op)
		}
		d.rejected(r, op, v)
	case Retry:
		return d.askAgain(r, op, v)
	case Expire:
		what := "at step " + r.Step
		if op.ProgramCall != nil {
			what = "of " + op.Name
		}
		d.stop(d.task.Root, Stopped, &Why{Reason: ReasonReviewExpired, Message: fmt.Sprintf(
			"Nobody decided on the approval %s in time, so it was not run.", what)})
	}
	return nil
}

// editArgs replaces what is approved. The tool stays the same, and its checks run again.
func (d *decider) editArgs(op *Op, value Ref) error {
	args, err := guard.Canonical(d.payloads.Get(value))
	if err != nil {
		return invalidValue(err)
	}
	edited := d.payloads.Put(args)
	if op.Kind == ToolOp {
		vetting := d.vet(op, edited)
		if vetting.Code != "" {
			return invalidValue(vetting.Message)
		}
		if op.isGated() {
			if err := checkGatedEdit(d.payloads.Get(op.Args), args, d.vet(op, op.Args), vetting); err != nil {
				return err
			}
		}
		if op.ProgramCall != nil && vetting.Key == "" && movesKey(op.ProgramCall.Key, d.payloads.Get(op.Args), args) {
			return invalidValue("it changes an argument that the program made the call's business key from. Ask the agent again instead.")
		}
		// The person was warned about one business key, not about another.
		op.Conflict = op.Conflict && vetting.Key == d.vet(op, op.Args).Key
	}
	if edited != op.Args {
		op.Args, op.Edited, op.Intent = edited, true, nil
	}
	return nil
}

// checkGatedEdit refuses an edit that a model could not have written, or that breaks rules which the model's own arguments met.
func checkGatedEdit(before, after []byte, was, is Vetting) error {
	switch {
	case after[0] != '{' && after[0] != before[0]:
		return invalidValue("the arguments of a call are a JSON object.")
	case is.Broken != "" && was.Broken == "":
		return invalidValue(is.Broken)
	}
	return nil
}

// movesKey reports whether an edit changes an argument that stands in a program's business key, which only the program can work out again.
func movesKey(key string, before, after []byte) bool {
	words := func(text string) string {
		return " " + strings.Join(strings.FieldsFunc(text, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) }), " ") + " "
	}
	edited := gjson.ParseBytes(after).Map()
	for name, value := range gjson.ParseBytes(before).Map() {
		text := value.String()
		if key != "" && text != "" && edited[name].String() != text && (key == HiddenKey(text) || strings.Contains(words(key), words(text))) {
			return true
		}
	}
	return false
}

func (d *decider) rejected(r *Run, op *Op, v *Verdict) {
	if !op.isStep() {
		message := "A person refused this call, so it was not made. "
		if v.Note != "" {
			message += "Their reason: " + v.Note
		}
		d.answerLocally(r, op, AnsweredByPerson, d.errorResult(ReasonRejected, message, false), true)
		return
	}
	if step := d.workflow.Step(r.Step); r.Kind == Hosted && (step.OnReject != nil || step.OnRejectEnds) {
		r.CameBy = &Edge{Source: step.ID, Via: ViaNext, Reason: "on_reject"}
		if r.goTo(step.OnReject); step.OnRejectEnds {
			r.Output = d.payloads.Put([]byte("null")) // or the run would succeed with the very answer that was rejected
		}
		return
	}
	d.stop(r, Stopped, &Why{Reason: ReasonRejected, Message: fmt.Sprintf("%s rejected step %s.", v.By, r.Step), Detail: clip(v.Note)})
}

// askAgain sends the question back: to the agent that asked for the call, or to the latest agent step.
func (d *decider) askAgain(r *Run, op *Op, v *Verdict) error {
	const request = "A person did not accept this, and asks you to think again. "
	switch {
	case !op.isStep():
		d.answerLocally(r, op, AnsweredByPerson, d.errorResult("reconsider", request+"The call was not made. "+v.Note, true), true)
	case r.AgentStep == "":
		return problem.New(problem.Invalid, "no_agent", "No agent came before this step, so there is nobody to ask again.")
	default:
		r.CameBy = &Edge{Source: r.Step, Via: ViaNext, Reason: "a person asked again"}
		r.goTo(d.workflow.Step(r.AgentStep))
		d.forgive(r)
		// The answer is taken back. What was written on the strength of it cannot be, so it is not written again.
		d.keepWrites(r, r)
		kept := r.KeptWrites
		d.task.Record = r.TaskRecordBefore
		d.beginStep(r)
		if r.KeptWrites = kept; r.Conversation != nil {
			d.addNote(r, "An earlier answer led to: %s\n%s%s", d.payloads.Get(op.Args), request, v.Note)
		}
	}
	return nil
}
