package kernel

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dizgin/dizgin/internal/fault"
	"github.com/dizgin/dizgin/internal/problem"
)

// Guest is a tool call that the guarded program makes itself, as its adapter describes it.
type Guest struct {
	// ID is the same whenever the program asks about this call, and Asked for every call with the arguments that it first had.
	ID    Ref `json:"id"`
	Asked Ref `json:"asked,omitempty"`
	// Claim names one attempt at running it. A write is handed to a single claim.
	Claim        Ref    `json:"claim"`
	Writes       bool   `json:"writes,omitempty"`
	Irreversible bool   `json:"irreversible,omitempty"`
	Poll         bool   `json:"poll,omitempty"`
	Repeatable   bool   `json:"repeatable,omitempty"`
	Key          string `json:"key,omitempty"`
	// Assumed is set when it counts as a write only because nobody said what it does.
	Assumed bool `json:"assumed,omitempty"`
	// TimeoutMs is how long the program has to report the result.
	TimeoutMs int64 `json:"timeout_ms"`
}

// ToolRequest asks to run a tool. Args are canonical.
type ToolRequest struct {
	Guest
	Tool  string `json:"tool"`
	Agent string `json:"agent,omitempty"`
	Args  Ref    `json:"args"`
}

// ToolResult reports on a tool call that was handed to that claim.
type ToolResult struct {
	Claim  Ref          `json:"claim"`
	Status EffectStatus `json:"status"`
	Output Ref          `json:"output,omitempty"`
	Error  string       `json:"error,omitempty"`
}

// Admitted is what the loop rules need to know of a call that an adapter asked for.
type Admitted struct {
	Name   string `json:"name"`
	Poll   bool   `json:"poll,omitempty"`
	Writes bool   `json:"writes,omitempty"`
}

// Settled is how a write ended, for a program that asks about it again.
type Settled struct {
	ID          Ref  `json:"id"`
	Result      Ref  `json:"result"`
	IsError     bool `json:"is_error,omitempty"`
	AlreadyMade bool `json:"already_made,omitempty"`
}

const (
	// maxGuests bounds the calls of one guarded run that are under way or wait.
	maxGuests = 1024
	// settledPage is how many ended writes the state holds before they move to a payload.
	settledPage = 64
	// guestSettlesMs is the longest that a program's write is still expected after its own timeout.
	guestSettlesMs = 30_000
	// guestContract stands for the definition of a tool that only its program knows.
	guestContract = "declared"
)

// toolOf describes an op's tool. Of what an adapter declares and what the config defines, the stricter holds.
// Dizgin cannot call a guest's tool, so it neither caches it, nor sends it again, nor asks it what happened.
func (d *decider) toolOf(op *Op) ToolFacts {
	tool, guest := d.tool(op.Name), op.Guest
	if guest == nil {
		return tool
	}
	unknown := tool.Refusal != nil
	return ToolFacts{
		Contract: cmp.Or(tool.Contract, guestContract), Fee: tool.Fee, SettlesMs: cmp.Or(tool.SettlesMs, min(guest.TimeoutMs, guestSettlesMs)),
		Writes: guest.Writes || tool.Writes, Irreversible: guest.Irreversible || tool.Irreversible,
		Poll: tool.Poll || guest.Poll && unknown, Repeatable: guest.Repeatable && (unknown || tool.Repeatable),
	}
}

func (d *decider) requestTool(r *Run, q *ToolRequest) error {
	guest := q.Guest
	asked := &Op{Kind: ToolOp, Phase: Ready, Name: q.Tool, Agent: cmp.Or(q.Agent, d.task.Session.Agent), Args: q.Args, Guest: &guest}
	tool := d.toolOf(asked)
	guest.Asked = asked.signature()
	if guest.ID = Digest([]byte(q.ID + guest.Asked)); !tool.Writes {
		guest.ID = q.Claim // a read is never remembered
		d.forget()
	} else if settled, ok := d.findSettled(func(s Settled) bool { return s.ID == guest.ID }); ok {
		asked.finish(settled.Result, settled.IsError)
		asked.AlreadyMade = settled.AlreadyMade
		d.Reply = &Reply{Tool: asked}
		return nil
	}
	// Under another id, the same write is still the same write: a restarted program waits for it, or takes its approval.
	_, op := d.task.find(func(op *Op) bool {
		return op.Guest != nil && (op.Guest.ID == guest.ID || tool.Writes && !tool.Repeatable && op.Guest.Asked == guest.Asked)
	})
	if op != nil && op.Phase == Open && op.Guest.Claim == q.Claim {
		d.Reply = &Reply{Tool: op}
		return nil
	}
	if d.Reply = (&Reply{Why: r.refusal()}); d.Reply.Why != nil {
		return nil
	}
	d.reopen(r)
	if op == nil {
		if len(r.Ops) >= maxGuests {
			return problem.New(problem.Overloaded, "too_many_calls", "The run has %d calls under way or waiting, which is the most. Settle some first.", maxGuests)
		}
		op = d.welcome(r, asked, tool)
	}
	if op.Phase == Ready {
		op.Why, op.Until, op.Guest.ID, op.Guest.Claim = nil, 0, guest.ID, q.Claim
		d.attempt(r, op)
		if op.Phase == Open {
			op.Node = "" // the program runs it, so it outlives this node
		}
		if op.IsError && d.task.KeepsDigests() {
			r.drop(op) // the refusal may quote the arguments, and asking again gives it again
			d.forget()
		}
		if op.Phase == Done || op.Phase == Open {
			d.Reply.Tool = op
			return nil
		}
	}
	d.Reply.Why = cmp.Or(r.refusal(), op.Why, &Why{Reason: ReasonInFlight, On: OnEffect, Message: fmt.Sprintf(
		"This %s call was handed out to run, and its result has not been reported yet.", op.Name)})
	return nil
}

