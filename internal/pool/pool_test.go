package pool_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/fault"
	"github.com/dizgin/dizgin/internal/pool"
)

// hang starts calls that never give their slot back.
func hang(t *testing.T, set *pool.Set, spec pool.Spec, tenant string, calls int) {
	t.Helper()
	for range calls {
		go func() { _, _ = set.Acquire(t.Context(), spec, tenant) }()
	}
	synctest.Wait()
}

func TestALoneTenantGetsEverySlotThenTheQueueThenARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set, spec := pool.NewSet("a"), pool.Spec{Name: "search", Concurrency: 32, Queue: 3, Wait: time.Minute}
		hang(t, set, spec, "a", 35)
		_, err := set.Acquire(t.Context(), spec, "a")
		require.Equal(t, fault.PoolFull, fault.Of(err).Code)
		require.False(t, fault.Of(err).Uncertain)
		require.Equal(t, []pool.Stat{{Name: "search", Concurrency: 32, InUse: 32, Waiting: 3, Refused: 1}}, set.Stats())

		time.Sleep(time.Minute)
		synctest.Wait()
		require.Equal(t, []pool.Stat{{Name: "search", Concurrency: 32, InUse: 32, Refused: 4}}, set.Stats())
	})
}

func TestATenantThatHangsAndFloodsLeavesRoomForAnother(t *testing.T) {
	for _, slots := range []int{2, 4, 256} {
		synctest.Test(t, func(t *testing.T) {
			set, spec := pool.NewSet("a", "b"), pool.Spec{Name: "search", Concurrency: slots, Queue: 10}
			hang(t, set, spec, "a", 300)
			began := time.Now()
			for range 20 {
				release, err := set.Acquire(t.Context(), spec, "b")
				require.NoError(t, err)
				release()
			}
			require.Zero(t, time.Since(began))
		})
	}
}

func TestWaitingTenantsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set, spec := pool.NewSet(), pool.Spec{Name: "one", Concurrency: 1}
		release, err := set.Acquire(t.Context(), spec, "a")
		require.NoError(t, err)
		var order string
		var calls sync.WaitGroup
		for _, tenant := range "aaaabbc" {
			calls.Go(func() {
				if release, err := set.Acquire(t.Context(), spec, string(tenant)); err == nil {
					order += string(tenant)
					release()
				}
			})
			synctest.Wait()
		}
		release()
		calls.Wait()
		require.Equal(t, "abcabaa", order)
	})
}

func TestNoSlotLeaksOrDoublesWhenCallsGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set, spec := pool.NewSet(), pool.Spec{Name: "busy", Concurrency: 5, Wait: 40 * time.Millisecond}
		var open, over, cut atomic.Int64
		var calls sync.WaitGroup
		for i := range 600 {
			calls.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i%60)*time.Millisecond)
				defer cancel()
				release, err := set.Acquire(ctx, spec, strconv.Itoa(i%7))
				if err != nil {
					if fault.Of(err).Code == fault.Cut {
						cut.Add(1)
					}
					return
				}
				if open.Add(1) > 5 {
					over.Add(1)
				}
				time.Sleep(time.Millisecond)
				open.Add(-1)
				release()
				release()
			})
		}
		calls.Wait()
		require.Zero(t, over.Load())
		require.Positive(t, cut.Load())
		require.Zero(t, set.Stats()[0].InUse)
		require.Zero(t, set.Stats()[0].Waiting)
	})
}
