package cost

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/stats"
)

func TestPercentilesStayWithinTheStatedErrorThroughMergesAndRemovals(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		var kept []int64
		var parts [3]histogram
		for range 1 + random.IntN(2000) {
			value := int64(math.Exp(25 * random.Float64()))
			if parts[random.IntN(3)].add(value, 1); len(kept) > 0 && random.IntN(4) == 0 {
				parts[random.IntN(3)].add(value, -1)
			} else {
				kept = append(kept, value)
			}
		}
		stored := reader{rest: parts[1].append(nil)}
		parts[0].mergeFrom(&stored)
		parts[0].merge(parts[2])
		require.NoError(t, stored.err)
		for _, percent := range []float64{1, 50, 95, 99, 100} {
			require.InEpsilon(t, stats.Percentile(kept, percent), parts[0].percentile(percent), 1.0/64)
		}
	}
}
