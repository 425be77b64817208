package chaos

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/tests/apptest"
)

// The limit on a process's file size stands in for a full disk, since it needs no privilege: every write past it fails.
func TestSQLiteOnADiskThatFillsAndIsFreed(t *testing.T) {
	t.Parallel()
	const atLeast = 200
	f := newFleet(t, newShop(t, dbtest.SQLite(t), atLeast, 200*time.Millisecond), 1)
	node, l := f.node(0), f.startLoad(atLeast, 15*time.Millisecond)
	var free unix.Rlimit
	require.NoError(t, unix.Prlimit(node.Cmd.Process.Pid, unix.RLIMIT_FSIZE, nil, &free))
	for range 2 {
		l.awaitMore(40)
		require.NoError(t, unix.Prlimit(node.Cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1, Max: free.Max}, nil))
		apptest.Eventually(t, "the node is not ready", func() bool { return !ready(node) })
		for end := time.Now().Add(time.Second); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
			require.False(t, ready(node))
			require.Equal(t, http.StatusServiceUnavailable, node.Do("POST", "/api/v1/runs", `{"workflow":"order"}`).Status)
			node.Do("GET", "/api/v1/runs?limit=1", nil).OK()
		}
		require.NoError(t, unix.Prlimit(node.Cmd.Process.Pid, unix.RLIMIT_FSIZE, &free, nil))
		freed := time.Now()
		apptest.Eventually(t, "the node is ready", func() bool { return ready(node) })
		t.Logf("ready %.2f s after the disk was freed", time.Since(freed).Seconds())
	}
	b := l.finish()
	require.Zero(t, b.Repeated, "no call was repeated")
	require.Zero(t, b.Asked+b.Resumed+b.Retries, "no result was lost")
	// What was acknowledged must be on the disk, not only in the memory of a node that never stopped.
	node.Kill()
	f.replace(0)
	for _, id := range l.acknowledged {
		require.Contains(t, []string{"succeeded", "stopped"}, f.node(0).Do("GET", "/api/v1/runs/"+id, nil).OK().JSON("status").Str)
	}
	t.Logf("%+v", b)
}
