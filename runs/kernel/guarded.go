package kernel

import (
	"cmp"
	"slices"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/runs/guard"
)

// Policy is what a guarded task runs under.
type Policy struct {
	Limits     limits.Limits `json:"limits"`
	Observe    bool          `json:"observe,omitempty"`
	StopOnTrip bool          `json:"stop_on_trip,omitempty"`
	QuietMs    int64         `json:"quiet_ms"`
	Digests    bool          `json:"digests,omitempty"`
}

// Session is the part of the state that only a guarded task has. The program that it guards makes
// its own calls, so the kernel starts none: it answers Traffic, and never uses Decision.Calls.
type Session struct {
	QuietMs int64 `json:"quiet_ms"`
	// QuietAt is when the run ends if no more traffic comes.
	QuietAt int64 `json:"quiet_at"`
	// Digests is set when a conversation's payloads last only for the decision that they came with.
	Digests bool `json:"digests,omitempty"`

	// Agent and Prompt are those of the latest request, and Exchanges the latest few requests.
	Agent     string     `json:"agent,omitempty"`
	Prompt    string     `json:"prompt,omitempty"`
	Exchanges []Exchange `json:"exchanges,omitempty"`
	// Handed is a handoff that a model asked for. It is reported once the target's context is known.
	Handed *Event `json:"handed,omitempty"`
	// Stalled is the action of the latest turn, if a loop rule tripped on it.
	Stalled Ref `json:"stalled,omitempty"`

	// Admitted lists the tool calls that an adapter has reported and traffic has yet to show.
	Admitted []Admitted `json:"admitted,omitempty"`
	// Settled holds how the latest writes ended, and Older is a chain of pages with all the rest.
	Settled []Settled `json:"settled,omitempty"`
	Older   Ref       `json:"older,omitempty"`
}

// Traffic is what an outside program tells or asks its run. With nothing set, it asks whether it may go on.
type Traffic struct {
	Model      *ModelRequest `json:"model,omitempty"`
	Tool       *ToolRequest  `json:"tool,omitempty"`
	ToolResult *ToolResult   `json:"tool_result,omitempty"`
	Projection Ref           `json:"projection,omitempty"`
	Finish     *Finish       `json:"finish,omitempty"`
	// Named comes with a model call's Result: a switched-off tool that the answer calls, in any of its choices.
	Named string `json:"named,omitempty"`
}

// Finish is the outcome that a program reports: Succeeded, Failed or Cancelled.
type Finish struct {
	Status Status `json:"status"`
	Output Ref    `json:"output,omitempty"`
	Error  string `json:"error,omitempty"`
}

// Reply answers Traffic, or says whether a model's answer may be handed on.
type Reply struct {
	// Why is nil if the program may go on. With On set, it has only to wait.
	Why *Why
	// Call, Model and Grant are an admitted model call's.
	Call  int
	Model string
	Grant guard.Grant
	// Tool is the call that an adapter asked about: Open if it may run, Done if it is answered without running.
	Tool *Op
}

// The reasons that only guarded runs give.
const (
	ReasonQuiet         = "quiet"
	ReasonProgramFailed = "program_failed"
	ReasonInFlight      = "call_in_flight"
)

func (d *decider) startGuarded(s *Start) {
	p := s.Policy
	*d.task = Task{
		Format: Format, Header: s.Header, At: d.in.At, Session: &Session{QuietMs: p.QuietMs, Digests: p.Digests},
		Limits: p.Limits.Or(limits.Guarded()), Observe: p.Observe, StopOnTrip: p.StopOnTrip,
		Root: &Run{ID: s.ID, Kind: Guarded, Status: Running},
	}
	d.emit(d.task.Root, Event{Type: RunStarted, Kind: string(Guarded)})
}

func (d *decider) applyTraffic(traffic *Traffic) error {
	r := d.task.Root
	switch {
	case traffic.Model != nil:
		return d.requestModel(r, traffic.Model)
	case traffic.Tool != nil:
		return d.requestTool(r, traffic.Tool)
	case traffic.ToolResult != nil:
		d.reportTool(r, traffic.ToolResult)
	case traffic.Projection != "":
		if d.forget(); r.refusal() == nil {
			d.reopen(r)
			d.project(r, d.payloads.Get(traffic.Projection))
		}
	case traffic.Finish != nil:
		d.finishGuarded(r, traffic.Finish)
	}
	return nil
}

func (d *decider) settleGuarded(r *Run, op *Op, result *Result) {
	if op.Kind == ModelOp {
		d.settleRelayed(r, op, result)
	} else {
		d.settleGuest(r, op, result)
	}
}

// forget keeps this decision's payloads out of the database, if the tenant wants that.
func (d *decider) forget() { d.Forget = d.task.Session.Digests }

// refusal is why a guarded run takes no call until a person acts. It is the same every time, so refusals are sticky.
func (r *Run) refusal() *Why {
	switch {
	case r.Status == Stopped || r.Status == Cancelled:
		return r.Why
	case r.Ending != nil:
		return &Why{Reason: r.Ending.Why.Reason, Message: r.Ending.Why.Message}
	case r.Hold != nil:
		return r.Hold.Why
	}
	return nil
}

// reopen continues a run that the program itself ended, or left.
func (d *decider) reopen(r *Run) {
	if r.Status.Over() && r.refusal() == nil {
		r.Status, r.Why = Running, nil
		d.emit(r, Event{Type: RunContinued})
	}
}

