package guarded

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/tools"
	"github.com/dizgin/dizgin/runs/guard"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/query"
	"github.com/dizgin/dizgin/runs/store"
	"github.com/dizgin/dizgin/runs/view"
)

// The decisions of an Admission.
const (
	AdmissionGo      = "go"
	AdmissionWait    = "wait"
	AdmissionStopped = "stopped"
	AdmissionResult  = "result"
	AdmissionRefused = "refused"
)

// Admission tells an adapter what to do next.
type Admission struct {
	ID       string        `json:"id" doc:"The run's."`
	Status   kernel.Status `json:"status" doc:"The run's."`
	Decision string        `json:"decision" enum:"go,wait,stopped,result,refused" doc:"With result or refused, do not run the tool: hand the agent result instead."`
	Reason   string        `json:"reason,omitempty"`
	Message  string        `json:"message,omitempty"`
	On       kernel.Wait   `json:"on,omitempty" enum:"person,switch,effect,budget"`

	Args           json.RawMessage `json:"args,omitempty" doc:"What to run the tool with."`
	Edited         bool            `json:"edited,omitempty" doc:"Set when a person changed the arguments."`
	IdempotencyKey string          `json:"idempotency_key,omitempty" doc:"The same for every attempt at one write."`
	Result         json.RawMessage `json:"result,omitempty"`
	AlreadyMade    bool            `json:"already_made,omitempty" doc:"Set when another call made this write. The result is then {note, result}."`
}

// ToolCall is a call that a program is about to make.
type ToolCall struct {
	ID             string          `json:"id" minLength:"1" doc:"The same whenever this call is asked about, such as the model's id for it."`
	Claim          string          `json:"claim" minLength:"1" doc:"Random, and new for each attempt at running it. A write is handed to one claim."`
	Tool           string          `json:"tool" minLength:"1"`
	Args           json.RawMessage `json:"args,omitempty" doc:"As the model gave them, also after an edit."`
	Agent          string          `json:"agent,omitempty"`
	Effect         tools.Effect    `json:"effect,omitempty" enum:"read,write,irreversible" doc:"Default: write. A stricter one in the config wins."`
	Key            string          `json:"key,omitempty" doc:"A business key, unique for the tenant and tool across runs."`
	Poll           bool            `json:"poll,omitempty" doc:"The tool is meant to be asked again and again."`
	Repeatable     bool            `json:"repeatable,omitempty" doc:"The same write may be made twice in a row."`
	TimeoutSeconds float64         `json:"timeout_seconds,omitempty" minimum:"0" maximum:"86400" doc:"A write that is not settled by then goes to a person. Default: 600."`
}

// ToolOutcome reports on a call that was admitted.
type ToolOutcome struct {
	ID     string              `json:"id" minLength:"1"`
	Claim  string              `json:"claim" minLength:"1"`
	Status kernel.EffectStatus `json:"status" enum:"succeeded,failed,unknown" doc:"failed means that it certainly changed nothing."`
	Result json.RawMessage     `json:"result,omitempty"`
	Error  string              `json:"error,omitempty"`
}

// RunOutcome is how a program's invocation ended.
type RunOutcome struct {
	Status kernel.Status   `json:"status" enum:"succeeded,failed,cancelled"`
	Output json.RawMessage `json:"output,omitempty"`
	Error  string          `json:"error,omitempty"`
}

const (
	defaultToolTimeout = 10 * time.Minute
	maxKeyBytes        = 1024
	maxErrorBytes      = 2048
)

// Adapters hears what a program's model traffic cannot show: its tool calls, its progress and its outcome.
type Adapters struct {
	*Runs
	reader *query.Reader
	tools  *tools.Set
}

// NewAdapters holds tool calls to what the config says of those tools.
func NewAdapters(runs *Runs, reader *query.Reader, toolset *tools.Set) *Adapters {
	return &Adapters{runs, reader, toolset}
}

// Open gives the caller's named run, starting it if it is new.
func (a *Adapters) Open(ctx context.Context, c Caller) (Admission, error) {
	if err := a.checkCaller(&c); err != nil {
		return Admission{}, err
	}
	id, _, err := a.store.Named(ctx, c.Tenant, kernel.Guarded, c.Name)
	if err != nil {
		return Admission{}, err
	}
	return a.send(ctx, c, id, 0, noTraffic, func(*kernel.Task, *kernel.Decision, *Admission) error { return nil })
}

