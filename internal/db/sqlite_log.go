package db

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// Sizes of SQLite's write-ahead log, in pages of 4 KiB.
const (
	// checkpointAt is where a checkpoint copies the log into the file. SQLite's own 1,000 would copy a page that keeps changing more often.
	checkpointAt = 4000
	// logLimit is where writes pause, for at most longestLogWait, until the log's readers have moved on.
	logLimit       = 12_000
	longestLogWait = 500 * time.Millisecond

	logCheckEvery = 20 * time.Millisecond
)

// runCheckpoints copies the write-ahead log into the file. Left to SQLite, the commit that fills
// the log would do that, and hold up all others for a sixth of a busy node's time.
// A checkpoint that fails loses nothing, and the writer meets the same fault and reports it.
func (d *DB) runCheckpoints() {
	for trimAt := logLimit; ; {
		select {
		case <-d.life.Done():
			return
		case <-d.file.written:
		}
		switch pages, copied := checkpoint(d.checkpointer, "NOOP"); {
		case d.Damaged():
			return
		case pages < checkpointAt:
			trimAt = logLimit
		case pages >= trimAt:
			// If a long reader such as a backup outlasts this attempt, it should not stall every commit.
			trimAt = 2 * pages
			d.withWriter(emptyLog)
		case copied < pages:
			d.checkpointInTwoSteps()
		}
		time.Sleep(logCheckEvery)
	}
}

// checkpointInTwoSteps copies most of the log while writes go on, and the last few pages while they wait.
// SQLite reuses the log only if all of it has been copied when a write begins.
func (d *DB) checkpointInTwoSteps() {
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
	for end := time.Now().Add(longestLogWait); time.Now().Before(end); {
		if pages, _ := checkpoint(writer, "TRUNCATE"); pages == 0 {
			return
		}
	}
}

// finalCheckpoint leaves everything in the file, or says why not. Only Close may follow it.
// It ends runCheckpoints first, since SQLite skips a checkpoint that meets another.
func (d *DB) finalCheckpoint(ctx context.Context) error {
	d.end()
	d.background.Wait()
	var busy, pages, copied int
	err := d.writer.QueryRowContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &pages, &copied)
	if err == nil && busy != 0 {
		return errors.New("the log is in use, so it could not be written into the file")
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
func checkpoint(conn rowReader, mode string) (pages, copied int) {
	var busy int
	_ = conn.QueryRowContext(context.Background(), `PRAGMA wal_checkpoint(`+mode+`)`).Scan(&busy, &pages, &copied)
	return pages, copied
}
