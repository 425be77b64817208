package kernel

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/guard"
)

// A served call is one that Dizgin makes for a program, as it would for a workflow. The program's client asks about it
// until it has its outcome. It first leaves while a client is asking, and from then on a write is seen through without one.

// Served is the state of a served call.
type Served struct {
	// Number counts the run's served calls.
	Number int `json:"number"`
	// Caller stands for the key and the agent that asked. Nobody else joins the call.
	Caller Ref `json:"caller"`
	// Args are its arguments before any edit.
	Args Ref `json:"args"`
	// InTurn is set if the loop rules will hear of it from the gateway, with the turn of the model that asked for it.
	InTurn bool `json:"in_turn,omitempty"`
	// Reviewed is set once a person has been asked about it.
	Reviewed bool `json:"reviewed,omitempty"`
	// Tried is set once an attempt at it has ended.
	Tried bool `json:"tried,omitempty"`
	// WaitedMs is the time from the run's last outcome to this call.
	WaitedMs int64 `json:"waited_ms,omitempty"`
}

// ServedRequest asks for a served call, or asks about it again. Args are canonical.
type ServedRequest struct {
	Caller Ref    `json:"caller"`
	Tool   string `json:"tool"`
	Agent  string `json:"agent,omitempty"`
	Args   Ref    `json:"args"`
	// ByModel is set if one of the run's model calls asked for it.
	ByModel bool `json:"by_model,omitempty"`
	// Joined is the Number that an earlier reply gave this request.
	Joined int `json:"joined,omitempty"`
	// MayBeGone is set if the client may have given up on this request without saying so.
	MayBeGone bool `json:"may_be_gone,omitempty"`
}

func (q *ServedRequest) signature() Ref { return (&Op{Name: q.Tool, Args: q.Args}).signature() }

// Is reports whether the outcome is of the call that the request has joined.
func (o *ServedOutcome) Is(q *ServedRequest) bool {
	return o.Number == q.Joined && o.Caller == q.Caller && o.Call == q.signature()
}

// ServedReply answers a ServedRequest with either Why or Outcome. A served call's Result gets one too, with the Outcome if that ends it.
type ServedReply struct {
	Number int
	// New is set if the request began the call.
	New bool
	// Why refuses the call, or with On set, says what it waits for. InFlight is set while that is its tool's answer.
	Why      *Why
	InFlight bool
	// EditedArgs are what a person made of the arguments.
	EditedArgs Ref
	Outcome    *ServedOutcome
	// Late is set if the call had ended before the request came.
	Late bool
	// Answer is the outcome's result, even one that must not be stored. It comes only with the Result that ends the call.
	Answer []byte
}

func (d *decider) requestServed(r *Run, q *ServedRequest) error {
	s, reply := d.task.Session, &ServedReply{}
	d.Reply, s.Serving = &Reply{Served: reply}, cmp.Or(s.Serving, &Serving{})
	d.erase(q.Args)
	op, outcome := d.task.findServed(q, d.in.At)
	switch released, why := d.releasedLike(q), r.refusal(); {
	case released != nil && (q.Joined == 0 || op == nil && outcome == nil):
		op, outcome, reply.New = d.takeOverServed(r, q, released), nil, true
	case op != nil || outcome != nil:
		if q.ByModel && q.Joined == 0 {
			d.admitAgain(r, q.Tool)
		}
	case why != nil && why.On == "":
		reply.Why = d.servedRefusal(r, why)
		return nil
	case len(r.Ops) >= maxProgramCalls:
		return problem.New(problem.Overloaded, reasonTooManyCalls, "The run has %d calls under way or waiting, which is the most. Try again shortly.", maxProgramCalls)
	default:
		op, reply.New = d.addServed(r, q), true
	}
	if op == nil {
		reply.Late = q.Joined == 0
	} else if err := d.pursueServed(r, op, reply); err != nil {
		return err
	} else if op.Phase == Done {
		outcome = d.endServed(r, op, d.payloads.Get(op.Result))
	}
	if outcome != nil {
		d.handOver(r, outcome, q, reply)
	}
	return nil
}