// Standing says whether a guarded run may go on, once it may or after that long.
func (a *Adapters) Standing(ctx context.Context, who auth.Principal, id string, patience time.Duration) (Admission, error) {
	return a.sendAs(ctx, who, id, patience, noTraffic)
}

// AdmitTool decides on a tool call, waiting that long for a person, a switch or another attempt.
func (a *Adapters) AdmitTool(ctx context.Context, who auth.Principal, id string, call ToolCall, patience time.Duration) (Admission, error) {
	args, err := view.OptionalJSON("args", call.Args, "{}")
	if err := cmp.Or(err, checkName("tool", call.Tool), checkName("agent", call.Agent), a.tools.CheckKnown(call.Tool)); err != nil {
		return Admission{}, err
	}
	if args, err = guard.Canonical(args); err != nil {
		return Admission{}, problem.New(problem.Invalid, kernel.ReasonInvalidInput, "The args are not accepted: %v.", err)
	}
	if len(call.Key) > maxKeyBytes {
		return Admission{}, problem.New(problem.Invalid, "invalid_key", "The business key has %d bytes; the most is %d.", len(call.Key), maxKeyBytes)
	}
	programCall := kernel.ProgramCall{
		ID: kernel.Digest([]byte(call.ID)), Claim: claimOf(call.ID, call.Claim), Key: call.Key, Poll: call.Poll, Repeatable: call.Repeatable,
		Writes: call.Effect != tools.Read, Irreversible: call.Effect == tools.Irreversible, Assumed: call.Effect == "",
		TimeoutMs: cmp.Or(int64(call.TimeoutSeconds*1000), defaultToolTimeout.Milliseconds()),
	}
	return a.sendAs(ctx, who, id, patience, func(task *kernel.Task, p kernel.Payloads) kernel.Traffic {
		if task.KeepsDigests() {
			programCall.Key = kernel.HiddenKey(call.Key)
		}
		return kernel.Traffic{Tool: &kernel.ToolRequest{ProgramCall: programCall, Tool: call.Tool, Agent: call.Agent, Args: p.Put(args)}}
	})
}

func claimOf(id, claim string) kernel.Ref { return kernel.Digest([]byte(id + "\x00" + claim)) }

// SettleTool records what came of an admitted tool call.
func (a *Adapters) SettleTool(ctx context.Context, who auth.Principal, id string, outcome ToolOutcome) (Admission, error) {
	result, err := view.OptionalJSON("result", outcome.Result, "null")
	if err != nil {
		return Admission{}, err
	}
	return a.sendAs(ctx, who, id, 0, func(task *kernel.Task, p kernel.Payloads) kernel.Traffic {
		if task.KeepsDigests() {
			result = []byte(kernel.UnstoredResult)
		}
		report := &kernel.ToolResult{Claim: claimOf(outcome.ID, outcome.Claim), Status: outcome.Status, Error: truncated(outcome.Error, maxErrorBytes)}
		if outcome.Status == kernel.EffectSucceeded {
			report.Output = p.Put(result)
		}
		return kernel.Traffic{ToolResult: report}
	})
}

// Project ends a lap of a guarded run with its progress projection.
func (a *Adapters) Project(ctx context.Context, who auth.Principal, id string, value json.RawMessage) (Admission, error) {
	projection, err := view.OptionalJSON("value", value, "null")
	if err != nil {
		return Admission{}, err
	}
	return a.sendAs(ctx, who, id, 0, func(_ *kernel.Task, p kernel.Payloads) kernel.Traffic {
		return kernel.Traffic{Projection: p.Put(projection)}
	})
}

