package engine

import "sync"

// crew runs each job at once, on a goroutine of its own. Goroutines are kept for the next job,
// since growing a new one's stack through an HTTP call and a decision is a tenth of a step's cost.
type crew struct {
	mu     sync.Mutex
	closed bool
	// idle is a stack, so its first spare entries have had no job since the last trim.
	idle  []chan func()
	spare int
	all   sync.WaitGroup
}

const maxIdle = 256

// start reports false if it is too late for another job.
func (c *crew) start(job func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch last := len(c.idle) - 1; {
	case c.closed:
		return false
	case last >= 0:
		c.idle[last] <- job
		c.idle, c.spare = c.idle[:last], min(c.spare, last)
	default:
		c.all.Go(func() {
			for next := make(chan func(), 1); job != nil; job = c.rest(next) {
				job()
			}
		})
	}
	return true
}

// rest waits for the next job, and gives nil if this goroutine is not needed.
func (c *crew) rest(next chan func()) func() {
	c.mu.Lock()
	if c.closed || len(c.idle) == maxIdle {
		c.mu.Unlock()
		return nil
	}
	c.idle = append(c.idle, next)
	c.mu.Unlock()
	return <-next
}

// trim ends the goroutines that a burst left behind.
func (c *crew) trim() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dismiss(c.spare)
}

func (c *crew) dismiss(count int) {
	for _, next := range c.idle[:count] {
		close(next)
	}
	c.idle = c.idle[count:]
	c.spare = len(c.idle)
}

// close waits for the jobs that have started.
func (c *crew) close() {
	c.mu.Lock()
	c.closed = true
	c.dismiss(len(c.idle))
	c.mu.Unlock()
	c.all.Wait()
}
