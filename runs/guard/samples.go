package guard

import "fmt"

// MaxSamples is how often a run may send the same whole request. Programs do so to vote, or to pick the best answer.
const MaxSamples = 32

// TooManySamples is the trip of a request that was sent once more than that.
func TooManySamples() *Trip {
	return &Trip{Reason: RepeatedAction, Message: fmt.Sprintf("The same request was sent more than %d times, which is the allowance for samples.", MaxSamples)}
}
