package alerts

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"time"

	"github.com/rs/xid"

	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/wake"
)

// Outbox keeps notices in the database until their destinations accept them. Any number of nodes may have one on the same database.
// It keeps real time whatever the node's clock says, as its receivers do.
type Outbox struct {
	db           *db.DB
	destinations []*Destination
	// writer names this process's rows of a burst.
	writer string
}

// NewOutbox queues notices for those destinations.
func NewOutbox(d *db.DB, destinations ...*Destination) *Outbox {
	return &Outbox{db: d, destinations: destinations, writer: xid.New().String()}
}

// Lane is a part of a destination's notices that is sent apart, so that no backlog of another holds it up.
type Lane string

const (
	Urgent  Lane = "urgent"  // alerts, and items that somebody must decide
	Routine Lane = "routine" // items that closed, and bursts
	Ends    Lane = "ends"    // runs that ended
	// finished holds a notice between two statements of the transaction that deletes it.
	finished Lane = "finished"
)

// Lanes lists those that need sending.
func Lanes() []Lane { return []Lane{Urgent, Routine, Ends} }

// notice is one message for one destination. Those of a subject go in the order of their seq.
type notice struct {
	id, destination string
	lane            Lane
	subject         string
	seq             int64
	event           config.Event
	// body is an Alert, or else news.
	body            []byte
	attempts, dueAt int64
}

func (o *Outbox) wanting(event config.Event, tenant, risk string) iter.Seq[*Destination] {
	return func(yield func(*Destination) bool) {
		for _, to := range o.destinations {
			if to.wants(event, tenant, risk) && !yield(to) {
				return
			}
		}
	}
}

var insertNotices = db.NewInsert("notices", []string{
	"id TEXT", "destination TEXT", "lane TEXT", "subject TEXT", "seq BIGINT", "event TEXT", "body BLOB", "attempts BIGINT", "queued_at BIGINT", "due_at BIGINT",
}, "")

// store runs no SQL if there is no mail.
func (o *Outbox) store(ctx context.Context, tx *db.Tx, m *mail) error {
	if m.err != nil || len(m.notices)+len(m.bursts) == 0 {
		return m.err
	}
	now, rows := time.Now().UnixMilli(), make([][]any, len(m.notices))
	for i, n := range m.notices {
		rows[i] = []any{xid.New().String(), n.destination, string(n.lane), n.subject, n.seq, string(n.event), n.body, int64(0), now, int64(0)}
	}
	if err := tx.Insert(ctx, insertNotices, rows); err != nil {
		return err
	}
	return o.storeBursts(ctx, tx, m.bursts, now)
}

// unsent counts a burst that is still gathering as one notice.
func (o *Outbox) unsent(ctx context.Context) (count int, err error) {
	err = o.db.QueryRow(ctx, `SELECT (SELECT count(*) FROM notices) + (SELECT count(*) FROM (SELECT DISTINCT destination, subject, event FROM notice_bursts) b)`).Scan(&count)
	return count, err
}

const (
	// giveUpAfter is how long a notice may wait for its destination.
	giveUpAfter = 72 * time.Hour
	// MostEnds is how many ends of runs may wait for one destination, so that a dead one cannot fill the disk.
	MostEnds = 500_000
	// dropsPerWrite keeps commits from waiting long behind a deletion.
	dropsPerWrite = 1000
)

// DropStale gives up what has waited too long at that time, the notices of entries that left the config included,
// and each destination's oldest ends of runs beyond mostEnds.
func (o *Outbox) DropStale(ctx context.Context, now time.Time, mostEnds int, log *slog.Logger) error {
	stale := now.Add(-giveUpAfter)
	if err := o.drop(ctx, log, "they waited for "+giveUpAfter.String(), `queued_at < $1`, stale.UnixMilli()); err != nil {
		return err
	}
	for _, to := range o.destinations {
		const ends = `destination = $1 AND lane = 'ends'`
		newest, err := db.All(ctx, o.db, db.Value[string], `SELECT id FROM notices WHERE `+ends+` ORDER BY id DESC LIMIT 1 OFFSET $2`, to.id, mostEnds)
		if len(newest) > 0 {
			err = o.drop(ctx, log, "too many ends of runs wait for "+to.place, ends+` AND id <= $2`, to.id, newest[0])
		}
		if err != nil {
			return err
		}
	}
	// The bursts of a destination that is still configured became notices long ago.
	if left, err := db.All(ctx, o.db, db.Value[int64], `SELECT last_at FROM notice_bursts WHERE last_at < $1 LIMIT 1`, stale.UnixMilli()); len(left) == 0 {
		return err
	}
	_, err := o.db.Exec(ctx, `DELETE FROM notice_bursts WHERE last_at < $1`, stale.UnixMilli())
	return err
}

// drop searches outside the transaction, and rests after each for as long as it took.
func (o *Outbox) drop(ctx context.Context, log *slog.Logger, why, condition string, args ...any) error {
	dropped := 0
	for more := true; more; {
		found, err := db.All(ctx, o.db, db.Into(func(n *notice) []any { return []any{&n.id, &n.destination, &n.attempts} }),
			fmt.Sprintf(`SELECT id, destination, attempts FROM notices WHERE %s LIMIT %d`, condition, dropsPerWrite), args...)
		if err != nil {
			return err
		}
		for i := range found {
			found[i].lane = finished
		}
		began := time.Now()
		if err := o.record(ctx, found); err != nil {
			return err
		}
		dropped += len(found)
		more = len(found) == dropsPerWrite && wake.Sleep(ctx, time.Since(began))
	}
	if dropped > 0 {
		log.Error("gave up notices that their destination never accepted", "notices", dropped, "because", why)
	}
	return nil
}
