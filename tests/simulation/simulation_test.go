package simulation

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/db/dbtest"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/internal/provider"
	"github.com/dizgin/dizgin/internal/tools"
	"github.com/dizgin/dizgin/killswitch"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/cost"
	"github.com/dizgin/dizgin/runs/kernel"
)

var (
	schedules = flag.Uint64("schedules", 150, "how many schedules to run on SQLite; PostgreSQL gets a tenth")
	firstSeed = flag.Uint64("seed", 1, "the first schedule's seed")
)

// rig is what schedules share: the database, the config and the clock.
type rig struct {
	t       *testing.T
	options runs.Options
	now     *time.Time
	faults  map[string]int
}

func newRig(t *testing.T, d *db.DB) *rig {
	noEnv := func(string) string { return "" }
	c, err := config.Parse("dizgin.yaml", []byte(serverConfig+"review: {low: {quota: 1000000}, medium: {quota: 1000000}, high: {quota: 1000000}}"), noEnv)
	require.NoError(t, err)
	providers, err := provider.New(c.Providers, c.Prices, noEnv)
	require.NoError(t, err)
	toolset, err := tools.New(ctx, c.ToolOptions(noEnv))
	require.NoError(t, err)
	board, err := killswitch.NewBoard(ctx, d, providers.SameModel)
	require.NoError(t, err)
	t.Cleanup(board.Close)
	r := &rig{t: t, now: new(time.Date(2030, 1, 31, 23, 50, 0, 0, time.UTC)), faults: map[string]int{}}
	r.options = runs.Options{DB: d, Config: c, Providers: providers, Tools: toolset, Switches: board, Node: runs.NewSolo(), Now: func() time.Time { return *r.now }}
	publisher := runs.New(r.options)
	defer publisher.Close()
	for name, body := range workflows {
		_, err := publisher.Publish(ctx, operator, name, fmt.Appendf(nil, "name: %s\nlimits: {cost_usd: %v}%s", name, costLimit, body), true)
		require.NoError(t, err)
	}
	return r
}

func TestEveryScheduleEndsWithinBudgetWithNoDuplicateEffectAndReplays(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		r, count := newRig(t, d), *schedules
		if d.Shared() {
			count = (count + 9) / 10
		}
		seed := *firstSeed
		defer func() {
			if t.Failed() {
				t.Logf("repeat with -seed %d -schedules 1", seed)
			}
		}()
		for ; seed < *firstSeed+count; seed++ {
			s := &schedule{rig: r, seed: seed, approved: map[string]bool{}, outside: outside{
				random: rand.New(rand.NewPCG(seed, 0)), done: map[string]int{}, keys: map[string]bool{},
			}}
			s.play()
			s.check()
			s.nodes[0].Close()
			s.nodes[1].Close()
		}
		var reserved, spent, booked int64
		require.NoError(t, d.QueryRow(ctx, `SELECT SUM(ABS(reserved_micros)), SUM(spent_micros), (SELECT SUM(cost_micros) FROM runs WHERE root_id = '') FROM tenant_days`).
			Scan(&reserved, &spent, &booked))
		require.Zero(t, reserved, "a reservation leaked")
		require.Equal(t, booked, spent)
		totals, err := cost.NewLedger(d, nil).Breakdown(ctx, cost.Query{})
		require.NoError(t, err)
		var tasks, succeeded, wasted int64
		require.NoError(t, d.QueryRow(ctx, `SELECT COUNT(*), COUNT(CASE WHEN status = 'succeeded' THEN 1 END), SUM(wasted_micros) FROM runs WHERE root_id = ''`).
			Scan(&tasks, &succeeded, &wasted))
		total := totals.Total
		require.Equal(t, []int64{spent, wasted, tasks, succeeded, 0}, []int64{int64(total.Cost), int64(total.Wasted), total.Tasks, total.Succeeded, total.Open})
		t.Logf("%d schedules: %v", count, r.faults)
	})
}

func (s *schedule) check() {
	t, n := s.t, s.nodes[0]
	for write, times := range s.done {
		require.Equal(t, 1, times, "%s happened more than once", write)
	}
	for _, task := range s.tasks {
		run, err := n.Get(ctx, operator, task)
		require.NoError(t, err)
		require.True(t, run.Status.Over(), "the run is left %s: %s", run.Status, run.Message)
		require.Equal(t, run.Status == kernel.Succeeded, run.Reason == "")
		require.LessOrEqual(t, run.Usage.Cost, money.FromUSD(costLimit))
		require.Zero(t, run.Usage.Reserved)
		require.Zero(t, run.Usage.ReservedTokens)
		s.faults["ended "+string(run.Status)]++

		listed, err := n.Summary(ctx, operator, task)
		require.NoError(t, err)
		require.Equal(t, run.Usage, listed.Usage)

		effects, err := n.Effects(ctx, operator, runs.EffectFilter{Run: task})
		require.NoError(t, err)
		for _, e := range effects.Items {
			require.Contains(t, []kernel.EffectStatus{kernel.EffectSucceeded, kernel.EffectFailed}, e.Status)
			// Runs that share a business key share the idempotency key, so there one's failure says nothing of it.
			if e.Status == kernel.EffectSucceeded || e.Tool != "refund" {
				require.Equal(t, s.keys[e.IdempotencyKey], e.Status == kernel.EffectSucceeded, "the record of %s is not the truth", e.Tool)
			}
		}

		var seq int64
		for e, err := range n.TaskEvents(ctx, task, 0) {
			require.NoError(t, err)
			seq++
			require.Equal(t, seq, e.Seq)
		}
		replay, err := n.Replay(ctx, operator, task)
		require.NoError(t, err)
		require.True(t, replay.Identical, "%s %+v", replay.Message, replay.Difference)
	}
}
