package guarded

import (
	"context"
	"sync"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/runs/store"
)

// openRequests is the requests for served calls that are open on this node.
type openRequests struct {
	mu  sync.Mutex
	all map[*servedRequest]struct{}
}

// joinedCall names a served call.
type joinedCall struct {
	task   string
	number int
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

func (o *openRequests) join(q *servedRequest, call joinedCall) {
	o.mu.Lock()
	defer o.mu.Unlock()
	q.joined = call
}

// passUnstored hands a tool's answer that must not be stored to the requests that wait for it.
func (o *openRequests) passUnstored(c *store.Commit) {
	if c.Reply == nil || c.Reply.Served == nil || c.Reply.Served.Unstored == nil {
		return
	}
	o.each(func(q *servedRequest) {
		if q.joined == (joinedCall{c.ID, c.Reply.Served.Number}) {
			q.unstored = c.Reply.Served.Unstored
		}
	})
}

func (o *openRequests) unstoredOf(q *servedRequest) []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	return q.unstored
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
