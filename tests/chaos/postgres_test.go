//go:build unix

package chaos

import (
	"database/sql"
	"flag"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/tests/apptest"
)

var (
	orders = flag.Int("orders", 400, "the least number of runs on three nodes")
	rounds = flag.Int("rounds", 1, "how often a node is killed, another is frozen, and PostgreSQL goes down")
)

// roundTime is about how long a round of faults takes, over which its share of the orders is spread.
const roundTime = 15 * time.Second

// observer looks at a database from outside.
type observer struct {
	*sql.DB
	t *testing.T
}

func observe(t *testing.T, location string) observer {
	pool, err := sql.Open("pgx", location)
	require.NoError(t, err)
	t.Cleanup(func() { pool.Close() })
	return observer{pool, t}
}

func (o observer) number(query string, args ...any) (n int) {
	o.t.Helper()
	// A connection may be left over from before a restart.
	apptest.Eventually(o.t, "this works: "+query, func() bool { return o.QueryRow(query, args...).Scan(&n) == nil })
	return n
}

func (o observer) await(what string, want int, query string) {
	o.t.Helper()
	apptest.Eventually(o.t, what, func() bool {
		time.Sleep(25 * time.Millisecond)
		return o.number(query) == want
	})
}

func ready(node *apptest.Process) bool { return node.Do("GET", "/readyz", nil).Status == http.StatusOK }

func TestThreeNodesUnderFaults(t *testing.T) {
	t.Parallel()
	postgres := dbtest.Private(t)
	postgres.Durable = true
	require.NoError(t, postgres.Restart())
	f, database := newFleet(t, newShop(t, postgres.URL, *orders, 400*time.Millisecond), 3), observe(t, postgres.URL)
	require.Equal(t, 1, database.number(`SELECT current_setting('fsync')::boolean::int`))
	l := f.startLoad(*orders, time.Duration(*rounds)*roundTime/time.Duration(*orders))

	for round := range *rounds {
		l.awaitMore(30)
		database.await("every node has calls in flight", 3, `SELECT count(*) FROM (SELECT FROM tasks WHERE owner <> '' GROUP BY owner HAVING count(*) > 1) busy`)
		killed, frozen := round%3, f.node((round+1)%3)
		struck := time.Now()
		require.NoError(t, frozen.Cmd.Process.Signal(syscall.SIGSTOP))
		f.node(killed).Kill()
		f.replace(killed)
		stranded := 0
		apptest.Eventually(t, "the two leases end and their runs move", func() bool {
			time.Sleep(25 * time.Millisecond)
			stranded = max(stranded, database.number(`SELECT count(*) FROM tasks WHERE owner <> '' AND owner NOT IN
				(SELECT id FROM nodes WHERE expires_at > extract(epoch FROM now()) * 1000 + 4000)`))
			return database.number(`SELECT count(*) FROM nodes`) == 2 &&
				database.number(`SELECT count(*) FROM tasks WHERE owner <> '' AND owner NOT IN (SELECT id FROM nodes)`) == 0
		})
		moved := time.Since(struck)
		require.Positive(t, stranded)
		require.NoError(t, frozen.Cmd.Process.Signal(syscall.SIGCONT))
		database.await("the woken node has a new lease", 3, `SELECT count(*) FROM nodes`)

		l.awaitMore(30)
		const leases = `SELECT hashtext(string_agg(id, ' ' ORDER BY id)) FROM nodes`
		before, down, how := database.number(leases), time.Now(), "crashed"
		if round%2 == 0 {
			require.NoError(t, postgres.Crash())
			require.NoError(t, postgres.Start())
		} else {
			require.NoError(t, postgres.Restart())
			how = "was restarted"
		}
		l.awaitMore(1)
		apptest.Eventually(t, "every node is ready", func() bool { return ready(f.node(0)) && ready(f.node(1)) && ready(f.node(2)) })
		require.Equal(t, before, database.number(leases), "no node was given up over the database's outage")
		t.Logf("round %d: the %d runs of a killed and a frozen node had moved after %.1f s; PostgreSQL %s at order %d, and all nodes were ready after %.1f s",
			round+1, stranded, moved.Seconds(), how, l.count(), time.Since(down).Seconds())
	}
	t.Logf("%+v, in %d MiB", l.finish(), database.number(`SELECT pg_database_size(current_database()) >> 20`))
}
