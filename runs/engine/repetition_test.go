package engine_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestAHostedAnswerThatRepeatsItselfIsCutUnlessOnlyObserved(t *testing.T) {
	for mode, status := range map[string]kernel.Status{"enforce": kernel.Failed, "observe": kernel.Succeeded} {
		app := apptest.Start(t, apptest.Options{Model: sim.Turns(sim.Say(strings.Repeat("I am sorry. ", 2000)))})
		run := app.Run(solo("mode: "+mode, ""), `{}`)
		require.Equal(t, status, run.Status)
		require.Equal(t, mode == "enforce", strings.Contains(run.Message, "repeated_output"), run.Message)
		require.Equal(t, 1, app.Provider.Calls())
		require.Positive(t, run.Usage.WastedCost)
		require.Equal(t, run.Usage.Cost, run.Usage.WastedCost)
		app.RequireReplay(run.ID)
	}
}
