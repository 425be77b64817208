package guard_test

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/runs/guard"
)

// Every run in this package's tests is synthetic: written for the test, not recorded from a model.

func call(name, args, result string) guard.Step {
	return guard.Step{Calls: []guard.Call{{Name: name, Args: []byte(args), Result: []byte(result)}}}
}

func say(agent, text string) guard.Step { return guard.Step{Agent: agent, Text: text} }

func saying(text string, step guard.Step) guard.Step {
	step.Text = text
	return step
}

func writing(step guard.Step) guard.Step {
	step.Calls[0].Write = true
	return step
}

func times(n int, step func(i int) guard.Step) []guard.Step {
	steps := make([]guard.Step, n)
	for i := range steps {
		steps[i] = step(i)
	}
	return steps
}

// each fills args in with every value in turn, and gives them all one result.
func each(tool, args, result string, values ...string) []guard.Step {
	return times(len(values), func(i int) guard.Step { return call(tool, fmt.Sprintf(args, values[i]), result) })
}

// stored passes a Memory through its text form, as every commit does.
func stored(t *testing.T, m guard.Memory) (read guard.Memory) {
	t.Helper()
	text, err := m.MarshalText()
	require.NoError(t, err)
	require.NoError(t, read.UnmarshalText(text))
	return read
}

// play numbers the steps from 1 and judges them, and checks that storing the memory changes no verdict.
func play(t *testing.T, l limits.Limits, steps []guard.Step) []guard.Judgement {
	t.Helper()
	var kept, reloaded guard.Memory
	verdicts := make([]guard.Judgement, len(steps))
	for i, step := range steps {
		step.Number = i + 1
		verdicts[i] = kept.Observe(step, l)
		require.Equal(t, verdicts[i], reloaded.Observe(step, l))
		reloaded = stored(t, reloaded)
	}
	return verdicts
}

// firstTrip returns the number of the first step that tripped, or 0.
func firstTrip(verdicts []guard.Judgement) (int, *guard.Trip) {
	for i, v := range verdicts {
		if v.Trip != nil {
			return i + 1, v.Trip
		}
	}
	return 0, nil
}

type dice struct{ *rand.Rand }

func newDice() dice { return dice{rand.New(rand.NewPCG(1, 2))} }

func (d dice) bytes(n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(d.Uint32())
	}
	return b
}

func (d dice) hex(n int) string    { return hex.EncodeToString(d.bytes(n / 2)) }
func (d dice) base64(n int) string { return base64.StdEncoding.EncodeToString(d.bytes(n * 3 / 4)) }

func (d dice) uuid() string {
	return strings.Join([]string{d.hex(8), d.hex(4), d.hex(4), d.hex(4), d.hex(12)}, "-")
}

func (d dice) words(n int) string {
	words := make([]string, n)
	for i := range words {
		letters := d.bytes(3 + d.IntN(6))
		for j := range letters {
			letters[j] = 'a' + letters[j]%26
		}
		words[i] = string(letters)
	}
	return strings.Join(words, " ")
}

// advanced is the judgement of a step that brought something new.
var advanced = guard.Judgement{Progress: true, Advanced: true}
