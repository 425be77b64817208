package alerts

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/httpx/outbound"
	"github.com/dizgin/dizgin/internal/wake"
)

// The outbox keeps real time whatever the node's clock says, as its receivers do.
const (
	firstBackoff, longestBackoff = time.Second, 5 * time.Minute
	// claimFor outlasts an attempt. If its node dies, another repeats the attempt after this.
	claimFor = 3 * outbound.Timeout
	// giveUpAfter is how long a notice may wait for its destination.
	giveUpAfter = 72 * time.Hour
	// shutdownGrace lets an attempt finish and be recorded, so that a restart does not repeat it.
	shutdownGrace = 2 * time.Second
)

type notice struct {
	Key
	revision, attempts int64
	alert              []byte
}

// Deliver sends a destination its notices that are due, and stops at the first that fails.
// The notices of one alert go in order; a stuck one holds up no other alert's.
func (b *Board) Deliver(ctx context.Context, to *Destination, log *slog.Logger) error {
	for ctx.Err() == nil {
		var n notice
		err := b.db.QueryRow(ctx, `
			SELECT name, subject, revision, attempts, alert FROM alert_outbox o WHERE destination = $1 AND due_at <= $2
			AND NOT EXISTS (SELECT 1 FROM alert_outbox e WHERE e.destination = o.destination AND e.name = o.name AND e.subject = o.subject AND e.revision < o.revision)
			ORDER BY due_at, revision LIMIT 1`, to.id, time.Now().UnixMilli()).Scan(&n.Name, &n.Subject, &n.revision, &n.attempts, &n.alert)
		if err != nil {
			return db.Optional(err)
		}
		failure, err := b.attempt(ctx, to, n)
		if failure != nil {
			log.Warn("an alert was not delivered, and will be sent again", "to", to.place, "alert", n.Name, "attempts", n.attempts+1, "error", failure)
			wake.Sleep(ctx, askedWait(failure))
		}
		if failure != nil || err != nil {
			return err
		}
	}
	return nil
}

// attempt claims a notice, unless another node has, sends it and records the outcome. failure is the destination's, and err the database's.
func (b *Board) attempt(ctx context.Context, to *Destination, n notice) (failure, err error) {
	var alert Alert
	if err := json.Unmarshal(n.alert, &alert); err != nil {
		return nil, err
	}
	sending, stopSending := outbound.Lingering(ctx, shutdownGrace)
	defer stopSending()
	recording, stopRecording := outbound.Lingering(ctx, 2*shutdownGrace)
	defer stopRecording()
	const which = ` WHERE destination = $1 AND name = $2 AND subject = $3 AND revision = $4 AND attempts = $5`
	change := func(statement string, args ...any) (int64, error) {
		return b.db.Exec(recording, statement+which, append([]any{to.id, string(n.Name), n.Subject, n.revision, n.attempts}, args...)...)
	}
	claimed, err := change(`UPDATE alert_outbox SET attempts = attempts + 1, due_at = $6`, time.Now().Add(claimFor).UnixMilli())
	if err != nil || claimed == 0 {
		return nil, err
	}
	backoff := min(firstBackoff<<min(n.attempts, 16), longestBackoff)
	n.attempts++
	if failure = to.send(sending, alert); failure == nil {
		_, err = change(`DELETE FROM alert_outbox`)
	} else {
		_, err = change(`UPDATE alert_outbox SET due_at = $6`, time.Now().Add(max(backoff, askedWait(failure))).UnixMilli())
	}
	return failure, err
}

func askedWait(failure error) time.Duration {
	if refusal, ok := errors.AsType[*outbound.Refusal](failure); ok {
		return min(refusal.RetryAfter, longestBackoff)
	}
	return 0
}

// DropStale gives up the notices that have waited too long, those of entries that left the config included.
func (b *Board) DropStale(ctx context.Context, log *slog.Logger) error {
	dropped, err := b.db.Exec(ctx, `DELETE FROM alert_outbox WHERE queued_at < $1`, time.Now().Add(-giveUpAfter).UnixMilli())
	if dropped > 0 {
		log.Error("gave up alerts that their destination never accepted", "notices", dropped, "after", giveUpAfter)
	}
	return err
}
