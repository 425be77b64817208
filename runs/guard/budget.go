package guard

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/dizgin/dizgin/internal/money"
)

// Ceiling trips when one more of something would pass its limit. A limit of zero is none.
func Ceiling(reason Reason, used, limit int) *Trip {
	if limit == 0 || used < limit {
		return nil
	}
	var sentence string
	switch reason {
	case StepLimit:
		sentence = "The run has taken %d steps and is not finished; limits.steps is %d."
	case ToolCallLimit:
		sentence = "%d tool calls were made and another was asked for; limits.tool_calls is %d."
	case EffectLimit:
		sentence = "%d calls that write were made and another was asked for; limits.effects is %d."
	case HandoffLimit:
		sentence = "%d handoffs were made and another was asked for; limits.handoffs is %d."
	default:
		sentence = "An agent %d levels deep asked to delegate again; limits.depth is %d."
	}
	return &Trip{Reason: reason, Message: fmt.Sprintf(sentence, used, limit)}
}

// OutOfTime trips when the deadline has passed, or a call that usually takes that long would end after it.
func OutOfTime(elapsed, usual, deadline time.Duration) *Trip {
	shown := elapsed.Round(10 * time.Millisecond)
	switch {
	case deadline == 0 || elapsed+usual < deadline:
		return nil
	case elapsed >= deadline:
		return &Trip{Reason: Deadline, Message: fmt.Sprintf("The run has worked for %s; limits.deadline is %s.", shown, deadline)}
	}
	return &Trip{Reason: Deadline, Message: fmt.Sprintf(
		"The run has worked for %s and its next call needs about %s; limits.deadline is %s.",
		shown, usual.Round(time.Millisecond), deadline)}
}

// Budget is one balance that a call must fit: tokens for TokenBudget, else micro-dollars.
type Budget struct {
	Reason                 Reason
	Period                 string // of a tenant's budget: a UTC day or month
	Limit, Spent, Reserved int64
}

// Ask describes a call before it is made. A tool call has only a Fee.
type Ask struct {
	Rates  money.Rates
	Input  int64
	Output int64 // the longest answer that the call allows
	// MayShrink is set when the caller chose no cap, so Output may be lowered to fit a budget.
	MayShrink bool
	// AtWorst is set where Output is only a guess. A budget that could not pay for it caps the answer.
	AtWorst int64
	Fee     money.Micros
}

// Grant is the reservation for an admitted call.
type Grant struct {
	Tokens money.Tokens `json:"tokens"`
	Cost   money.Micros `json:"cost"`
	// ShrunkBy names the budget that lowered the output cap; an answer cut by that cap is its trip.
	ShrunkBy Reason `json:"shrunk_by,omitempty"`
}

// shortestAnswer is the least room worth making a call for. The Responses API refuses a lower cap too.
const shortestAnswer = 16

// Reserve admits a call against every budget. Only settled spend can trip it:
// a call that is kept out by open reservations alone gets wait, since they may settle for less.
func Reserve(ask Ask, budgets []Budget) (grant Grant, wait bool, trip *Trip) {
	grant.Tokens = money.Tokens{Input: ask.Input, Output: ask.Output}
	longest := max(ask.Output, ask.AtWorst)
	for _, b := range budgets {
		if room := b.answerRoom(ask); ask.MayShrink && room < longest {
			longest = max(room, min(shortestAnswer, ask.Output))
			grant.Tokens.Output, grant.ShrunkBy = longest, b.Reason
		}
	}
	grant.Cost = ask.Rates.Cost(grant.Tokens) + ask.Fee
	for _, b := range budgets {
		need := int64(grant.Cost)
		if b.Reason == TokenBudget {
			need = grant.Tokens.Total()
		}
		if need > 0 && b.Spent+need > b.Limit {
			return grant, false, b.Trip("the next call may take", need)
		}
		wait = wait || need > 0 && b.Spent+b.Reserved+need > b.Limit
	}
	return grant, wait, nil
}

func (b Budget) answerRoom(ask Ask) int64 {
	if b.Reason == TokenBudget {
		return b.Limit - b.Spent - ask.Input
	}
	return ask.Rates.OutputWithin(money.Micros(b.Limit-b.Spent), ask.Input)
}

// Trip says that the budget cannot cover what is needed.
func (b Budget) Trip(what string, need int64) *Trip {
	var sentence string
	switch b.Reason {
	case TokenBudget:
		sentence = fmt.Sprintf("%s tokens are spent and %s %s; limits.tokens is %s.",
			humanize.Comma(b.Spent), what, humanize.Comma(need), humanize.Comma(b.Limit))
	case CostBudget:
		sentence = fmt.Sprintf("%s is spent and %s %s; limits.cost_usd is %s.",
			money.Micros(b.Spent), what, money.Micros(need), money.Micros(b.Limit))
	default:
		sentence = fmt.Sprintf("The tenant has spent %s in %s (UTC) and %s %s; its budget is %s.",
			money.Micros(b.Spent), b.Period, what, money.Micros(need), money.Micros(b.Limit))
	}
	return &Trip{Reason: b.Reason, Message: sentence}
}
