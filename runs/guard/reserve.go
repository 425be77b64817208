package guard

import (
	"math"
	"slices"

	"github.com/dizgin/dizgin/internal/money"
)

// A call has two sizes. What it needs must fit every budget, or it is refused. What it could take at the very
// worst is held too, as far as the budgets go, so that calls side by side cannot pass one together.

// Ask describes a call before it is made. A tool call has only a Fee.
type Ask struct {
	// Rates are the dearest that its tokens can have. Markup is the percentage that another service tier could add.
	Rates  money.Rates
	Markup int64
	// Input and Fee are needed. MoreInput and MoreFee could come on top.
	Input, MoreInput int64
	Fee, MoreFee     money.Micros
	// Output is the longest answer that the call allows. A budget may lower it as far as Least, unless that is zero.
	Output, Least int64
	// Unbounded is set when neither a cap nor the model's size is known. Output is then the cap that it gets if it needs one.
	Unbounded bool
	// DefaultCap is set when Output is Dizgin's own choice, which nobody counts on reaching.
	DefaultCap bool
	// Streams is set when the answer can be cut as it comes, and MayIgnoreCap when its server is not known to obey a cap.
	Streams, MayIgnoreCap bool
	// Beyond is the longest answer that the server has lately billed in spite of a lower cap.
	Beyond int64
}

// Grant is the reservation for an admitted call.
type Grant struct {
	// Tokens.Output is the longest answer that is allowed. With Capped, that is not the call's own, and must be put in its request.
	Tokens money.Tokens `json:"tokens"`
	Capped bool         `json:"capped,omitempty"`
	Cost   money.Micros `json:"cost"`
	// ShrunkBy names the budget that lowered the output cap; an answer cut by that cap is its trip.
	ShrunkBy Reason `json:"shrunk_by,omitempty"`
	// MaxLetters is where a stream has passed its reservation and is cut, or zero.
	MaxLetters int64 `json:"max_letters,omitempty"`
	// MayRepeat is set if a stream that repeats itself is not to be cut.
	MayRepeat bool `json:"may_repeat,omitempty"`
}

const (
	// ShortestAnswer is the least room worth making a call for. The Responses API refuses a lower cap too.
	ShortestAnswer = 16
	// LongAnswer is the cap for a model of unknown size. Many servers refuse one above their own, so where
	// the budgets are roomy a call goes without, and holds three times as much.
	LongAnswer = 128 << 10
)

// Reserve admits a call against every budget. Only settled spend can trip it:
// a call that is kept out by open reservations alone gets wait, since they may settle for less.
func Reserve(ask Ask, budgets []Budget) (grant Grant, wait bool, trip *Trip) {
	grant = ask.cap(budgets)
	output := max(grant.Tokens.Output, ask.Beyond)
	need, room := ask.Rates.Cost(money.Tokens{Input: ask.Input, Output: output})+ask.Fee, money.Micros(math.MaxInt64)
	for _, b := range budgets {
		needed := b.measure(need, grant.Tokens)
		if needed > 0 && b.Spent+needed > b.Limit {
			return grant, false, b.Trip("the next call may take", needed)
		}
		if b.Reason != TokenBudget {
			room = min(room, money.Micros(b.Limit-b.Spent))
		}
	}
	if ask.Streams && (ask.MayIgnoreCap || ask.Unbounded && !grant.Capped) {
		var slack int64
		slack, grant.MaxLetters = ask.cutOff(grant, room, budgets)
		output = max(output, slack)
	}
	grant.Cost = max(need, min(ask.atWorst(output), room))
	for _, b := range budgets {
		held := b.measure(grant.Cost, grant.Tokens)
		wait = wait || held > 0 && b.Spent+b.Reserved+held > b.Limit
	}
	return grant, wait, nil
}

func (b Budget) measure(cost money.Micros, tokens money.Tokens) int64 {
	if b.Reason == TokenBudget {
		return tokens.Total()
	}
	return int64(cost)
}

func (ask Ask) atWorst(output int64) money.Micros {
	cost := ask.Rates.Cost(money.Tokens{Input: ask.Input + ask.MoreInput, Output: output})
	return cost + cost/100*money.Micros(ask.Markup) + ask.Fee + ask.MoreFee
}

// roomFor reports whether all reservations stay within half of what each budget has left, with this call's at that output.
func (ask Ask) roomFor(output int64, budgets []Budget) bool {
	return !slices.ContainsFunc(budgets, func(b Budget) bool {
		return b.Reserved+b.measure(ask.atWorst(output), money.Tokens{Input: ask.Input, Output: output}) > (b.Limit-b.Spent)/2
	})
}

// cap chooses the longest answer to allow.
func (ask Ask) cap(budgets []Budget) Grant {
	grant := Grant{Tokens: money.Tokens{Input: ask.Input, Output: ask.Output}}
	grant.Capped = ask.Unbounded && !ask.roomFor(3*ask.Output, budgets)
	for _, b := range budgets {
		if room := b.answerRoom(ask); ask.Least > 0 && room < grant.Tokens.Output {
			if ask.Streams && ask.MayIgnoreCap && b.Reason != TokenBudget {
				room -= room / 8 // for what is written before a cut takes effect
			}
			if room = max(room, ask.Least); room < grant.Tokens.Output {
				grant.Tokens.Output, grant.ShrunkBy, grant.Capped = room, b.Reason, true
			}
		}
	}
	if ask.Unbounded && !grant.Capped {
		grant.Tokens.Output = 3 * ask.Output
	}
	return grant
}

// answerRoom is the longest answer that a budget can pay for. Up to half of it is given up to cover the call at its worst.
func (b Budget) answerRoom(ask Ask) int64 {
	if b.Reason == TokenBudget {
		return b.Limit - b.Spent - ask.Input
	}
	left := money.Micros(b.Limit-b.Spent) - ask.Fee
	safe := left - ask.MoreFee
	safe -= safe / money.Micros(100+ask.Markup) * money.Micros(ask.Markup)
	return max(ask.Rates.OutputWithin(safe, ask.Input+ask.MoreInput), ask.Rates.OutputWithin(left, ask.Input)/2)
}

// cutOff gives the output to hold for a stream, and the letters at which to cut it. Its tokens can only be guessed
// from those, so more than the cap is held: an answer within its cap must not be cut, and one that is cut must be paid for.
func (ask Ask) cutOff(grant Grant, room money.Micros, budgets []Budget) (tokens, letters int64) {
	allowed := grant.Tokens.Output
	switch {
	case ask.Unbounded && !grant.Capped:
		tokens = allowed
	case !ask.DefaultCap && ask.roomFor(2*allowed, budgets):
		tokens = 2 * allowed
	default:
		tokens = allowed + max(min(allowed, 2048), allowed/8)
	}
	tokens = min(tokens, ask.Rates.OutputWithin(room-ask.Fee, ask.Input))
	return tokens, max(tokens*7/2, min(allowed*4, tokens*4))
}
