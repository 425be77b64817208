package money_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/money"
)

func TestAChargeRoundsUpAndATierRepricesEveryToken(t *testing.T) {
	cheap := money.Rates{Input: money.FromUSD(0.05), Output: money.FromUSD(0.4)}
	require.EqualValues(t, 1, cheap.Cost(money.Tokens{Input: 1}))
	require.Zero(t, cheap.Cost(money.Tokens{}))

	cheap.Tiers = []money.Tier{{Above: 1000, Rates: money.Rates{Input: money.Dollar, Output: 2 * money.Dollar}}}
	require.EqualValues(t, 50+4, cheap.Cost(money.Tokens{Input: 1000, Output: 10}))
	require.EqualValues(t, 1001+20, cheap.Cost(money.Tokens{Input: 1001, Output: 10}))
	for _, output := range []int64{1 << 42, 1 << 43, 1 << 44, 1 << 62} {
		require.Greater(t, cheap.Cost(money.Tokens{Input: 1001, Output: output}), 1e6*money.Dollar, "no count overflows")
	}
}

func TestAnAnswerOfOutputWithinFitsItsBudget(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 10_000 {
		rates := money.Rates{Input: money.Micros(random.Int64N(80e6)), Output: money.Micros(1 + random.Int64N(600e6))}
		budget, input := money.Micros(random.Int64N(5e6)), random.Int64N(200_000)
		if output := rates.OutputWithin(budget, input); output > 0 {
			require.LessOrEqual(t, rates.Cost(money.Tokens{Input: input, Output: output}), budget)
		}
	}
}

func TestAmountsReadAsPeopleWriteThem(t *testing.T) {
	for amount, want := range map[money.Micros]string{
		0: "$0.00", 7: "$0.000007", 1234: "$0.0012", 45_000: "$0.045", 500_000: "$0.50", 2_500_000: "$2.50", 1_234_567_890: "$1,234.57", -10_000: "-$0.01",
	} {
		require.Equal(t, want, amount.String())
	}
}
