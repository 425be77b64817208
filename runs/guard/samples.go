package guard

import (
	"fmt"

	"github.com/dizgin/dizgin/internal/limits"
)

// usualSamples is how often a run may send the same whole request. Programs do so to vote, or to pick the best answer.
const usualSamples = 32

// Samples is that allowance under those limits. It is never below the one for any other repeat.
func Samples(l limits.Limits) int { return max(usualSamples, l.RepeatedAction) }

// TooManySamples is the trip of a request that was sent once more than that.
func TooManySamples(l limits.Limits) *Trip {
	return &Trip{Reason: RepeatedAction, Message: fmt.Sprintf("The same request was sent %d times, which is the allowance for samples.", Samples(l))}
}
