package alerts

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/httpx/outbound"
	"github.com/dizgin/dizgin/internal/wake"
)

const (
	firstBackoff, longestBackoff = time.Second, 5 * time.Minute
	// claimFor outlasts a round, which starts no request after outbound.Timeout. If its node dies, another repeats the round after this.
	claimFor = 3 * outbound.Timeout
	// shutdownGrace lets an attempt finish and be recorded, so that a restart does not repeat it.
	shutdownGrace = 2 * time.Second
	// A webhook gets this many requests at once in each lane. Slack gets one.
	requestsAtOnce = 16
	// largestRound is how many notices share the transactions that claim and delete them, which compete with the runs' commits.
	largestRound = 256
)

// Deliver sends the notices of a destination's lane that are due, in rounds that grow for as long as it accepts some.
// The notices of one subject go in order; a stuck one holds up no other subject's.
func (o *Outbox) Deliver(ctx context.Context, to *Destination, lane Lane, log *slog.Logger) error {
	size, largest := requestsAtOnce, largestRound
	if to.slack {
		size, largest = 1, 1
	}
	for ; ctx.Err() == nil; size = min(2*size, largest) {
		due, err := db.All(ctx, o.db, db.Into(func(n *notice) []any {
			return []any{&n.id, &n.destination, &n.lane, &n.event, &n.body, &n.attempts, &n.dueAt}
		}), `
			SELECT id, destination, lane, event, body, attempts, due_at FROM notices n WHERE destination = $1 AND lane = $2 AND due_at <= $3
			AND seq = (SELECT min(seq) FROM notices e WHERE e.destination = n.destination AND e.subject = n.subject)
			ORDER BY due_at, id LIMIT $4`, to.id, string(lane), time.Now().UnixMilli(), size)
		if len(due) == 0 {
			return err
		}
		taken, err := o.claim(ctx, due)
		if err != nil {
			return err
		}
		failure, err := o.round(ctx, to, taken)
		if failure != nil {
			log.Warn("a notice was not delivered, and will be sent again", "to", to.place, "lane", lane, "error", failure)
			wake.Sleep(ctx, askedWait(failure))
		}
		down := failure != nil && !slices.ContainsFunc(taken, func(n notice) bool { return n.lane == finished })
		// Waiting for the next turn leaves Slack's rate limit to what is urgent, and lets the ends that come meanwhile share a round.
		if err != nil || down || to.slack && lane != Urgent || lane == Ends && len(due) < size {
			return err
		}
	}
	return nil
}

// round sends notices and records the outcomes. failure is the destination's, and err the database's.
func (o *Outbox) round(ctx context.Context, to *Destination, due []notice) (failure, err error) {
	sending, stopSending := outbound.Lingering(ctx, shutdownGrace)
	defer stopSending()
	recording, stopRecording := outbound.Lingering(ctx, 2*shutdownGrace)
	defer stopRecording()
	starting, stop := context.WithTimeout(ctx, outbound.Timeout)
	defer stop()
	var senders sync.WaitGroup
	var taken atomic.Int64
	failures := make([]error, len(due))
	for range min(len(due), requestsAtOnce) {
		senders.Go(func() {
			// Each sender stops at its first failure. A notice that none reaches is due again at once.
			for starting.Err() == nil {
				i := int(taken.Add(1)) - 1
				if i >= len(due) {
					return
				}
				n := &due[i]
				if failures[i] = to.send(sending, *n); failures[i] != nil {
					n.dueAt = time.Now().Add(max(min(firstBackoff<<min(n.attempts, 16), longestBackoff), askedWait(failures[i]))).UnixMilli()
					n.attempts++
					return
				}
				n.lane = finished
			}
		})
	}
	senders.Wait()
	for _, one := range failures {
		if failure == nil || askedWait(one) > askedWait(failure) {
			failure = one
		}
	}
	return failure, o.record(recording, due)
}

func askedWait(failure error) time.Duration {
	if refusal, ok := errors.AsType[*outbound.Refusal](failure); ok {
		return min(refusal.RetryAfter, longestBackoff)
	}
	return 0
}

var (
	claimNotices  = db.NewUpdate("notices", []string{"id TEXT", "due_at BIGINT"}, []string{"due_at BIGINT"})
	recordNotices = db.NewUpdate("notices", []string{"id TEXT"}, []string{"lane TEXT", "attempts BIGINT", "due_at BIGINT"})
)

// claim keeps other nodes from the notices for a while, and gives those that no other had claimed first.
func (o *Outbox) claim(ctx context.Context, due []notice) ([]notice, error) {
	if !o.db.Shared() {
		return due, nil
	}
	// A claim that a shutdown cut short might have been stored, and would delay its notices.
	ctx, stop := outbound.Lingering(ctx, shutdownGrace)
	defer stop()
	until, rows := time.Now().Add(claimFor).UnixMilli(), make([][]any, len(due))
	for i, n := range due {
		rows[i] = []any{n.id, n.dueAt, until}
	}
	var missed []int
	err := o.db.Write(ctx, func(tx *db.Tx) (err error) {
		missed, err = tx.Update(ctx, claimNotices, rows)
		return err
	})
	for _, i := range slices.Backward(missed) {
		due = slices.Delete(due, i, i+1)
	}
	return due, err
}

// record stores when each notice is next due, and deletes those that are finished.
func (o *Outbox) record(ctx context.Context, notices []notice) error {
	if len(notices) == 0 {
		return nil
	}
	rows, destinations := make([][]any, len(notices)), map[string]bool{}
	for i, n := range notices {
		rows[i], destinations[n.destination] = []any{n.id, string(n.lane), n.attempts, n.dueAt}, true
	}
	return o.db.Write(ctx, func(tx *db.Tx) error {
		_, err := tx.Update(ctx, recordNotices, rows)
		for destination := range destinations {
			if err == nil {
				_, err = tx.Exec(ctx, `DELETE FROM notices WHERE destination = $1 AND lane = $2`, destination, string(finished))
			}
		}
		return err
	})
}
