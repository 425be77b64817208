package apptest

import "math/rand/v2"

// Filler is text of that many tokens at four bytes each. It never repeats itself, so no answer of it is cut, and every other token is "some".
func Filler(tokens int) string {
	random, text := rand.New(rand.NewPCG(1, 1)), make([]byte, 0, 4*tokens+4)
	for len(text) < 4*tokens {
		text = append(text, "some"...)
		for range 4 {
			text = append(text, 'a'+byte(random.IntN(26)))
		}
	}
	return string(text[:4*tokens])
}
