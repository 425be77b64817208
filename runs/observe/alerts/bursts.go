package alerts

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/runs/kernel"
)

// A burst is told once it has been quiet for burstQuiet, or has gone on for longestBurst.
const burstQuiet, longestBurst = 5 * time.Second, time.Minute

type burstKey struct{ destination, subject, event, status string }

// burst counts like events. body is the news of the first.
type burst struct {
	status string
	events int64
	run    string
	body   []byte
}

func (m *mail) count(to *Destination, subject string, event config.Event, n news) {
	key := burstKey{to.id, subject, string(event), n.Status}
	if m.bursts == nil {
		m.bursts = map[burstKey]*burst{}
	}
	if m.bursts[key] == nil {
		m.bursts[key] = &burst{run: n.Run, body: m.encode(n)}
	}
	b := m.bursts[key]
	b.events, b.run = b.events+1, ifSame(b.run, n.Run)
}

func ifSame(a, b string) string {
	if a != b {
		return ""
	}
	return a
}

// sharedWorkflow is the workflow by which a burst is kept apart. The ends of guarded runs have none, since callers choose those names.
func (n news) sharedWorkflow() string {
	if n.Kind == string(kernel.Guarded) {
		return ""
	}
	return n.Workflow
}

var addToBursts = db.NewInsert("notice_bursts", []string{
	"destination TEXT", "subject TEXT", "event TEXT", "status TEXT", "writer TEXT", "events BIGINT", "run TEXT", "body BLOB", "first_at BIGINT", "last_at BIGINT",
}, `ON CONFLICT (destination, subject, event, status, writer) DO UPDATE SET events = notice_bursts.events + excluded.events, last_at = excluded.last_at,
    run = CASE WHEN notice_bursts.run = excluded.run THEN excluded.run ELSE '' END`)

func (o *Outbox) storeBursts(ctx context.Context, tx *db.Tx, bursts map[burstKey]*burst, now int64) error {
	inLockOrder := func(a, b burstKey) int {
		return cmp.Or(cmp.Compare(a.destination, b.destination), cmp.Compare(a.subject, b.subject), cmp.Compare(a.event, b.event), cmp.Compare(a.status, b.status))
	}
	var rows [][]any
	for _, k := range slices.SortedFunc(maps.Keys(bursts), inLockOrder) {
		b := bursts[k]
		rows = append(rows, []any{k.destination, k.subject, k.event, k.status, o.writer, b.events, b.run, b.body, now, now})
	}
	return tx.Insert(ctx, addToBursts, rows)
}

// Gather turns the destination's bursts that are over at that time into notices. Those no longer change, so a retry repeats the same one.
func (o *Outbox) Gather(ctx context.Context, to *Destination, now time.Time) error {
	subjects, err := db.All(ctx, o.db, db.Value[string],
		`SELECT subject FROM notice_bursts WHERE destination = $1 GROUP BY subject HAVING max(last_at) <= $2 OR min(first_at) <= $3 ORDER BY min(first_at)`,
		to.id, now.Add(-burstQuiet).UnixMilli(), now.Add(-longestBurst).UnixMilli())
	for _, subject := range subjects {
		err = cmp.Or(err, o.db.Write(ctx, func(tx *db.Tx) error { return o.gather(ctx, tx, to, subject) }))
	}
	return err
}

func (o *Outbox) gather(ctx context.Context, tx *db.Tx, to *Destination, subject string) error {
	// The closings are taken before the openings and queued after them, so none can be ahead of its item's opening, whatever commits meanwhile.
	events := []config.Event{config.ReviewClosed, config.ReviewOpened, config.RunEnded}
	taken := map[config.Event][]burst{}
	for _, event := range events {
		parts, err := db.All(ctx, tx, db.Into(func(b *burst) []any { return []any{&b.status, &b.events, &b.run, &b.body} }),
			`DELETE FROM notice_bursts WHERE destination = $1 AND subject = $2 AND event = $3 RETURNING status, events, run, body`, to.id, subject, string(event))
		if err != nil {
			return err
		}
		taken[event] = parts
	}
	var seq int64
	if err := tx.QueryRow(ctx, `SELECT COALESCE(max(seq), 0) FROM notices WHERE destination = $1 AND subject = $2`, to.id, subject).Scan(&seq); err != nil {
		return err
	}
	var mail mail
	for _, event := range slices.Backward(events) {
		if parts := taken[event]; len(parts) > 0 {
			n, err := sum(parts)
			if err != nil {
				return err
			}
			seq++
			mail.add(to, Routine, subject, seq, event, n)
		}
	}
	return o.store(ctx, tx, &mail)
}

// sum keeps what the events of a burst have in common. A burst of one is that event's own news.
func sum(parts []burst) (news, error) {
	var first news
	all := news{Run: parts[0].run, Status: parts[0].status, Statuses: map[string]int64{}}
	for i, part := range parts {
		var n news
		if err := json.Unmarshal(part.body, &n); err != nil {
			return n, err
		}
		if i == 0 || n.At.Before(first.At) {
			first = n
		}
		all.Count += part.events
		all.Statuses[part.status] += part.events
		all.Run, all.Status = ifSame(all.Run, part.run), ifSame(all.Status, part.status)
	}
	if all.Count == 1 {
		return first, nil
	}
	all.Tenant, all.Workflow, all.Kind, all.Risk, all.Cause = first.Tenant, first.sharedWorkflow(), first.Kind, first.Risk, first.Cause
	all.At, all.DueAt = first.At, first.DueAt
	return all, nil
}
