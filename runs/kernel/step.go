package kernel

import (
	"encoding/json"
	"maps"

	"github.com/dizgin/dizgin/internal/format/stored"
	"github.com/dizgin/dizgin/runs/guard"
	"github.com/dizgin/dizgin/runs/workflow"
)

// beginStep sets up the work of the step that the run has reached. Until that succeeds nothing changes,
// so a step that could not begin is begun again on a resume.
func (d *decider) beginStep(r *Run) {
	step := d.workflow.Step(r.Step)
	if step == nil {
		d.finishRun(r)
		return
	}
	started := Event{Type: StepStarted, Step: step.ID}
	switch {
	case step.Agent != nil:
		if input, ok := d.stepInput(r, step); ok {
			d.emit(r, started)
			d.visit(r, step.ID+"/"+step.Agent.Name)
			r.AgentStep, r.TaskRecordBefore, r.StepWrites, r.KeptWrites = step.ID, maps.Clone(d.task.Record), "", nil
			d.startConversation(r, step.Agent, input)
		}
	case step.FanOut != nil:
		d.beginFanOut(r, step)
	case len(step.Parallel) > 0:
		d.emit(r, started)
		d.visit(r, step.ID)
		for _, branch := range step.Parallel {
			r.Ops = append(r.Ops, &Op{Kind: ChildOp, Phase: Ready, Name: branch.ID})
		}
	default:
		if op := d.stepOp(r, step); op != nil {
			d.emit(r, started)
			d.visit(r, step.ID)
			r.Ops = []*Op{op}
			if len(d.workflow.Agents) > 0 {
				d.emitArrival(r, step.ID, 0, op.Args)
			}
		}
	}
}

func (d *decider) stepInput(r *Run, step *workflow.Step) (Ref, bool) {
	input := d.payloads.Get(d.task.Root.Input)
	if step.Input != nil {
		var ok bool
		if input, ok = d.eval(r, "input", step.Input); !ok {
			return "", false
		}
	}
	if err := step.Agent.Input.Check(input); err != nil {
		d.fail(r, ReasonContract, err.Error(), "The input of step %s does not fit the input schema of %s.", step.ID, step.Agent.Name)
		return "", false
	}
	return d.payloads.Put(input), true
}

// stepOp makes the op of a tool or review step.
func (d *decider) stepOp(r *Run, step *workflow.Step) *Op {
	op, what, source := &Op{Kind: ToolOp, Phase: Ready, Name: step.Tool}, "args", step.Args
	if step.Review != nil {
		op.Kind, what, source = ReviewOp, "review", step.Review
	}
	args := []byte("{}")
	if source != nil {
		value, ok := d.eval(r, what, source)
		if !ok {
			return nil
		}
		var err error
		if args, err = guard.Canonical(value); err != nil {
			d.failExpression(r, what, err)
			return nil
		}
	}
	op.Args = d.payloads.Put(args)
	return op
}

// collectStep finishes a tool, review or parallel step whose ops are done.
func (d *decider) collectStep(r *Run) {
	ops := r.Ops
	r.Ops = nil
	output := ops[0].Result
	switch ops[0].Kind {
	case ChildOp:
		for _, op := range ops {
			d.joinFieldWrites(r, op)
			put(&d.task.Outputs, op.Name, op.Result)
		}
		d.emit(r, Event{Type: Joined, Step: r.Step, Count: len(ops), DurationMs: d.joinWait(ops)})
		output = d.branchOutputs(ops)
	case ToolOp:
		call := d.callForLoopRules(ops[0])
		d.trackProgress(r, r.Steps, r.Loop.Memory.Observe(guard.Step{Number: r.Steps, Calls: []guard.Call{call}}, d.task.Limits))
		if value := AsJSON(call.Result); len(value) != len(call.Result) {
			output = d.payloads.Put(value)
		}
	}
	d.finishStep(r, output, &Edge{Source: r.Step})
}

// branchOutputs is a parallel step's output, or what there is of it: a branch that ended early gives its partial output.
func (d *decider) branchOutputs(ops []*Op) Ref {
	outputs := map[string]json.RawMessage{}
	for _, op := range ops {
		output := op.Result
		if op.Child != nil {
			output = op.Child.Output
		}
		if output != "" {
			outputs[op.Name] = d.payloads.Get(output)
		}
	}
	if len(outputs) == 0 {
		return ""
	}
	return d.payloads.Put(stored.MustPayload(outputs))
}

// joinWait is how long the first child to finish has waited for the last.
func (d *decider) joinWait(ops []*Op) (ms int64) {
	for _, op := range ops {
		ms = max(ms, d.in.At-op.Since)
	}
	return ms
}

// finishStep records a step's output and moves to the step that follows.
func (d *decider) finishStep(r *Run, output Ref, edge *Edge) {
	r.Output = output
	d.emit(r, Event{Type: StepFinished, Step: r.Step, Output: output})
	if r.Kind == Branch {
		d.succeed(r, output)
		return
	}
	put(&d.task.Outputs, r.Step, output)
	next, when, err := d.workflow.After(d.workflow.Step(r.Step), d.vars(r))
	if err != nil {
		d.failExpression(r, "next", err)
		return
	}
	if len(d.workflow.Agents) > 0 {
		edge.Via, edge.Reason, r.CameBy = ViaNext, when, edge
	}
	r.goTo(next)
}

// goTo moves a run to a step, or with nil, to its end.
func (r *Run) goTo(step *workflow.Step) {
	r.Step, r.Ops = "", nil
	if step != nil {
		r.Step = step.ID
	}
}

func (d *decider) finishRun(r *Run) {
	output := r.Output
	if d.workflow.Output != nil {
		value, err := d.workflow.Output.Eval(d.vars(r))
		if err != nil {
			d.fail(r, ReasonExpression, err.Error(), "Every step is done, but the workflow's output expression could not be evaluated.")
			return
		}
		output = d.payloads.Put(value)
	}
	d.succeed(r, output)
}
