package engine

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestACrewShrinksToWhatItHasNeededLately(t *testing.T) {
	var c crew
	defer c.close()
	idle := func() int {
		c.mu.Lock()
		defer c.mu.Unlock()
		return len(c.idle)
	}
	burst := func(jobs, idleAfter int) {
		var together sync.WaitGroup
		together.Add(jobs)
		for range jobs {
			c.start(func() { together.Done(); together.Wait() })
		}
		require.Eventually(t, func() bool { return idle() == idleAfter }, time.Minute, time.Millisecond)
	}
	burst(20, 20)
	c.trim()
	burst(3, 20)
	c.trim()
	require.Equal(t, 3, idle())
	c.trim()
	require.Zero(t, idle())
}