func (d *decider) finishGuarded(r *Run, f *Finish) {
	d.forget()
	if r.Hold != nil {
		d.stop(r, Stopped, r.Hold.Why) // nobody is left to go on
	}
	if r.refusal() != nil || r.Status == f.Status {
		return
	}
	d.reopen(r)
	why := &Why{Reason: ReasonProgramFailed, Message: "The program reported that it failed."}
	if !d.task.Session.Digests {
		r.Output, why.Detail = cmp.Or(f.Output, r.Output), clip(f.Error)
	}
	switch f.Status {
	case Succeeded:
		d.leave(r, Succeeded, nil)
	case Cancelled:
		why.Reason, why.Message = ReasonCancelled, "The program reported that it was cancelled."
		d.abort(Cancelled, why)
	default:
		d.end(r, Failed, why)
	}
}

// leave ends a run that nothing stopped, so its last stall is waste only if a loop rule tripped on it.
func (d *decider) leave(r *Run, status Status, why *Why) {
	if d.task.Session.Stalled != "" {
		d.waste(r)
	}
	r.Watch.StallFrom = len(r.Watch.Suspect)
	d.end(r, status, why)
}

// isParked is true of an op that stands for a refused model call or a withheld answer. It only says what the run waits on.
func isParked(op *Op) bool { return op.Phase == Ready && op.Guest == nil }

// isBare is true of an op that waits on nothing and holds nothing that the program's next request would not bring again.
func isBare(op *Op) bool {
	return op.Phase == Ready && op.Why == nil && op.Intent == nil && op.Approved == "" && !op.Edited
}

// parkedMs outlasts the gateway's wait for a budget.
const parkedMs = 35_000

func (d *decider) park(r *Run, op *Op) {
	same := func(other *Op) bool { return isParked(other) && other.Name == op.Name && other.Why.On == op.Why.On }
	if !slices.ContainsFunc(r.Ops, same) && len(r.Ops) < maxGuests {
		r.Ops = append(r.Ops, &Op{Kind: op.Kind, Phase: Ready, Name: op.Name, Why: op.Why, Until: d.in.At + parkedMs})
	}
}

// advanceGuarded does what needs no word from the program. A decision without events leaves WakeAt
// as it was, so that polls and repeated refusals need not be stored.
func (d *decider) advanceGuarded(r *Run) {
	s := d.task.Session
	for _, op := range slices.Clone(r.Ops) {
		d.tendGuarded(r, op)
	}
	d.Calls, d.task.WakeAt = nil, 0
	if r.Ending != nil && !r.has(isOpen) {
		d.end(r, r.Ending.Status, r.Ending.Why)
	}
	d.refresh(r, nil)
	// A lost or abandoned call gives the program time to come back, as traffic does.
	if len(d.Events) > 0 {
		s.QuietAt = d.in.At + s.QuietMs
	}
	for _, op := range r.Ops {
		if op.Phase == Open && op.Guest != nil {
			d.wake(op.Since + op.Guest.TimeoutMs)
		} else if isParked(op) && op.Why.On == OnBudget {
			d.wake(op.Until)
		}
	}
	switch {
	case r.Status.Over(), r.Hold != nil, r.has(isOpen), r.has(awaitsOthers):
	case d.in.At >= s.QuietAt && d.in.Traffic == nil:
		for _, op := range r.Ops {
			if op.Why = nil; op.unknown() {
				d.askAboutEffect(r, op) // a person ordered it sent again, and no program came to do that
			}
		}
		r.Ops = slices.DeleteFunc(r.Ops, isBare)
		if r.Status == Running {
			r.ElapsedMs = max(0, r.ElapsedMs-s.QuietMs) // the silence was not work
		}
		d.leave(r, Ended, &Why{Reason: ReasonQuiet, Message: "The program went quiet without reporting an outcome."})
	default:
		d.wake(s.QuietAt)
	}
	if d.Reply == nil && d.in.Traffic != nil {
		d.Reply = &Reply{Why: d.standing(r)}
	}
}

func awaitsOthers(op *Op) bool { return op.Phase == Held || op.Why != nil && op.Why.On == OnSwitch }

func (d *decider) tendGuarded(r *Run, op *Op) {
	if op.Phase == Open && op.Guest != nil && d.in.At >= op.Since+op.Guest.TimeoutMs {
		if d.abandon(r, op); !op.unknown() {
			return
		}
	}
	if op.Phase == Ready || op.Phase == Held {
		if block := d.blockOf(op); block.Stop && !r.Status.Over() {
			d.kill(block)
		} else if block.ID == "" && op.Why != nil && op.Why.On == OnSwitch {
			op.Why = nil
		}
	}
	switch {
	case isBare(op), isParked(op) && (r.halted() || op.Why.On == OnBudget && d.in.At >= op.Until):
		r.drop(op)
	case op.Phase == Ready && op.unknown() && (!op.Intent.Resend || r.halted()):
		d.askAboutEffect(r, op)
	case op.Phase == Done:
		d.retire(r, op)
	}
}

func (r *Run) drop(op *Op) {
	r.Ops = slices.DeleteFunc(r.Ops, func(other *Op) bool { return other == op })
}

// standing is why the program's next model call would be refused, as far as is known without seeing it.
func (d *decider) standing(r *Run) *Why {
	if why := r.refusal(); why != nil {
		return why
	}
	for _, op := range r.Ops {
		if isParked(op) && op.Why.On == OnSwitch {
			return op.Why
		}
	}
	return whyBlocked(d.block("", ""))
}
