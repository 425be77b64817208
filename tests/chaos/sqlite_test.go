//go:build unix

package chaos

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/testkit/dbtest"
)

var kills = flag.Int("kills", 10, "how often the node on SQLite is killed")

func TestSQLiteUnderKills(t *testing.T) {
	t.Parallel()
	atLeast := 20 * *kills
	f := newFleet(t, newShop(t, dbtest.SQLite(t), atLeast, 40*time.Millisecond), 1)
	l := f.startLoad(atLeast, 15*time.Millisecond)
	l.awaitMore(10)
	for range *kills {
		// The shortest lives end while the node is still recovering from the last.
		time.Sleep(rand.N(500 * time.Millisecond))
		f.node(0).Kill()
		f.replace(0)
	}
	b := l.finish()
	require.Positive(t, b.ModelCalls-b.Paid+b.Retries+b.Asked, "the kills struck calls in flight")
	t.Logf("%d kills: %+v", *kills, b)
}