// findServed finds the call that a request is about, or else its outcome. A client that has timed out cannot name
// its call, so the same call of the same caller is that one, until somebody has had the outcome.
func (t *Task) findServed(q *ServedRequest, at int64) (*Op, *ServedOutcome) {
	signature, outcomes := q.signature(), t.Session.Serving.Outcomes
	for _, number := range slices.Compact([]int{q.Joined, 0}) {
		for _, op := range t.Root.Ops {
			if op.isServed() && op.ProgramCall.Signature == signature && op.ProgramCall.Served.Caller == q.Caller &&
				(op.ProgramCall.Served.Number == number || number == 0 && t.isShared(op)) {
				return op, nil
			}
		}
		for _, o := range outcomes {
			if o.Call == signature && o.Caller == q.Caller && (o.Number == number || number == 0 && o.Owed && !o.expired(at)) {
				return nil, o
			}
		}
	}
	return nil, nil
}

// isShared reports whether a call under way also answers those who ask later. A read does not if
// its answer may be out of date by then, or cannot be stored for them.
func (t *Task) isShared(op *Op) bool {
	return op.Intent != nil || op.ProgramCall.Served.Reviewed || op.Phase != Open || !op.Overtaken && !t.KeepsDigests()
}

func (d *decider) newServed(r *Run, q *ServedRequest) *Op {
	d.reopen(r)
	d.touch(r) // The call must be stored even if it only waits.
	served := d.task.Session.Serving.begin(q, r.Usage.Steps, d.in.At)
	return &Op{Kind: ToolOp, Phase: Ready, Name: q.Tool, Agent: q.Agent, Args: q.Args, ProgramCall: &ProgramCall{Signature: q.signature(), Served: served}}
}

// addServed adds a call that a client asks for to the run.
func (d *decider) addServed(r *Run, q *ServedRequest) *Op {
	op := d.newServed(r, q)
	// With the business key of a call that the gate has released, it takes that one's place, but not its approval.
	d.takeOverReleased(r, op)
	tool := d.toolOf(op)
	if d.addProgramCall(r, op, tool); len(r.Threads) == 0 {
		d.task.Session.Admitted = nil // No traffic will show it.
	}
	// A call that no model asked for is a turn of its own, so it may undo the writes before it.
	for i := 0; tool.Writes && !op.ProgramCall.Served.InTurn && i < len(r.RecentWrites); i++ {
		r.RecentWrites[i].Turn = -1
	}
	return op
}

// releasedLike finds a request's call among those that the gate has handed to the program.
func (d *decider) releasedLike(q *ServedRequest) *Op {
	_, op := d.task.find(func(op *Op) bool {
		return op.isReleased() && op.Phase == Open && op.Name == q.Tool &&
			(op.Args == q.Args || bytes.Equal(guard.Respelt(d.payloads.Get(op.Args)), guard.Respelt(d.payloads.Get(q.Args))))
	})
	return op
}

// takeOverServed makes a released call a served one. It is made as it was approved, however the client spells it.
func (d *decider) takeOverServed(r *Run, q *ServedRequest, released *Op) *Op {
	asked := d.newServed(r, q)
	asked.Args, asked.ProgramCall.Served.Args, asked.ProgramCall.Served.Reviewed = released.Args, released.Args, released.ApprovedContract != ""
	op := d.takeOverReleased(r, asked)
	op.Edited = op.Args != q.Args // The client will not bring them again.
	return op
}

// admitAgain keeps a call from being counted anew when its model has asked for it again, after a timeout.
func (d *decider) admitAgain(r *Run, name string) {
	s, tool := d.task.Session, d.tool(name)
	if admitted := (Admitted{Name: normalName(name), Poll: tool.Poll, Writes: tool.Writes}); !slices.Contains(s.Admitted, admitted) {
		s.Admitted = appendBounded(s.Admitted, maxCallsPerTurn, admitted)
		d.touch(r)
	}
}

// pursueServed takes a call as far as it can go for a client that is asking, and says what keeps it.
func (d *decider) pursueServed(r *Run, op *Op, reply *ServedReply) error {
	if op.Phase == Ready && !op.unknown() && r.refusal() == nil {
		if d.in.Node == "" {
			return errNoNode()
		}
		if op.Why != nil && op.Why.On == OnEffect {
			op.Until = 0
		}
		d.reopen(r)
		d.advanceOp(r, op)
	}
	reply.Number, reply.InFlight, reply.EditedArgs = op.ProgramCall.Served.Number, op.Phase == Open, op.editedArgs()
	switch why := r.refusal(); {
	case op.Phase == Done:
	case why != nil && !isUnsettled(op):
		if reply.Why = d.servedRefusal(r, why); why.On == "" {
			d.dropServed(r, op)
		}
	default:
		reply.Why = cmp.Or(op.Why, &Why{Reason: ReasonInFlight, On: OnEffect, Message: fmt.Sprintf("The %s call is under way.", op.Name)})
	}
	return nil
}