func (d *decider) welcome(r *Run, op *Op, tool ToolFacts) *Op {
	s := d.task.Session
	r.Ops = append(r.Ops, op)
	// A new write is progress to the loop rules, so they hear only of those that are known.
	writes := tool.Writes && !op.Guest.Assumed || d.tool(op.Name).Writes
	s.Admitted = recent(s.Admitted, maxCallsPerTurn, Admitted{Name: folded(op.Name), Poll: tool.Poll, Writes: writes})
	if d.task.Contracts[op.Name] == "" {
		put(&d.task.Contracts, op.Name, tool.Contract)
	}
	return op
}

// findSettled looks a write up among all that the run has seen end.
func (d *decider) findSettled(match func(Settled) bool) (Settled, bool) {
	s := d.task.Session
	for _, page := range append(readChain[[]Settled](d, s.Older), s.Settled) {
		if i := slices.IndexFunc(page, match); i >= 0 {
			return page[i], true
		}
	}
	return Settled{}, false
}

// retire takes a finished call out of the run, and remembers it if it is a write.
func (d *decider) retire(r *Run, op *Op) {
	s := d.task.Session
	if r.drop(op); !d.toolOf(op).Writes {
		return
	}
	if s.Settled = append(s.Settled, Settled{op.Guest.ID, op.Result, op.IsError, op.AlreadyMade}); len(s.Settled) == settledPage {
		s.Older, s.Settled = pushChain(d.payloads, s.Older, s.Settled), nil
	}
}

// reportTool takes an adapter's word on a call. A report that comes twice, or after a person's, changes nothing.
func (d *decider) reportTool(r *Run, report *ToolResult) {
	d.Reply = &Reply{}
	_, op := d.task.find(func(op *Op) bool { return op.Guest != nil && op.Guest.Claim == report.Claim && isUnsettled(op) })
	if op == nil {
		return
	}
	if op.Intent == nil {
		d.forget()
	}
	result := &Result{Call: op.Call, Output: report.Output}
	if report.Status != EffectSucceeded {
		result.Fault = &fault.Fault{Code: fault.Rejected, Message: "the program reported an error", Uncertain: report.Status == EffectUnknown}
		if !d.task.Session.Digests {
			result.Fault.Message = cmp.Or(report.Error, result.Fault.Message)
		}
	}
	switch {
	case op.Phase == Open:
		d.settleGuest(r, op, result)
	case report.Status == EffectSucceeded:
		if op.Phase == Held {
			d.Closed = append(d.Closed, op.Item)
		}
		d.effectHappened(r, op, report.Output, "")
	}
	if op.unknown() && op.Phase == Ready && !op.Intent.Resend {
		d.askAboutEffect(r, op)
	}
	if op.unknown() {
		d.Reply.Why = op.Why
	}
}

// abandon gives up on a result that was never reported.
func (d *decider) abandon(r *Run, op *Op) {
	d.settleGuest(r, op, &Result{Call: op.Call, Fault: &fault.Fault{
		Code: fault.Timeout, Uncertain: true, Message: fmt.Sprintf("the program reported no result within %s", millis(op.Guest.TimeoutMs)),
	}})
}

// settleGuest is settleTool, but a call that changed nothing is forgotten: trying again is the program's decision.
func (d *decider) settleGuest(r *Run, op *Op, result *Result) {
	if d.settleTool(r, op, result); result.Fault != nil && !op.unknown() {
		r.drop(op)
	}
}
