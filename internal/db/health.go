package db

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"time"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/wake"
)

// Healthy reports whether writes are working. It turns false when one meets an outage, such as a
// full disk or a lost server, and true again by itself. After damage it stays false.
func (d *DB) Healthy() bool { return !d.Damaged() && !d.down.Load() && d.stalled.Load() == 0 }

// IsAway reports whether a read failed because the database cannot be reached.
func (d *DB) IsAway(err error) bool {
	_, cut := errors.AsType[*net.OpError](err)
	return !d.Healthy() || isOutage(err) || cut || errors.Is(err, io.ErrUnexpectedEOF)
}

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
			_, err := d.Exec(d.life, d.dialect.probe)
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

// ErrDamaged is what a caller is told once the database is known to be damaged. Unlike an outage, it does not pass.
var ErrDamaged = problem.New(problem.Unavailable, "database_damaged",
	"The database is damaged, so this node changes nothing and starts no calls. Its log says what was found, and what to do.")

// damageError is damage that this package has found by itself.
type damageError struct{ error }

func damagef(format string, args ...any) error { return damageError{fmt.Errorf(format, args...)} }

// IsDamage reports whether err says that stored data is corrupt or gone.
func IsDamage(err error) bool {
	_, found := errors.AsType[damageError](err)
	code := sqliteCode(err) & 0xff
	// PostgreSQL's codes are for corrupt data, a corrupt index and a missing file.
	return found || code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB || postgresState(err, "XX001", "XX002", "58P01")
}

// Damaged reports whether this process has met damage. From then on, reads are still tried and writes are refused.
func (d *DB) Damaged() bool { return d.damaged.Load() }

// Notice marks the database as damaged if err says so. Its own connections tell it of every error, those of reads too.
func (d *DB) Notice(err error) {
	if !IsDamage(err) || d.damaged.Swap(true) {
		return
	}
	advice := "stop every node, then repair what PostgreSQL's log names, or restore a backup into a new database"
	if !d.Shared() {
		advice = "stop the server, then " + restoreAdvice(d.file.path)
	}
	slog.Error("the database is damaged; this node now changes nothing and starts no calls", "cause", err, "advice", advice)
}

func restoreAdvice(path string) string {
	return fmt.Sprintf("move %s and its -wal and -shm files aside, and restore a backup by copying it to that name", path)
}
