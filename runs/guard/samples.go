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

// Opening is the same for two openings of a context that differ only in their clocks. Ids and numbers are what a task is about.
func Opening(texts ...string) (digest uint64) {
	for _, text := range texts {
		s := pieces{text: text}
		for p, ok := s.next(); ok; p, ok = s.next() {
			if !isClockReading(text, p) {
				digest = (digest<<5 | digest>>59 ^ p.hash) * hashPrime
			}
		}
	}
	return mix(digest, 0)
}

// CutAgain is the trip of a request whose answer has had to be cut that many times.
func CutAgain(times int) *Trip {
	return &Trip{Reason: RepeatedAction, Message: fmt.Sprintf("The answer to one request repeated itself %d times, %s.", times, noProgressBetween)}
}
