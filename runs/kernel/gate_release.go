package kernel

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/problem"
)

// An answer is handed out whole, once, and only to a program that is asking for it. That takes two
// questions: the first learns the rulings, and the second brings the answer that the gateway made from them.

// Collect asks for a held answer.
type Collect struct {
	Answer int `json:"answer"`
	Waiter `json:"waiter"`
	// Leaves says that the connection waits no longer.
	Leaves bool `json:"leaves,omitempty"`
	// Output is the answer under those Rulings, as a chat.Message with its Marks.
	Rulings []Ruling `json:"rulings,omitempty"`
	Output  Ref      `json:"output,omitempty"`
	Marks   *Marks   `json:"marks,omitempty"`
}

// ErrNotHeld refuses to hand out an answer that has lapsed, or that a later one has replaced.
var ErrNotHeld = problem.New(problem.Unavailable, "answer_gone", "The answer that was held for this request is no longer kept. Send the request again.")

func (d *decider) collect(r *Run, c *Collect) error {
	a := d.task.heldAnswer(c.Answer)
	if a == nil {
		return ErrNotHeld
	}
	d.forgetPayloads()
	d.Reply = &Reply{Held: true}
	switch {
	case a.GivenTo != "":
		d.Reply.Rulings, d.Reply.Final = a.rulingsFor(c.Claim), true
		return nil
	case c.Leaves:
		if a.Claim == c.Claim {
			a.Waiter = Waiter{}
			d.touch(r)
		}
		return nil
	case d.in.Node == "":
		return errNoNode()
	case c.Until > a.Until:
		a.Waiter = c.Waiter
		d.touch(r)
	}
	if d.Reply.Why = r.refusal(); d.Reply.Why != nil {
		return nil
	}
	d.reopen(r)
	cleared := d.clearAnswer(r, a)
	ops := d.task.opsOf(a)
	for _, op := range ops {
		d.Reply.Why = cmp.Or(d.Reply.Why, op.Why)
	}
	if d.Reply.Why = cmp.Or(r.refusal(), d.Reply.Why); d.Reply.Why == nil && !cleared {
		d.Reply.Why = &Why{Reason: ReasonRetry, On: OnRetry, Message: "The call is being checked again."}
	}
	if d.Reply.Why != nil || d.anySwitchedOff(r, a.Tools) {
		return nil
	}
	if a.Until > c.Until && d.in.At < a.At+headStartMs {
		d.Reply.Why = &Why{Reason: ReasonRetry, On: OnRetry, Message: "A later copy of the same request is first in line."}
		return nil
	}
	rulings := slices.Clone(a.Rulings)
	for _, op := range ops {
		if op.Edited {
			rulings = append(rulings, Ruling{Place: op.ProgramCall.Gate.Place, Args: op.Args})
		}
	}
	if d.Reply.Rulings = rulings; c.Output != "" && slices.Equal(rulings, c.Rulings) {
		d.release(r, a, c)
	}
	return nil
}

// rulingsFor gives the rulings of an answer that was handed out. The connection that got it asks again only if it never heard of that.
func (a *HeldAnswer) rulingsFor(claim string) []Ruling {
	if claim == a.GivenTo {
		return a.Rulings
	}
	rulings := slices.DeleteFunc(slices.Clone(a.Rulings), func(ruling Ruling) bool { return ruling.Note == "" })
	for _, place := range a.Released {
		rulings = append(rulings, Ruling{Place: place, Note: "Dizgin has already handed this tool call to an earlier copy of the same request, so it is left out here."})
	}
	return rulings
}

// clearAnswer takes each call of an answer through its checks, and reports whether all that are left have passed.
func (d *decider) clearAnswer(r *Run, a *HeldAnswer) bool {
	cleared := true
	// A business key is claimed only at the release, so two calls that share one are told apart here.
	passed := map[string]bool{}
	for _, op := range d.task.opsOf(a) {
		key, passes := d.vet(op, op.Args).Key, false
		first, taken := passed[op.Name+" "+key]
		switch {
		case op.Phase != Ready || op.unknown() || r.halted():
		case taken && first:
			d.refuse(r, op, "same_business_key", "An earlier call in the same answer has the same business key.")
		case taken:
			op.Why = nil
		default:
			op.Why, op.Until = nil, 0
			_, _, passes = d.clearTool(r, op)
		}
		if op.Phase == Done {
			d.leaveOut(r, op)
			continue
		}
		if cleared = cleared && passes; key != "" && !taken {
			passed[op.Name+" "+key] = passes
		}
	}
	return cleared
}

// leaveOut replaces a call that was answered without being handed out by a sentence that says why.
func (d *decider) leaveOut(r *Run, op *Op) {
	why := "It was already made, and is not made twice."
	if op.IsError {
		why = strings.TrimSpace(gjson.GetBytes(d.payloads.Get(op.Result), "message").Str)
	}
	a := d.task.answerOfOp(op)
	a.Rulings = append(a.Rulings, Ruling{Place: op.ProgramCall.Gate.Place, Note: fmt.Sprintf("Dizgin left out the %s call. %s", op.Name, clip(why))})
	r.drop(op)
}

// release makes each call of an answer a pending effect, and the answer its thread's.
func (d *decider) release(r *Run, a *HeldAnswer, c *Collect) {
	s := d.task.Session
	for _, op := range d.task.opsOf(a) {
		tool, gate := d.toolOf(op), op.ProgramCall.Gate
		d.beginTool(r, op, tool, d.vet(op, op.Args).Key)
		d.openCall(op)
		d.overtake(op)
		// The program runs it, so it outlives this node.
		op.Node, gate.Released, a.Released = "", true, append(a.Released, gate.Place)
		s.Admitted = appendBounded(s.Admitted, maxCallsPerTurn, Admitted{
			Name: normalName(d.configName(gate.Called)), AskID: gate.AskID, Poll: tool.Poll, Writes: tool.Writes && !gate.InCode,
		})
	}
	a.GivenTo, a.Rulings, a.At = c.Claim, d.Reply.Rulings, d.in.At
	d.Reply.Final, d.Reply.Released = true, true
	d.emit(r, Event{Type: AnswerReleased, Call: a.Call, Count: len(a.Released), Output: c.Output})
	if at := d.task.findExchange(func(x *Exchange) bool { return x.ID == a.Exchange }); at.Exchange != nil {
		d.attend(at)
		d.takeGuardedAnswer(at, c.Output, load[chat.Message](d, c.Output), c.Marks)
	}
}
