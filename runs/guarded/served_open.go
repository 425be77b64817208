package guarded

import (
	"context"
	"sync"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/wake"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/store"
)

// openRequests is the requests for served calls that are open on this node.
type openRequests struct {
	mu  sync.Mutex
	all map[*servedRequest]struct{}
}

// joinedCall names a served call.
type joinedCall struct {
	task string
	kernel.ServedRequest
}

// add gives a context that ends when the request is withdrawn.
func (o *openRequests) add(ctx context.Context, q *servedRequest) (_ context.Context, done func()) {
	if ctx, q.withdrawn = context.WithCancel(ctx); q.Request != "" {
		q.name = markOf(q.Caller, q.Request)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.all[q] = struct{}{}
	return ctx, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.all, q)
		q.withdrawn()
	}
}

func (o *openRequests) each(do func(*servedRequest)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for q := range o.all {
		do(q)
	}
}

// join notes the call that a request waits for.
func (o *openRequests) join(q *servedRequest, task string, number int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	q.joined = joinedCall{task, q.asked}
	q.joined.Joined = number
}

// passAnswer wakes the requests that wait for an attempt which has just been charged, and hands them its answer.
// One that must not be stored can reach them in no other way.
func (o *openRequests) passAnswer(c *store.Commit) {
	if c.Reply == nil || c.Reply.Served == nil || len(c.Charges) == 0 {
		return
	}
	reply := c.Reply.Served
	o.each(func(q *servedRequest) {
		if q.joined.task != c.ID || q.joined.Joined != reply.Number {
			return
		}
		if reply.Answer != nil && reply.Outcome.Is(&q.joined.ServedRequest) {
			q.answered.Store(reply)
		}
		wake.Up(q.woken)
	})
}

// withdrawalsTopic carries the name of a request that its client has given up.
const withdrawalsTopic = "withdrawals"

func (o *openRequests) withdraw(name string) {
	o.each(func(q *servedRequest) {
		if name != "" && q.name == name {
			q.withdrawn()
		}
	})
}

// Withdraw ends a caller's request of that name, on whichever node it is open. Its call stays as it is.
func (b *Toolbox) Withdraw(ctx context.Context, c Caller, request string) error {
	if err := b.checkCaller(&c); err != nil {
		return err
	}
	name := markOf(c, request)
	if b.open.withdraw(name); !b.db.Shared() {
		return nil
	}
	return b.db.Write(ctx, func(tx *db.Tx) error { return tx.Notify(ctx, withdrawalsTopic, name) })
}
