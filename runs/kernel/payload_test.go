package kernel_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/workflow"
)

func TestADamagedPayloadFailsTheDecision(t *testing.T) {
	flow, err := workflow.Parse("w", []byte("name: w\nagents: {a: {model: ai/big, prompt: Answer.}}\nsteps: [{id: s, agent: a}]"))
	require.NoError(t, err)
	texts := payloads{fresh: map[kernel.Ref][]byte{}}
	task, env := &kernel.Task{}, kernel.Env{Workflow: flow, Payloads: texts, World: new(newWorld())}
	start := &kernel.Start{Header: kernel.Header{ID: "t"}, Input: texts.Put([]byte("{}"))}
	_, err = kernel.Decide(task, &kernel.Input{Node: "node", Start: start}, env)
	require.NoError(t, err)

	answer := &kernel.Result{Call: 1, Output: texts.Put([]byte(`{"role":"assistant","text":"cut`))}
	_, err = kernel.Decide(task, &kernel.Input{Node: "node", Result: answer}, env)
	require.ErrorContains(t, err, "decode payload "+string(answer.Output))
}
