// Package money holds amounts, token counts and the rates that turn one into the other.
// Amounts are integers and every charge rounds up, so a call is never free by rounding.
package money

import (
	"fmt"
	"math"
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
