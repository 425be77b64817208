package db

import (
	"log/slog"
	"time"

	"github.com/dizgin/dizgin/internal/wake"
)

// Healthy reports whether writes are working. It turns false when one meets an outage, such as a
// full disk or a lost server, and true again by itself. After damage it stays false.
func (d *DB) Healthy() bool { return !d.Damaged() && !d.down.Load() && d.stalled.Load() == 0 }

func (d *DB) markDown(cause error) {
	if d.life.Err() != nil || d.down.Swap(true) {
		return
	}
	slog.Error("the database cannot be written to; retrying", "cause", cause)
	wake.Up(d.outages)
}

// probeOutages finds the end of each outage. A server that has stopped admitting work may have
// no write of its own that would.
func (d *DB) probeOutages() {
	for {
		select {
		case <-d.life.Done():
			return
		case <-d.outages:
		}
		var wait backoff
		for !d.Damaged() && wait.sleep(d.life.Done()) {
			err := d.Write(d.life, func(t *Tx) error {
				_, err := t.Exec(d.life, d.dialect.probe)
				return err
			})
			// A full disk may take the probe's one page and still refuse a batch.
			if err == nil && d.stalled.Load() == 0 {
				d.down.Store(false)
				slog.Info("the database can be written to again")
				break
			}
		}
	}
}

// backoff doubles from 10 ms to half a second. Its zero value is ready.
type backoff struct{ last time.Duration }

// sleep returns false if stop closed first.
func (b *backoff) sleep(stop <-chan struct{}) bool {
	b.last = min(max(2*b.last, 10*time.Millisecond), 500*time.Millisecond)
	select {
	case <-stop:
		return false
	case <-time.After(b.last):
		return true
	}
}
