// Package backtest tries limits on runs that have already happened. It drives runs/guard as live
// traffic does, and reports where each run would have stopped and what that would have saved.
package backtest

import (
	"cmp"
	"unicode/utf8"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/runs/guard"
)

// charsPerToken sizes a transcript, which carries no usage.
const charsPerToken = 4

// DefaultRates is the price at which transcripts are costed unless another is given.
func DefaultRates() money.Rates {
	return money.Rates{Input: 3 * money.Dollar, Output: 15 * money.Dollar}
}

// Spend is tokens and their price.
type Spend struct {
	Tokens int64
	Cost   money.Micros
}

func (s *Spend) add(more Spend) {
	s.Tokens += more.Tokens
	s.Cost += more.Cost
}

// Result is what the limits would have done to one run. Its JSON is a line of `dizgin backtest --json`.
type Result struct {
	Labels
	// StoppedAt is the index of the first message that would not have happened, or nil.
	StoppedAt *int
	Trip      *guard.Trip
	// Steps and Spent cover the whole run as recorded; Saved is the part after the stop.
	Steps        int
	Spent, Saved Spend
}

// Try runs a transcript past the guard, with the defaults of guarded runs wherever l sets nothing.
// A transcript has no times, effects or children, so the limits on those do not apply.
func Try(t Transcript, l limits.Limits, rates money.Rates) Result {
	run := trial{Result: Result{Labels: t.Labels}, limits: l.Or(limits.Guarded()), rates: rates}
	start, chars := 0, 0
	for i, message := range t.Messages {
		own := size(message)
		if message.Role == chat.Assistant {
			usage := money.Tokens{Input: int64(chars / charsPerToken), Output: int64(own / charsPerToken)}
			if run.Trip == nil {
				run.stop(i, run.admitStep(t.Messages[start:i], usage))
			}
			run.count(usage)
			if run.Trip == nil && i+1 < len(t.Messages) {
				run.stop(i+1, run.admitCalls(message.Calls))
			}
			start = i
		}
		chars += own
	}
	return run.Result
}

// trial is a run on its way past the guard.
type trial struct {
	Result
	limits              limits.Limits
	rates               money.Rates
	memory              guard.Memory
	toolCalls, handoffs int
}

// admitStep decides on the next model call, given the step before it.
func (t *trial) admitStep(before []chat.Message, usage money.Tokens) *guard.Trip {
	budgets := []guard.Budget{{Reason: guard.CostBudget, Limit: int64(money.FromUSD(t.limits.CostUSD)), Spent: int64(t.Spent.Cost)}}
	if t.limits.Tokens > 0 {
		budgets = append(budgets, guard.Budget{Reason: guard.TokenBudget, Limit: t.limits.Tokens, Spent: t.Spent.Tokens})
	}
	_, _, overBudget := guard.Reserve(guard.Ask{Rates: t.rates, Input: usage.Input, Output: usage.Output}, budgets)
	return cmp.Or(t.memory.Judge(guard.Turn{Number: t.Steps, Messages: before}, t.limits).Trip, guard.Ceiling(guard.StepLimit, t.Steps, t.limits.Steps), overBudget)
}

func (t *trial) admitCalls(calls []chat.ToolCall) *guard.Trip {
	for _, call := range calls {
		reason, used, limit := guard.ToolCallLimit, &t.toolCalls, t.limits.ToolCalls
		if _, ok := guard.TransferOf(call); ok {
			reason, used, limit = guard.HandoffLimit, &t.handoffs, t.limits.Handoffs
		}
		if trip := guard.Ceiling(reason, *used, limit); trip != nil {
			return trip
		}
		*used++
	}
	return nil
}

func (t *trial) stop(at int, trip *guard.Trip) {
	if trip != nil {
		t.StoppedAt, t.Trip = &at, trip
	}
}

func (t *trial) count(usage money.Tokens) {
	step := Spend{Tokens: usage.Total(), Cost: t.rates.Cost(usage)}
	t.Steps++
	t.Spent.add(step)
	if t.Trip != nil {
		t.Saved.add(step)
	}
}

func size(m chat.Message) int {
	chars := utf8.RuneCountInString(m.Text)
	for _, call := range m.Calls {
		chars += utf8.RuneCountInString(call.Name) + utf8.RuneCountInString(call.Args)
	}
	return chars
}
