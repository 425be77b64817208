package kernel

import (
	"cmp"
	"fmt"
	"slices"
)

// The gate holds a model's answer while a call in it needs a person or a business key. Each such call is an op that
// passes the same checks as an adapter's. This file takes an answer in, and gate_release.go hands it out.

// HoldRequest comes with a model call's Result if the answer calls gated tools.
type HoldRequest struct {
	// Key stands for the key that asked.
	Key string `json:"key"`
	// Wire is the answer as the gateway needs it to hand it out, and Evidence the conversation as a reviewer is to see it.
	Wire     Ref `json:"wire"`
	Evidence Ref `json:"evidence,omitempty"`
	// Tools names every tool that the answer calls, gated or not.
	Tools  []string `json:"tools,omitempty"`
	Waiter `json:"waiter,omitzero"`

	Calls []GatedCall `json:"calls,omitempty"`
	// Twin is set if an answer to the same request is held already.
	Twin bool `json:"twin,omitempty"`
}

// Waiter is a connection that waits for a held answer, until that time at most.
type Waiter struct {
	Claim string `json:"claim"`
	Until int64  `json:"until"`
}

// GatedCall is one call of a gated tool. Args are canonical, and a JSON string if the model wrote something other than JSON.
type GatedCall struct {
	Gate
	Tool string `json:"tool"`
	Args Ref    `json:"args"`
	// TimeoutMs is how long its result may take. Zero is as long as the run may be quiet.
	TimeoutMs int64 `json:"timeout_ms,omitempty"`
}

// Gate ties an op to its call in a held answer.
type Gate struct {
	// Answer is the HeldAnswer's Call, and Place the call's among all of that answer's.
	Answer int    `json:"answer,omitempty"`
	Place  int    `json:"place"`
	AskID  string `json:"ask_id,omitempty"`
	// Called is the tool as the model named it. InCode is set if that tool runs code which names the gated one.
	Called string `json:"called"`
	InCode bool   `json:"in_code,omitempty"`
	// Released is set once the program has been handed the call.
	Released bool `json:"released,omitempty"`
	// Overtaken is set once the same call in another answer has been released or rejected.
	Overtaken bool `json:"overtaken,omitempty"`
}

// HeldAnswer is an answer that waits to be handed out, or whose calls have yet to show their results.
type HeldAnswer struct {
	HoldRequest
	// Call is the model call that gave it, to that Exchange with that History.
	Call     int    `json:"call"`
	Exchange int    `json:"exchange"`
	History  string `json:"history"`
	// At is when it last changed.
	At int64 `json:"at"`
	// Rulings has the calls that are left out of it and, once it is given, the edited ones too.
	Rulings []Ruling `json:"rulings,omitempty"`
	// GivenTo is the Claim of the one connection that got its calls, and Released lists their places.
	GivenTo  string `json:"given_to,omitempty"`
	Released []int  `json:"released,omitempty"`
}

// Ruling changes one call of a held answer: Args replaces its arguments, and a Note stands in its place.
type Ruling struct {
	Place int    `json:"place"`
	Args  Ref    `json:"args,omitempty"`
	Note  string `json:"note,omitempty"`
}

const (
	// uncollectedMs is how long an answer waits for its program once no person has anything left to decide.
	uncollectedMs = 24 * 60 * 60 * 1000
	// givenMs is how long an answer is kept for others that waited on it.
	givenMs = 2 * 60 * 1000
	// headStartMs is how long only the latest connection may have an answer that is decided. An earlier one may be a proxy's leftover.
	headStartMs = 2000
)

func (op *Op) isGated() bool    { return op.ProgramCall != nil && op.ProgramCall.Gate != nil }
func (op *Op) isWithheld() bool { return op.isGated() && !op.ProgramCall.Gate.Released }
func (op *Op) isReleased() bool { return op.isGated() && op.ProgramCall.Gate.Released }
func (op *Op) isInCode() bool   { return op.isGated() && op.ProgramCall.Gate.InCode }

// isWithheldLike reports whether an op is the same call as another of the gate's, and waits in another answer.
func (op *Op) isWithheldLike(other *Op) bool {
	return op.isWithheld() && op.ProgramCall.Signature == other.ProgramCall.Signature && op.ProgramCall.Gate.Answer != other.ProgramCall.Gate.Answer
}

func (t *Task) heldAnswer(call int) *HeldAnswer {
	if i := slices.IndexFunc(t.Session.Held, func(a *HeldAnswer) bool { return a.Call == call }); i >= 0 {
		return t.Session.Held[i]
	}
	return nil
}

func (t *Task) answerOfOp(op *Op) *HeldAnswer { return t.heldAnswer(op.ProgramCall.Gate.Answer) }

// opsOf gives the calls of an answer that are still the gate's concern, in their order.
func (t *Task) opsOf(a *HeldAnswer) (ops []*Op) {
	for _, op := range t.Root.Ops {
		if op.isGated() && op.ProgramCall.Gate.Answer == a.Call {
			ops = append(ops, op)
		}
	}
	slices.SortFunc(ops, func(x, y *Op) int { return x.ProgramCall.Gate.Place - y.ProgramCall.Gate.Place })
	return ops
}

// HeldWire gives the answer of a model call if the same request is to get that, in place of a new one. It is, until the
// answer is handed out and its calls have shown their results or run out of time. A stop outlasts the retries, but not a later conversation that opens alike.
func (t *Task) HeldWire(call int, now int64) Ref {
	switch a, root := t.heldAnswer(call), t.Root; {
	case a == nil, t.hasLapsed(a, now):
	case a.GivenTo != "" && !slices.ContainsFunc(t.opsOf(a), isOpen):
	case a.GivenTo == "" && (root.Status == Stopped || root.Status == Cancelled) && now >= root.ChangedAt+t.Session.QuietMs:
	default:
		return a.Wire
	}
	return ""
}

