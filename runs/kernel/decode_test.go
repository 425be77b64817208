package kernel_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/runs/kernel"
)

func TestAFormat1StateGetsItsSwitchFromItsMessage(t *testing.T) {
	for _, message := range []string{"Kill switch ks_first stopped the run: see ks_other", "Paused by kill switch ks_first: see ks_other"} {
		task, err := kernel.Decode([]byte(`{"format":1,"root":{"why":{"reason":"kill_switch","message":"` + message + `"}}}`))
		require.NoError(t, err)
		require.Equal(t, "ks_first", task.Root.Why.Switch)
	}
}
