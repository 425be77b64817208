package stats_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/stats"
)

func TestIntervalsHoldTheTruthAboutNineteenTimesInTwenty(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	coverage := func(rounds, size int, draw func() float64, estimate func([]float64) stats.Estimate, truth float64) float64 {
		held := 0
		for range rounds {
			sample := make([]float64, size)
			for i := range sample {
				sample[i] = draw()
			}
			if e := estimate(sample); e.Low <= truth && truth <= e.High {
				held++
			}
		}
		return float64(held) / float64(rounds)
	}
	coin := func() float64 { return float64(min(1, random.IntN(5))) }
	for _, size := range []int{2, 3, 5, 10, 11, 40} {
		require.InDelta(t, 0.95, coverage(5000, size, random.NormFloat64, stats.Mean, 0), 0.012, size)
		require.Greater(t, coverage(5000, size, coin, stats.Share, 0.8), 0.88, size)
		require.Greater(t, coverage(5000, size, func() float64 { return coin() - coin() }, stats.ShareDifference, 0), 0.94, size)
	}
	median := func(sample []float64) stats.Estimate { return stats.Shifts(sample, sample, 50)[0].After }
	require.InDelta(t, 0.95, coverage(200, 51, random.NormFloat64, median, 0), 0.05)
}

func TestAFewWinsAreNotProof(t *testing.T) {
	require.False(t, stats.ShareDifference([]float64{1, 1, 1}).ExcludesZero())
	require.True(t, stats.ShareDifference([]float64{1, 1, 1, 1, 1, 1, 1, 1}).ExcludesZero())
}