// Withholds reports whether the answer of a model call is still to be handed out.
func (t *Task) Withholds(call int, now int64) bool {
	return t.HeldWire(call, now) != "" && t.heldAnswer(call).GivenTo == ""
}

func (t *Task) hasLapsed(a *HeldAnswer, now int64) bool {
	ops := t.opsOf(a)
	if a.GivenTo != "" {
		return len(ops) == 0 && now >= a.At+givenMs
	}
	return now >= max(a.At+uncollectedMs, a.Until) && !slices.ContainsFunc(ops, func(op *Op) bool { return op.Phase == Held || op.unknown() })
}

// holdAnswer keeps an answer back, and opens an item for each of its calls that needs one.
func (d *decider) holdAnswer(at place, model *Op, q *HoldRequest) {
	r, s := d.task.Root, d.task.Session
	if why := r.refusal(); why != nil && why.On == "" {
		d.Reply.Why = why
		return
	}
	if len(r.Ops)+len(q.Calls) > maxProgramCalls {
		d.Reply.Why = &Why{Reason: reasonTooManyCalls, Message: fmt.Sprintf("The answer would leave the run with more than %d calls that wait.", maxProgramCalls)}
		return
	}
	d.reopen(r)
	a := &HeldAnswer{HoldRequest: *q, Call: model.Call, At: d.in.At}
	if a.Calls = nil; at.Exchange != nil {
		a.Exchange, a.History = at.ID, at.History
	}
	s.Held, d.Reply.Held = append(s.Held, a), true
	var replaced []*HeldAnswer
	for _, call := range q.Calls {
		gate := call.Gate
		gate.Answer = a.Call
		op := &Op{Kind: ToolOp, Phase: Ready, Name: call.Tool, Agent: model.Agent, Args: call.Args}
		op.ProgramCall = &ProgramCall{Signature: op.signature(), TimeoutMs: cmp.Or(call.TimeoutMs, s.QuietMs), Gate: &gate}
		if earlier := d.abandonedLike(op, a); earlier != nil && !q.Twin {
			replaced, earlier.ProgramCall = append(replaced, d.task.answerOfOp(earlier)), op.ProgramCall
			continue
		}
		r.Ops = append(r.Ops, op)
		if d.noteContract(op); q.Twin {
			d.refuse(r, op, "same_request", "The same request was sent twice, and only the other one can be handed this call.")
		}
	}
	for _, earlier := range replaced {
		d.withdraw(earlier)
	}
	d.clearAnswer(r, a)
}

// abandonedLike finds the same call in an earlier answer that nobody waits for. A program that gave up and then
// asked in other words keeps its item, or its approval.
func (d *decider) abandonedLike(op *Op, a *HeldAnswer) *Op {
	_, earlier := d.task.find(func(other *Op) bool {
		if !other.isWithheldLike(op) || other.ProgramCall.Gate.Overtaken {
			return false
		}
		held := d.task.answerOfOp(other)
		return held.Key == a.Key && held.Until <= d.in.At && !d.task.hasLapsed(held, d.in.At)
	})
	return earlier
}

// overtake keeps a leftover approval of the same call from outliving the word that came after it.
func (d *decider) overtake(op *Op) {
	for _, other := range d.task.Root.Ops {
		if other.isWithheldLike(op) {
			other.ProgramCall.Gate.Overtaken, other.ApprovedContract = true, ""
		}
	}
}

// withdraw forgets an answer that will never be handed out, and closes its approvals.
func (d *decider) withdraw(a *HeldAnswer) {
	r, s := d.task.Root, d.task.Session
	for _, op := range d.task.opsOf(a) {
		if op.Phase == Held {
			d.Closed = append(d.Closed, op.Item)
		}
		// Only a restore leaves such a call unknown, and the next one like it is asked about in the same way.
		if op.unknown() {
			d.setEffectStatus(r, op, EffectFailed, "")
		}
		r.drop(op)
	}
	s.Held = slices.DeleteFunc(s.Held, func(other *HeldAnswer) bool { return other == a })
}

// withdrawLapsed keeps the held answers within their time.
func (d *decider) withdrawLapsed() {
	for _, a := range slices.Clone(d.task.Session.Held) {
		if d.task.hasLapsed(a, d.in.At) {
			d.withdraw(a)
		}
	}
}

// withdrawIfPassedOver withdraws an op's answer if its program has gone on without it, and reports whether it did.
func (d *decider) withdrawIfPassedOver(op *Op) bool {
	a := d.task.answerOfOp(op)
	later := d.task.findExchange(func(x *Exchange) bool { return x.ID > a.Exchange && x.Answer != "" })
	if a.Until > d.in.At || later.Exchange == nil {
		return false
	}
	d.withdraw(a)
	return true
}

// vetGated turns what would refuse a call into a reason to ask a person. Its program may mend or ignore what is wrong, and run it.
func vetGated(gate *Gate, vetting Vetting) Vetting {
	switch {
	case vetting.Code == NotAllowed:
	case gate.InCode:
		return Vetting{} // The tool's rules are not for the code that calls it.
	case vetting.Code == InvalidArgs:
		vetting.Code, vetting.Message, vetting.Broken = "", "", vetting.Message
	}
	return vetting
}
