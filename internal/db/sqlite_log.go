package db

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// Sizes of SQLite's write-ahead log, in pages of 4 KiB.
const (
	// foldAt is where the log is folded into the file. SQLite's own 1,000 would copy a page that keeps changing more often.
	foldAt = 4000
	// logLimit is where writes pause, for at most logPatience, until the log's readers have moved on.
	logLimit    = 12_000
	logPatience = 500 * time.Millisecond

	logCheckEvery = 20 * time.Millisecond
)

// keepLog folds the write-ahead log into the file. Left to SQLite, the commit that fills
// the log would do that, and hold up all others for a sixth of a busy node's time.
// A fold that fails loses nothing, and the writer meets the same fault and reports it.
func (d *DB) keepLog() {
	for trimAt := logLimit; ; {
		select {
		case <-d.life.Done():
			return
		case <-d.file.written:
		}
		switch pages, folded := checkpoint(d.checkpointer, "NOOP"); {
		case d.Damaged():
			return
		case pages < foldAt:
			trimAt = logLimit
		case pages >= trimAt:
			// If a long reader such as a backup outlasts this attempt, it should not stall every commit.
			trimAt = 2 * pages
			d.withWriter(emptyLog)
		case folded < pages:
			d.foldLog()
		}
		time.Sleep(logCheckEvery)
	}
}

// foldLog leaves only the last few pages for the writer's turn. The log is reused only if all of it is folded when a write begins.
func (d *DB) foldLog() {
	checkpoint(d.checkpointer, "PASSIVE")
	d.withWriter(func(writer *sql.Conn) { checkpoint(writer, "PASSIVE") })
}

// emptyLog waits for the log's readers. SQLite reuses the log only at a moment
// when nobody reads from it, and under steady load no such moment comes by itself.
func emptyLog(writer *sql.Conn) {
	ctx := context.Background()
	// Many short attempts, since one long one waits for a read slot that new readers keep taking.
	_, _ = writer.ExecContext(ctx, `PRAGMA busy_timeout = 5`)
	defer func() { _, _ = writer.ExecContext(ctx, `PRAGMA busy_timeout = 5000`) }()
	for end := time.Now().Add(logPatience); time.Now().Before(end); {
		if pages, _ := checkpoint(writer, "TRUNCATE"); pages == 0 {
			return
		}
	}
}

// foldForGood leaves everything in the file, or says why not. Only Close may follow it.
// It ends keepLog first, since SQLite skips a fold that meets another.
func (d *DB) foldForGood(ctx context.Context) error {
	d.end()
	d.background.Wait()
	var busy, pages, folded int
	err := d.writer.QueryRowContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &pages, &folded)
	if err == nil && busy != 0 {
		return errors.New("the log is in use, so it could not be folded into the file")
	}
	return err
}

func (d *DB) withWriter(work func(*sql.Conn)) {
	if writer, err := d.writer.Conn(d.life); err == nil {
		defer writer.Close()
		work(writer)
	}
}

// rowReader is a *sql.DB or a *sql.Conn.
type rowReader interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// checkpoint gives the pages in the log and how many of them are in the file too, or zeros if it fails.
func checkpoint(conn rowReader, mode string) (pages, folded int) {
	var busy int
	_ = conn.QueryRowContext(context.Background(), `PRAGMA wal_checkpoint(`+mode+`)`).Scan(&busy, &pages, &folded)
	return pages, folded
}
