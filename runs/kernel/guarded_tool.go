package kernel

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dizgin/dizgin/internal/fault"
	"github.com/dizgin/dizgin/internal/problem"
)

// ProgramCall is a tool call that the guarded program makes itself, as its adapter describes it.
type ProgramCall struct {
	// ID is the same whenever the program asks about this call. Signature covers its tool and its arguments before any edit.
	ID        Ref `json:"id"`
	Signature Ref `json:"asked,omitempty"`
	// AskID is a digest of the id that the adapter gives it, which is most often the model's.
	AskID Ref `json:"ask_id,omitempty"`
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
	// Ruled is set when its tool's approve_when asks for a person.
	Ruled bool `json:"ruled,omitempty"`
	// Gate is set while the call is the gateway's to hand out, and Served on one that Dizgin makes for the program.
	Gate   *Gate   `json:"gate,omitempty"`
	Served *Served `json:"served,omitempty"`
}

// ToolRequest asks to run a tool. Args are canonical.
type ToolRequest struct {
	ProgramCall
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
	Name string `json:"name"`
	// AskID is the model's id for it, where that is known.
	AskID  string `json:"ask_id,omitempty"`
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
	// maxProgramCalls bounds the calls of one guarded run that are under way or wait.
	maxProgramCalls = 1024
	// settledPage is how many ended writes the state holds before they move to a payload.
	settledPage = 64
	// programSettlesMs is the longest that a program's write is still expected after its own timeout.
	programSettlesMs   = 30_000
	reasonTooManyCalls = "too_many_calls"
	// programContract stands for the definition of a tool that only its program knows.
	programContract = "declared"
)

// toolOf describes an op's tool. Of what an adapter declares and what the config defines, the stricter holds.
// Dizgin cannot call a program's own tool, so it neither caches it, nor sends it again, nor asks it what happened.
func (d *decider) toolOf(op *Op) ToolFacts {
	tool, call := d.tool(op.Name), op.ProgramCall
	if call == nil || call.Served != nil {
		return tool
	}
	unknown := tool.Refusal != nil
	return ToolFacts{
		Contract: cmp.Or(tool.Contract, programContract), Fee: tool.Fee, SettlesMs: cmp.Or(tool.SettlesMs, min(call.TimeoutMs, programSettlesMs)),
		Writes: call.Writes || tool.Writes, Irreversible: call.Irreversible || tool.Irreversible,
		Poll: tool.Poll || call.Poll && unknown, Repeatable: call.Repeatable && (unknown || tool.Repeatable),
	}
}

// configName gives the config's name for a tool that a program has called, or else the program's.
func (d *decider) configName(called string) string {
	return cmp.Or(d.tool(clip(called)).Name, clip(called))
}

// isAdapters is true of a call that a program's adapter has asked about.
func (op *Op) isAdapters() bool { return op.ProgramCall != nil && !op.isGated() && !op.isServed() }

func (op *Op) isServed() bool { return op.ProgramCall != nil && op.ProgramCall.Served != nil }

