package kernel

import (
	"cmp"
	"fmt"
	"time"

	"github.com/dizgin/dizgin/internal/fault"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/runs/guard"
)

const (
	// DefaultMaxOutput caps an agent that sets no max_output_tokens. Reserving a model's
	// largest answer instead would leave room for one call at a time under the default budgets.
	DefaultMaxOutput = 16_384
	// With a fallback at hand, a model gets fewer attempts and less patience.
	attemptsBeforeFallback = 2
	waitBeforeFallback     = 10 * time.Second
)

func (d *decider) callModel(r *Run, op *Op) {
	talk, agent := r.Talk, d.agent(r)
	if talk.Outdated {
		d.showRecord(r)
	}
	op.Name = agent.Models[op.Fallback]
	model := d.model(op.Name)
	if !d.admit(r, op, true, model.UsualMs) {
		return
	}
	if refusal := model.Refusal; refusal != nil {
		d.fail(r, refusal.Code, "", "%s", refusal.Message)
		return
	}
	ask := guard.Ask{
		Rates: model.Rates, Input: d.contextTokens(r),
		Output: cmp.Or(agent.MaxOutputTokens, min(DefaultMaxOutput, model.MaxOutput)), MayShrink: agent.MaxOutputTokens == 0,
	}
	if !d.reserve(r, op, ask) {
		return
	}
	d.openModel(r, op, talk.History[talk.Reported:])
	talk.Reported = len(talk.History)
	request := d.request(r)
	request.MaxOutput = op.Reserve.Tokens.Output
	d.Calls = append(d.Calls, Call{
		Number: op.Call, Run: r.ID, Agent: op.Agent, Timeout: d.timeLeft(r), Model: op.Name, Request: request, Offer: agent.Tools,
	})
}

// openModel starts a model call that holds its reservation.
func (d *decider) openModel(r *Run, op *Op, news []Entry) {
	d.countStep(r, op)
	op.Counted = true
	d.open(op)
	d.emit(r, op.about(Event{
		Type: ModelCalled, Number: r.Steps, Step: r.Step, Agent: op.Agent, Attempt: op.Attempts,
		Reserved: op.Reserve.Cost, ContextTokens: op.Reserve.Tokens.Input, Messages: news,
	}))
}

// chargeModel books a model call and reports it. Without reported usage, a call that may
// have reached the provider costs its reservation; only one that was refused costs nothing.
func (d *decider) chargeModel(r *Run, op *Op, result *Result) {
	c := Charge{Model: op.Name, Failed: result.Fault != nil}
	switch {
	case result.Usage != nil:
		c.Tokens, c.Cost = *result.Usage, op.Reserve.Rates.Cost(*result.Usage)
	case result.Fault == nil || result.Fault.Uncertain:
		c.Tokens, c.Cost, c.Estimated = op.Reserve.Tokens, op.Reserve.Cost, true
	}
	if c = d.charge(r, op, c); c.Failed {
		d.emitFailure(r, op, result.Fault, c)
		return
	}
	r.Watch.suspect(c)
	d.emit(r, op.about(Event{
		Type: ModelAnswered, Tokens: &c.Tokens, Cost: c.Cost, Estimated: c.Estimated, DurationMs: c.DurationMs, Output: result.Output,
	}))
}

func (d *decider) settleModel(r *Run, op *Op, result *Result) {
	grant := op.Reserve.Grant
	d.chargeModel(r, op, result)
	switch {
	case result.Fault != nil:
		d.modelFailed(r, op, result.Fault)
	case result.Truncated && grant.ShrunkBy != "":
		d.tripShrunk(r, grant)
	default:
		op.finish(result.Output, false)
		op.Truncated = result.Truncated
	}
}

// tripShrunk treats an answer that ran into a budget's cap as that budget's trip.
func (d *decider) tripShrunk(r *Run, grant guard.Grant) {
	if r.halted() {
		return
	}
	d.tripBudget(r, &guard.Trip{Reason: grant.ShrunkBy, Message: fmt.Sprintf(
		"The %s left room for an answer of %d tokens, and the answer was longer; the task has spent %s and %d tokens.",
		grant.ShrunkBy, grant.Tokens.Output, d.task.Root.Usage.Cost, d.task.Root.Usage.Tokens())})
}

func (d *decider) modelFailed(r *Run, op *Op, f *fault.Fault) {
	models := d.agent(r).Models
	hasFallback := op.Fallback+1 < len(models)
	attempts := modelAttempts
	if hasFallback {
		attempts = attemptsBeforeFallback
	}
	switch {
	case r.Status.Over(), d.cutByDeadline(r, f):
	case hasFallback && !interrupted(f) && (f.Code == fault.PoolFull || f.RetryAfter > waitBeforeFallback || op.Attempts+1 >= attempts):
		d.fallBack(r, op, f, models)
	case d.planRetry(r, op, f, attempts, d.model(op.Name).UsualMs):
	case hasFallback:
		d.fallBack(r, op, f, models)
	default:
		d.fail(r, ReasonModelFailed, f.Message, "%s", gaveUp(op, f))
	}
}

func (d *decider) fallBack(r *Run, op *Op, f *fault.Fault, models []string) {
	op.Fallback++
	op.Attempts = 0
	d.waitToRetry(r, op, 0, fmt.Sprintf("%s failed (%s); falling back to %s.", op.Name, f.Code, models[op.Fallback]))
	op.Name = models[op.Fallback]
}

// messageOverhead is what the wrapping of one message adds to a prompt, in bytes.
const messageOverhead = 24

func (d *decider) contextTokens(r *Run) int64 {
	size := r.Talk.Bytes + messageOverhead*len(r.Talk.History) + len(d.answerSchema(r))
	for _, name := range d.agent(r).Tools {
		size += d.tool(name).SpecBytes
	}
	for _, spec := range d.builtInTools(r) {
		size += len(spec.Name) + len(spec.Description) + len(spec.Input)
	}
	return money.EstimateTokens(size)
}
