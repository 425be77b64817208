package gateway_test

import (
	"math/rand/v2"
	"strings"
)

// sentence is made-up prose that shares next to nothing with that of another seed.
func sentence(seed, words int) string {
	random, parts := rand.New(rand.NewPCG(uint64(seed), 15)), make([]string, words)
	for i := range parts {
		for range 2 + random.IntN(2) {
			parts[i] += string("bdfgklmnprstvz"[random.IntN(14)]) + string("aeiou"[random.IntN(5)])
		}
	}
	return strings.Join(parts, " ") + "."
}
