// Package money holds amounts, token counts and the rates that turn one into the other.
// Amounts are integers and every charge rounds up, so a call is never free by rounding.
package money

import (
	"fmt"
	"math"
	"math/bits"
	"strings"

	"github.com/dustin/go-humanize"
)

// Micros is an amount in millionths of a US dollar.
type Micros int64

// Dollar is one US dollar.
const Dollar Micros = 1_000_000

// FromUSD converts an amount as people write it.
func FromUSD(usd float64) Micros { return Micros(math.Round(usd * float64(Dollar))) }

// USD is for charts and exports; sums are always taken in Micros.
func (m Micros) USD() float64 { return float64(m) / float64(Dollar) }

// String shows cents from a dollar up and four places below it, or six where four would show nothing.
func (m Micros) String() string {
	switch {
	case m < 0:
		return "-" + (-m).String()
	case m >= Dollar:
		return "$" + humanize.FormatFloat("#,###.##", m.USD())
	case m > 0 && m < 100:
		return fmt.Sprintf("$%.6f", m.USD())
	}
	return strings.TrimSuffix(strings.TrimSuffix(fmt.Sprintf("$%.4f", m.USD()), "0"), "0")
}

// Tokens is one call's usage. Input includes the three cache counts, whichever way the provider reports them.
type Tokens struct {
	Input        int64 `json:"input,omitempty"`
	Output       int64 `json:"output,omitempty"`
	CacheRead    int64 `json:"cache_read,omitempty"`
	CacheWrite   int64 `json:"cache_write,omitempty"`
	CacheWrite1h int64 `json:"cache_write_1h,omitempty"`
}

// Total is what counts against a token budget.
func (t Tokens) Total() int64 { return t.Input + t.Output }

// Rates are prices per million tokens.
type Rates struct {
	Input        Micros `json:"input"`
	Output       Micros `json:"output"`
	CacheRead    Micros `json:"cache_read,omitempty"`
	CacheWrite   Micros `json:"cache_write,omitempty"`
	CacheWrite1h Micros `json:"cache_write_1h,omitempty"`
	// Tiers ascend. Input above a tier's start reprices every token of the call.
	Tiers []Tier `json:"tiers,omitempty"`
}

// Tier holds the rates of calls with more than Above input tokens.
type Tier struct {
	Above int64 `json:"above"`
	Rates Rates `json:"rates"`
}

const perMillion = 1_000_000

// dearest is the cost of a call too large to price. It is above any budget, and a few of them still add up.
const dearest = 2e12 * Dollar

// Cost prices one call. Callers choose the counts of a reservation, and an overflow would make one free.
func (r Rates) Cost(t Tokens) Micros {
	r = r.at(t.Input)
	plain := max(0, t.Input-t.CacheRead-t.CacheWrite-t.CacheWrite1h)
	rates, sum := [...]Micros{r.Input, r.Output, r.CacheRead, r.CacheWrite, r.CacheWrite1h}, uint64(perMillion-1)
	for i, count := range [...]int64{plain, t.Output, t.CacheRead, t.CacheWrite, t.CacheWrite1h} {
		high, low := bits.Mul64(uint64(count), uint64(rates[i]))
		var carry uint64
		if sum, carry = bits.Add64(sum, low, 0); high != 0 || carry != 0 {
			return dearest
		}
	}
	return Micros(sum / perMillion)
}

// OutputWithin is the longest answer to that much input that budget pays for.
func (r Rates) OutputWithin(budget Micros, input int64) int64 {
	left := budget - r.Cost(Tokens{Input: input})
	rate := r.at(input).Output
	switch {
	case left < 0:
		return 0
	case rate == 0 || left > math.MaxInt64/perMillion:
		return math.MaxInt64
	}
	return int64(left * perMillion / rate)
}

func (r Rates) at(input int64) Rates {
	chosen := r
	for _, tier := range r.Tiers {
		if input > tier.Above {
			chosen = tier.Rates
		}
	}
	return chosen
}

// EstimateTokens guesses the tokens in that many bytes of prompt. It leans high (English prose
// takes about four bytes a token, JSON and CJK about three), because a reservation is made from it.
func EstimateTokens(bytes int) int64 { return int64(bytes+2) / 3 }
