package alerts

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/store"
)

// Follow has each commit queue the notices of what it did. It adds nothing to commits for events that no destination takes.
func (o *Outbox) Follow(tasks *store.Store, queue *review.Queue) {
	if o.takes(config.ReviewOpened) || o.takes(config.ReviewClosed) {
		queue.InCommit(o.itemsChanged)
	}
	if o.takes(config.RunEnded) {
		tasks.InCommit(o.runsEnded)
	}
}

func (o *Outbox) takes(event config.Event) bool {
	return slices.ContainsFunc(o.destinations, func(to *Destination) bool {
		return slices.ContainsFunc(to.entries, func(entry config.Alert) bool { return entry.Takes(event) })
	})
}

func (o *Outbox) itemsChanged(ctx context.Context, tx *db.Tx, items []*review.Item) error {
	var mail mail
	for _, item := range items {
		event, n := newsOfItem(item)
		lane, seq := Urgent, int64(0)
		if event == config.ReviewClosed {
			lane, seq = Routine, 1
		}
		for to := range o.wanting(event, n.Tenant, n.Risk) {
			// These two come by the thousand.
			if item.Kind == kernel.RecordItem || item.Cause == kernel.ReasonRestored {
				mail.count(to, fmt.Sprintf("%q", []string{n.Tenant, n.Workflow, n.Kind, n.Cause}), event, n)
			} else {
				mail.add(to, lane, item.ID, seq, event, n)
			}
		}
	}
	return o.store(ctx, tx, &mail)
}

func (o *Outbox) runsEnded(ctx context.Context, tx *db.Tx, batch []*store.Commit) error {
	var mail mail
	for _, c := range batch {
		for i := range c.Events {
			if e := &c.Events[i]; e.Type == kernel.RunEnded && e.Run == "" {
				o.runEnded(&mail, newsOfEnd(c, e), c.LastSeq-int64(len(c.Events)-1-i))
			}
		}
	}
	return o.store(ctx, tx, &mail)
}

func (o *Outbox) runEnded(mail *mail, n news, seq int64) {
	for to := range o.wanting(config.RunEnded, n.Tenant, "") {
		// Slack takes about one message a second, and past that it would refuse approvals too.
		if to.slack {
			mail.count(to, fmt.Sprintf("%q", []string{n.Tenant, n.sharedWorkflow(), n.Kind, n.Status}), config.RunEnded, n)
		} else {
			mail.add(to, Ends, n.ID, seq, config.RunEnded, n)
		}
	}
}

// mail is what one transaction adds to the outbox.
type mail struct {
	notices []notice
	bursts  map[burstKey]*burst
	err     error
}

func (m *mail) add(to *Destination, lane Lane, subject string, seq int64, event config.Event, about any) {
	m.notices = append(m.notices, notice{destination: to.id, lane: lane, subject: subject, seq: seq, event: event, body: m.encode(about)})
}

func (m *mail) encode(about any) []byte {
	body, err := json.Marshal(about)
	if err != nil {
		m.err = err
	}
	return body
}
