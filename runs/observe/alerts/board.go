package alerts

import (
	"context"
	"maps"
	"time"

	"github.com/rs/xid"

	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/internal/db"
)

// Judge gives the conditions that hold at a time. It is told which alerts fire already, and may be slower to clear those.
type Judge func(ctx context.Context, now time.Time, firing map[Key]Alert) ([]Condition, error)

// Board fires and clears alerts. Any number of nodes may have one on the same database.
type Board struct {
	db     *db.DB
	outbox *Outbox
}

// NewBoard queues a notice of each change in that outbox.
func NewBoard(outbox *Outbox) *Board { return &Board{outbox.db, outbox} }

const (
	// mostSkew is how far a node's clock may lag another's without undoing what that one has decided.
	mostSkew = time.Minute
	// keepCleared is how long the history of alerts goes back.
	keepCleared = 30 * 24 * time.Hour
)

// Update makes the firing alerts those that the judge finds, and queues a notice of each that fired or cleared.
// It writes nothing if nothing changed, or if another node changed something while it was judging.
func (b *Board) Update(ctx context.Context, now time.Time, judge Judge) error {
	var revision, changedAt int64
	if err := b.db.QueryRow(ctx, `SELECT COALESCE(max(revision), 0), COALESCE(max(at), 0) FROM alert_revision`).Scan(&revision, &changedAt); err != nil {
		return err
	}
	at := now.UnixMilli()
	if changedAt-at < mostSkew.Milliseconds() {
		at = max(at, changedAt)
	}
	now = time.UnixMilli(at).UTC()
	stored, err := db.All(ctx, b.db, scanAlert, selectAlerts+` WHERE cleared_at = 0`)
	if err != nil {
		return err
	}
	firing := make(map[Key]Alert, len(stored))
	for _, alert := range stored {
		firing[alert.Key] = alert
	}
	conditions, err := judge(ctx, now, firing)
	if err != nil {
		return err
	}
	changed := compare(maps.Clone(firing), conditions, now)
	if len(changed) == 0 {
		return nil
	}
	return b.db.Write(ctx, func(tx *db.Tx) error {
		won, err := tx.Exec(ctx, `
			INSERT INTO alert_revision (id, revision, at) VALUES (1, $1, $2)
			ON CONFLICT (id) DO UPDATE SET revision = excluded.revision, at = excluded.at WHERE alert_revision.revision = $3`,
			revision+1, at, revision)
		if err != nil || won == 0 {
			return err
		}
		if err := saveAlerts(ctx, tx, changed); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `DELETE FROM alerts WHERE cleared_at <> 0 AND cleared_at < $1`, now.Add(-keepCleared).UnixMilli()); err != nil {
			return err
		}
		return b.enqueue(ctx, tx, revision+1, now, firing, changed)
	})
}

// compare gives the alerts that fire or clear now, and those that go on firing with other figures. It uses up firing.
func compare(firing map[Key]Alert, conditions []Condition, now time.Time) (changed []Alert) {
	for _, c := range conditions {
		alert, known := firing[c.Key]
		delete(firing, c.Key)
		if !known {
			changed = append(changed, Alert{ID: xid.NewWithTime(now).String(), Status: Firing, Condition: c, FiredAt: now})
		} else if alert.Condition != c {
			alert.Condition = c
			changed = append(changed, alert)
		}
	}
	for _, alert := range firing {
		alert.Status, alert.ClearedAt = Cleared, now
		changed = append(changed, alert)
	}
	return changed
}

var upsertAlerts = db.NewInsert("alerts", []string{
	"id TEXT", "name TEXT", "subject TEXT", "tenant TEXT", "workflow TEXT", "version TEXT",
	"title TEXT", "message TEXT", "link TEXT", "fired_at BIGINT", "cleared_at BIGINT",
}, `ON CONFLICT (id) DO UPDATE SET tenant = excluded.tenant, title = excluded.title, message = excluded.message,
	    link = excluded.link, cleared_at = excluded.cleared_at`)

func saveAlerts(ctx context.Context, tx *db.Tx, alerts []Alert) error {
	rows := make([][]any, len(alerts))
	for i, a := range alerts {
		var cleared int64
		if a.Status == Cleared {
			cleared = a.ClearedAt.UnixMilli()
		}
		rows[i] = []any{a.ID, string(a.Name), a.Subject, a.Tenant, a.Workflow, a.Version, a.Title, a.Message, a.Link, a.FiredAt.UnixMilli(), cleared}
	}
	return tx.Insert(ctx, upsertAlerts, rows)
}

// enqueue tells each destination of the alerts that come into its sight, or leave it. For a tenant's destination an alert also
// does that when its figures begin or cease to be that tenant's alone; it then clears with the last figures that were.
func (b *Board) enqueue(ctx context.Context, tx *db.Tx, revision int64, now time.Time, before map[Key]Alert, changed []Alert) error {
	var mail mail
	for _, alert := range changed {
		was, fired := before[alert.Key]
		was.Status, was.ClearedAt = Cleared, now
		for _, to := range b.outbox.destinations {
			saw := fired && to.wants(config.AlertChanged, was.Tenant, "")
			sees := alert.Status == Firing && to.wants(config.AlertChanged, alert.Tenant, "")
			if subject := string(alert.Name) + alert.Subject; sees && !saw {
				mail.add(to, Urgent, subject, revision, config.AlertChanged, alert)
			} else if saw && !sees {
				mail.add(to, Urgent, subject, revision, config.AlertChanged, was)
			}
		}
	}
	return b.outbox.store(ctx, tx, &mail)
}

// Tally is what the metrics say about alerts.
type Tally struct {
	Firing map[Name]int
	// Unsent counts the notices that a destination has yet to accept.
	Unsent int
}

// Tally counts for all tenants.
func (b *Board) Tally(ctx context.Context) (Tally, error) {
	t := Tally{Firing: map[Name]int{}}
	names, err := db.All(ctx, b.db, db.Value[Name], `SELECT name FROM alerts WHERE cleared_at = 0`)
	if err != nil {
		return t, err
	}
	for _, name := range names {
		t.Firing[name]++
	}
	t.Unsent, err = b.outbox.unsent(ctx)
	return t, err
}
