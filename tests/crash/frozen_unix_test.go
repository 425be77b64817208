//go:build unix

package crash

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestAWriteThatOutlastsItsFrozenNodesLeaseIsPaidOnce(t *testing.T) {
	t.Parallel()
	frozen, b, arrive := slowBank(t, dbtest.Postgres(t), `reconcile: "$TOOLS/ask"`)
	id := frozen.begin(`{"order":1}`)
	apptest.Eventually(t, "the payment has left", func() bool { return len(frozen.Tools.Calls("pay")) == 1 })
	other := &node{frozen.Serve(), frozen.World, t}
	require.NoError(t, frozen.Cmd.Process.Signal(syscall.SIGSTOP))
	other.awaitMessage(id, "may still arrive")
	arrive()
	require.NoError(t, frozen.Cmd.Process.Signal(syscall.SIGCONT))
	other.requireSound(id, "succeeded", 1)
	b.requirePaidOnce(t, 1)
}