func (d *decider) requestTool(r *Run, q *ToolRequest) error {
	call := q.ProgramCall
	asked := &Op{Kind: ToolOp, Phase: Ready, Name: q.Tool, Agent: cmp.Or(q.Agent, r.Speaker), Args: q.Args, ProgramCall: &call}
	if d.tool(q.Tool).Refusal == nil {
		asked.Name = d.configName(q.Tool)
	}
	tool := d.toolOf(asked)
	call.AskID, call.Signature, call.Ruled = q.ID, asked.signature(), d.vet(asked, q.Args).Rule != ""
	if call.ID = Digest([]byte(q.ID + call.Signature)); !tool.Writes && !call.Ruled {
		call.ID = q.Claim // a read is never remembered
		d.forgetPayloads()
	} else if settled, ok := d.findSettled(func(s Settled) bool { return s.ID == call.ID }); ok {
		asked.finish(settled.Result, settled.IsError)
		asked.AlreadyMade = settled.AlreadyMade
		d.Reply = &Reply{Tool: asked}
		return nil
	}
	// Under another id, the same write is still the same write: a restarted program waits for it, or takes its approval.
	_, op := d.task.find(func(op *Op) bool {
		return op.isAdapters() && (op.ProgramCall.ID == call.ID || tool.Writes && !tool.Repeatable && op.ProgramCall.Signature == call.Signature)
	})
	if op != nil && op.Phase == Open && op.ProgramCall.Claim == q.Claim {
		d.Reply = &Reply{Tool: op}
		return nil
	}
	if op == nil {
		op = d.takeOverReleased(r, asked)
	}
	if d.Reply = (&Reply{Why: r.refusal()}); d.Reply.Why != nil {
		return nil
	}
	d.reopen(r)
	if op == nil {
		if len(r.Ops) >= maxProgramCalls {
			return problem.New(problem.Overloaded, reasonTooManyCalls, "The run has %d calls under way or waiting, which is the most. Settle some first.", maxProgramCalls)
		}
		op = d.addProgramCall(r, asked, tool)
	}
	if op.Phase == Ready {
		op.Why, op.Until, op.ProgramCall.ID, op.ProgramCall.Claim = nil, 0, call.ID, q.Claim
		d.attempt(r, op)
		if op.Phase == Open {
			op.Node = "" // the program runs it, so it outlives this node
		}
		if op.IsError && d.task.KeepsDigests() {
			r.drop(op) // the refusal may quote the arguments, and asking again gives it again
			d.forgetPayloads()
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

// addProgramCall adds a call that an adapter asks about for the first time to the run.
func (d *decider) addProgramCall(r *Run, op *Op, tool ToolFacts) *Op {
	s := d.task.Session
	r.Ops = append(r.Ops, op)
	// A new write is progress to the loop rules, so they hear only of those that are known.
	writes := tool.Writes && !op.ProgramCall.Assumed || d.tool(op.Name).Writes
	s.Admitted = appendBounded(s.Admitted, maxCallsPerTurn, Admitted{Name: normalName(d.configName(op.Name)), Poll: tool.Poll, Writes: writes})
	d.noteContract(op)
	return op
}

// noteContract records a tool's contract at a guarded run's first call of it.
func (d *decider) noteContract(op *Op) {
	if d.task.Contracts[op.Name] == "" {
		put(&d.task.Contracts, op.Name, d.toolOf(op).Contract)
	}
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

// removeProgramCall takes a finished call out of the run, and remembers it if it is a write or a person refused it.
func (d *decider) removeProgramCall(r *Run, op *Op) {
	s := d.task.Session
	if r.drop(op); op.isGated() || !d.toolOf(op).Writes && (!op.ProgramCall.Ruled || !op.IsError) {
		return
	}
	if s.Settled = append(s.Settled, Settled{op.ProgramCall.ID, op.Result, op.IsError, op.AlreadyMade}); len(s.Settled) == settledPage {
		s.Older, s.Settled = pushChain(d.payloads, s.Older, s.Settled), nil
	}
}

// reportTool settles a call with the result that its adapter reports. A report that comes twice, or after a person's, changes nothing.
func (d *decider) reportTool(r *Run, report *ToolResult) {
	d.Reply = &Reply{}
	_, op := d.task.find(func(op *Op) bool {
		return op.isAdapters() && op.ProgramCall.Claim == report.Claim && isUnsettled(op)
	})
	if op == nil {
		return
	}
	if op.Intent == nil {
		d.forgetPayloads()
	}
	result := &Result{Call: op.Call, Output: report.Output}
	if report.Status != EffectSucceeded {
		result.Fault = &fault.Fault{Code: fault.Rejected, Message: "the program reported an error", Uncertain: report.Status == EffectUnknown}
		if !d.task.Session.Digests {
			result.Fault.Message = cmp.Or(report.Error, result.Fault.Message)
		}
	}
	if d.takeProgramResult(r, op, result); op.unknown() {
		d.Reply.Why = op.Why
	}
}

// takeProgramResult settles a call that is under way. One that was given up is settled only by its success.
func (d *decider) takeProgramResult(r *Run, op *Op, result *Result) {
	switch {
	case op.Phase == Open:
		d.settleProgramCall(r, op, result)
	case result.Fault == nil:
		if op.Phase == Held {
			d.Closed = append(d.Closed, op.Item)
		}
		d.effectHappened(r, op, result.Output, "")
	}
	if op.unknown() && op.Phase == Ready && !op.Intent.Resend {
		d.askAboutEffect(r, op)
	}
}

// timeOutProgramCall gives up on a result that was never reported.
func (d *decider) timeOutProgramCall(r *Run, op *Op) {
	d.settleProgramCall(r, op, &Result{Call: op.Call, Fault: &fault.Fault{
		Code: fault.Timeout, Uncertain: true, Message: fmt.Sprintf("the program reported no result within %s", millis(op.ProgramCall.TimeoutMs)),
	}})
}

// settleProgramCall books the result of a program's call. One that failed and changed nothing is dropped
// and not retried, since trying again is the program's decision.
func (d *decider) settleProgramCall(r *Run, op *Op, result *Result) {
	if op.isGated() {
		d.reportReleased(r, op, result)
	}
	if d.settleTool(r, op, result); result.Fault != nil && !op.unknown() {
		r.drop(op)
	}
}
