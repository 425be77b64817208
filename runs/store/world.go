package store

import (
	"context"
	"errors"
	"time"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/expr"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/tools"
	"github.com/dizgin/dizgin/killswitch"
	"github.com/dizgin/dizgin/runs/kernel"
)

// world answers the kernel's questions for one decision. If a read fails, err is set and the decision is thrown away.
type world struct {
	store    *Store
	ctx      context.Context
	task     kernel.Header
	at       int64
	switches *killswitch.View
	payloads kernel.Payloads
	digests  bool
	restored int64
	tier     string
	err      error
}

func refusalOf(err error) *kernel.Refusal {
	refusal := &kernel.Refusal{Code: "not_configured", Message: err.Error()}
	if p, ok := errors.AsType[*problem.Problem](err); ok {
		refusal.Code = p.Code
	}
	return refusal
}

func (w *world) Model(name string) kernel.ModelFacts {
	model, err := w.store.providers.ModelInService(name, w.tier, time.UnixMilli(w.at))
	if err != nil {
		return kernel.ModelFacts{Refusal: refusalOf(err)}
	}
	usual, usualMs := w.store.usual.model(w.task, name, w.at)
	return kernel.ModelFacts{
		Rates: model.Rates, Markup: model.Markup, MaxOutput: model.MaxOutput, Context: model.Context, MayIgnoreCap: model.MayIgnoreCap,
		Usual: usual, UsualMs: usualMs,
	}
}

func (w *world) Tool(name string) kernel.ToolFacts {
	tool, err := w.store.tools.Tool(name)
	if err != nil {
		return kernel.ToolFacts{Refusal: refusalOf(err)}
	}
	facts := kernel.ToolFacts{
		Contract: tool.Contract, Writes: tool.Effect != tools.Read, Irreversible: tool.Effect == tools.Irreversible,
		Cache: tool.Cache, Poll: tool.Poll, Idempotent: tool.Idempotent, Repeatable: tool.Repeatable, Reconciles: tool.Reconciles,
		Fee: tool.Cost, SpecBytes: len(name) + len(tool.Description) + len(tool.Input.JSON()),
		UsualMs: w.store.usual.toolMs(w.task, name, w.at),
	}
	if facts.Writes {
		facts.SettlesMs = tool.SettlesWithin.Milliseconds()
	}
	return facts
}

func (w *world) Vet(name, agent string, args []byte) kernel.Vetting {
	tool, err := w.store.tools.Tool(name)
	if err != nil {
		return kernel.Vetting{} // Its ToolFacts say so.
	}
	if err := tool.Allows(w.task.Tenant, agent); err != nil {
		return kernel.Vetting{Code: "tool_not_allowed", Message: err.Error()}
	}
	if err := tool.Input.Check(args); err != nil {
		return kernel.Vetting{Code: "invalid_arguments", Message: err.Error()}
	}
	if tool.Key == nil {
		return kernel.Vetting{}
	}
	value, err := tool.Key.Eval(expr.Vars{Args: func() []byte { return args }})
	// The key 7 and the key "7" name the same order.
	key := gjson.ParseBytes(value).String()
	if err != nil || key == "" {
		return kernel.Vetting{Code: "invalid_arguments", Message: "The arguments give no value for the business key " + tool.Key.String() + "."}
	}
	if w.digests {
		key = kernel.HiddenKey(key)
	}
	return kernel.Vetting{Key: key}
}

func (w *world) Switch(model, tool string) kernel.Block {
	sw := w.switches.Match(TargetOf(w.task, model, tool))
	if sw == nil {
		return kernel.Block{}
	}
	return kernel.Block{ID: sw.ID, Stop: sw.Stops(), Reason: sw.Reason}
}

// TargetOf is what a kill switch is matched against for one call of a task.
func TargetOf(task kernel.Header, model, tool string) killswitch.Target {
	return killswitch.Target{Tenant: task.Tenant, Workflow: task.Workflow, Version: task.Version, Model: model, Tool: tool}
}

func (w *world) Balances() []kernel.Balance {
	balances, err := w.store.ledger.Balances(w.ctx, w.task.Tenant, kernel.Day(w.at))
	w.err = errors.Join(w.err, err)
	return balances
}

func (w *world) Room(risk kernel.Risk) int {
	room, err := w.store.queue.Room(w.ctx, w.task.Tenant, risk)
	w.err = errors.Join(w.err, err)
	return room
}

func (w *world) Prior(tool, key string) kernel.Prior {
	prior, result, err := readPrior(w.ctx, w.store.db, w.task.Tenant, tool, key)
	if w.err = errors.Join(w.err, err); prior.Status == kernel.EffectSucceeded {
		prior.Result = w.payloads.Put(result)
	}
	return prior
}

func (w *world) Occurred(tool string, args kernel.Ref) int {
	last, err := readOccurred(w.ctx, w.store.db, w.task.ID, tool, args)
	w.err = errors.Join(w.err, err)
	return last
}

func (w *world) Restored() int64 { return w.restored }

func (w *world) Jitter() float64 { return w.store.jitter() }
