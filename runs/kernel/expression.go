package kernel

import (
	"maps"
	"slices"

	"github.com/dizgin/dizgin/internal/expr"
)

type taskRecordView struct {
	d *decider
	r *Run
}

func (v taskRecordView) Keys() []string         { return slices.Sorted(maps.Keys(v.d.workflow.Record)) }
func (v taskRecordView) Get(name string) []byte { return v.d.field(v.r, name) }

type outputsView struct{ d *decider }

func (v outputsView) Keys() []string { return slices.Sorted(maps.Keys(v.d.task.Outputs)) }

func (v outputsView) Get(step string) []byte {
	if ref, ok := v.d.task.Outputs[step]; ok {
		return v.d.payloads.Get(ref)
	}
	return nil
}

func (d *decider) vars(r *Run) expr.Vars {
	return expr.Vars{
		Input:  func() []byte { return d.payloads.Get(d.task.Root.Input) },
		Record: taskRecordView{d, r},
		Steps:  outputsView{d},
	}
}

// eval fails the run if the expression does.
func (d *decider) eval(r *Run, what string, e *expr.Expr) ([]byte, bool) {
	value, err := e.Eval(d.vars(r))
	if err != nil {
		d.failExpression(r, what, err)
	}
	return value, err == nil
}

func (d *decider) failExpression(r *Run, what string, err error) {
	d.fail(r, ReasonExpression, err.Error(), "At step %s, the expression in %s could not be evaluated.", r.Step, what)
}
