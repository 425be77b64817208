package review

import (
	"context"
	"time"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/runs/kernel"
)

// MostCounted bounds a Backlog's Count, and so the work of Overdue, however long a queue has been left.
const MostCounted = 100

// Backlog is the items of one queue that are past their SLA.
type Backlog struct {
	Tenant string
	Risk   kernel.Risk
	Count  int
	// First is the item that was due first, at DueAt.
	First string
	DueAt time.Time
}

// Overdue lists those tenants' backlogs. It reads no item that is still in time.
func (q *Queue) Overdue(ctx context.Context, tenants []string, now time.Time) (backlogs []Backlog, err error) {
	const late = ` FROM review_items WHERE ` + isOpen + ` AND due_at <= $1`
	if found, err := db.All(ctx, q.db, db.Value[int64], `SELECT due_at`+late+` ORDER BY due_at LIMIT 1`, now.UnixMilli()); len(found) == 0 {
		return nil, err
	}
	for _, tenant := range tenants {
		for _, risk := range []kernel.Risk{kernel.Low, kernel.Medium, kernel.High} {
			items, err := db.All(ctx, q.db, func(row db.Scanner) (b Backlog, err error) {
				var due int64
				err = row.Scan(&b.First, &due)
				b.DueAt = timeOf(due)
				return b, err
			}, `SELECT id, due_at`+late+` AND tenant = $2 AND risk = $3 ORDER BY `+byDeadline+` LIMIT $4`, now.UnixMilli(), tenant, string(risk), MostCounted)
			if err != nil {
				return nil, err
			}
			if len(items) > 0 {
				backlogs = append(backlogs, Backlog{tenant, risk, len(items), items[0].First, items[0].DueAt})
			}
		}
	}
	return backlogs, nil
}