// Finish records a guarded run's outcome. One that was stopped stays so.
func (a *Adapters) Finish(ctx context.Context, who auth.Principal, id string, outcome RunOutcome) (Admission, error) {
	output, err := view.OptionalJSON("output", outcome.Output, "")
	if err != nil {
		return Admission{}, err
	}
	return a.sendAs(ctx, who, id, 0, func(_ *kernel.Task, p kernel.Payloads) kernel.Traffic {
		finish := &kernel.Finish{Status: outcome.Status, Error: truncated(outcome.Error, maxErrorBytes)}
		if len(output) > 0 {
			finish.Output = p.Put(output)
		}
		return kernel.Traffic{Finish: finish}
	})
}

// makeTraffic makes what a program sends to its run, and stores the payloads of that.
type makeTraffic func(*kernel.Task, kernel.Payloads) kernel.Traffic

func noTraffic(*kernel.Task, kernel.Payloads) kernel.Traffic { return kernel.Traffic{} }

// sendAs is send for a key that names a run by its id. It checks the key's rights, and hides what is not the key's to read.
func (a *Adapters) sendAs(ctx context.Context, who auth.Principal, id string, patience time.Duration, build makeTraffic) (Admission, error) {
	if err := who.Require(auth.StartRuns); err != nil {
		return Admission{}, err
	}
	run, err := a.reader.Summary(ctx, who, id)
	if err != nil {
		return Admission{}, err
	}
	if run.Kind != kernel.Guarded {
		return Admission{}, problem.New(problem.Invalid, "not_guarded", "Run %s is hosted, so Dizgin makes its calls itself. Open a guarded run first.", id)
	}
	k := &adapterKey{who: who, run: run}
	signed := func(task *kernel.Task, p kernel.Payloads) kernel.Traffic { return k.sign(task, build(task, p)) }
	admission, err := a.send(ctx, Caller{}, id, patience, signed, func(task *kernel.Task, decision *kernel.Decision, admission *Admission) error {
		// Only what adds to the run makes it a shared one.
		if err := k.screen(decision, admission); err != nil || k.sent == (kernel.Traffic{}) || len(decision.Events) == 0 {
			return err
		}
		return a.share(ctx, who, id, run.Owner, task.At)
	})
	if errors.Is(err, errForeignCall) {
		err = nil
	}
	return admission, err
}

// send gives traffic to a run, or with no id to a new one of the caller's, and words the reply.
// check sees the decision before it is stored, and may change the words.
func (a *Adapters) send(ctx context.Context, c Caller, id string, patience time.Duration, build makeTraffic,
	check func(*kernel.Task, *kernel.Decision, *Admission) error,
) (Admission, error) {
	var admission Admission
	var held *store.Payloads
	change := store.Change{
		Task: id,
		Input: func(task *kernel.Task, p kernel.Payloads) kernel.Input {
			sent := build(task, p)
			held = p.(*store.Payloads)
			return kernel.Input{Traffic: &sent}
		},
		Check: func(task *kernel.Task, decision *kernel.Decision) error {
			if admission = admissionOf(task, decision.Reply, held); held.Err != nil {
				return held.Err
			}
			return check(task, decision, &admission)
		},
	}
	_, err := a.applyAndWait(ctx, c, &change, patience, patience)
	return admission, err
}

func truncated(text string, most int) string {
	return strings.ToValidUTF8(text[:min(len(text), most)], "")
}

func admissionOf(task *kernel.Task, reply *kernel.Reply, p kernel.Payloads) Admission {
	a := Admission{ID: task.ID, Status: task.Root.Status, Decision: AdmissionGo}
	switch why, op := reply.Why, reply.Tool; {
	case why != nil:
		if a.Decision, a.Reason, a.Message, a.On = AdmissionWait, why.Reason, why.Message, why.On; why.On == "" {
			a.Decision = AdmissionStopped
		}
	case op == nil:
	case op.Phase == kernel.Open:
		if a.Args, a.Edited = p.Get(op.Args), op.Edited; op.Intent != nil {
			a.IdempotencyKey = op.Intent.Key
		}
	case op.IsError:
		a.Decision, a.Result = AdmissionRefused, p.Get(op.Result)
		a.Reason, a.Message = gjson.GetBytes(a.Result, "code").Str, gjson.GetBytes(a.Result, "message").Str
	default:
		a.Decision, a.Result, a.AlreadyMade = AdmissionResult, kernel.AsJSON(p.Get(op.Result)), op.AlreadyMade
	}
	return a
}