// servedRefusal adds the usual remedy where there is a conversation that it can apply to.
func (d *decider) servedRefusal(r *Run, why *Why) *Why {
	if len(r.Threads) == 0 {
		return why
	}
	return d.withRemedy(why)
}

// editedArgs is empty unless a call's arguments differ from those that its client gave.
func (op *Op) editedArgs() Ref {
	if op.Args == op.ProgramCall.Served.Args {
		return ""
	}
	return op.Args
}

// stepOf is the step that the trace shows a tool call under. In a run without a model, each served call is one.
func (r *Run) stepOf(op *Op) int {
	if op.isServed() && r.Steps == 0 {
		return op.ProgramCall.Served.Number
	}
	return r.Steps
}

// awaitsClient is true of a served call that does nothing until its client asks, which may be never.
func (op *Op) awaitsClient() bool {
	return op.isServed() && op.Phase == Ready && !op.unknown() && (op.Intent == nil || !op.ProgramCall.Served.Tried)
}

// dropServed gives up a call that has changed nothing.
func (d *decider) dropServed(r *Run, op *Op) {
	if op.Phase == Held {
		d.Closed = append(d.Closed, op.Item)
	}
	r.drop(op)
	d.touch(r)
}

// advanceServed does for a served call what needs no client.
func (d *decider) advanceServed(r *Run, op *Op) {
	switch {
	case op.Phase == Open, op.Phase == Done:
	case op.Phase == Ready && op.Intent != nil && !op.unknown() && r.Status.Unsuccessful():
		d.dropServed(r, op) // A resume must not send it, since its client may have gone elsewhere by then.
	case op.Phase == Ready && !op.awaitsClient():
		d.advanceOp(r, op)
	default:
		if block := d.blockOf(op); block.Stop && !r.Status.Over() {
			d.kill(block)
		} else if block.ID == "" && op.Why != nil && op.Why.On == OnSwitch {
			op.Why = nil
		}
	}
	switch op.Phase {
	case Held:
		op.ProgramCall.Served.Reviewed = true
	case Done:
		d.endServed(r, op, d.payloads.Get(op.Result))
	}
}

// settleServed books what the engine brings back.
func (d *decider) settleServed(r *Run, op *Op, result *Result) {
	op.ProgramCall.Served.Tried = true
	kept, answer := result, []byte(nil)
	if d.task.KeepsDigests() {
		kept, answer = d.withoutContent(op, *result)
	}
	if d.settleTool(r, op, kept); d.task.KeepsDigests() {
		r.CachedReads = nil
	}
	d.touch(r)
	if result != d.in.Result {
		return // It was lost with its node, and so was the request that sent it.
	}
	reply := &ServedReply{Number: op.ProgramCall.Served.Number}
	if d.Reply = (&Reply{Served: reply}); op.Phase != Done {
		return
	}
	if answer == nil {
		answer = d.payloads.Get(op.Result)
	}
	outcome := d.endServed(r, op, answer)
	reply.Outcome, reply.Answer = new(*outcome), answer
}

// withoutContent gives the result that a tenant which keeps digests may store, and what the client is to be told instead.
func (d *decider) withoutContent(op *Op, result Result) (*Result, []byte) {
	if f := result.Fault; f != nil {
		result.Fault = new(*f)
		result.Fault.Message = fmt.Sprintf("%s failed (%s)", op.Name, f.Code) // The tool's own words may quote the arguments.
		return &result, ToolError(f.Code, f.Message, f.Retryable)
	}
	answer := d.payloads.Get(result.Output)
	d.erase(result.Output)
	result.Output = d.payloads.Put([]byte(UnstoredResult))
	return &result, answer
}

// erase keeps a payload out of the database, if the tenant wants that and nobody needs it.
func (d *decider) erase(ref Ref) {
	if d.task.KeepsDigests() {
		d.Erase = append(d.Erase, ref)
	}
}
