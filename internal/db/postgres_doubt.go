package db

import (
	"context"
	"fmt"
)

// Every transaction first writes its number to its connection's row in dizgin_commits. If the
// answer to COMMIT is lost, that row says whether it landed. pg_xact_status cannot: after a crash
// the server may give the id of a transaction that left no trace to another one.
const (
	createMarks = `CREATE TABLE IF NOT EXISTS dizgin_commits (
		connection text PRIMARY KEY, number bigint NOT NULL, at timestamptz NOT NULL DEFAULT now()) WITH (fillfactor = 50)`
	writeMark = `INSERT INTO dizgin_commits (connection, number) VALUES ($1, $2)
		ON CONFLICT (connection) DO UPDATE SET number = excluded.number, at = excluded.at`
	// As a write, this waits until the transaction in doubt has ended one way or the other.
	readMark = `INSERT INTO dizgin_commits (connection, number) VALUES ($1, 0)
		ON CONFLICT (connection) DO UPDATE SET at = excluded.at RETURNING number`
	dropOldMarks = `DELETE FROM dizgin_commits WHERE at < now() - interval '30 days'`
)

// unansweredCommit is the error of a COMMIT that was sent and not answered.
type unansweredCommit struct {
	connection string
	number     int64
	cause      error
}

func (e *unansweredCommit) Error() string { return "commit: " + e.cause.Error() }

// findOutcome returns nil if the commit landed, and otherwise why not. It waits for the server.
func (d *DB) findOutcome(ctx context.Context, doubt *unansweredCommit) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.life, cancel)()
	var wait backoff
	for {
		var number int64
		err := d.readCommitMark(ctx, doubt.connection, &number)
		if err == nil && number == doubt.number {
			return nil
		}
		if err == nil {
			return doubt.cause
		}
		if ctx.Err() == nil {
			d.markDown(err)
		}
		if !wait.sleep(ctx.Done()) {
			return fmt.Errorf("%w (%w)", ErrOutcomeUnknown, doubt.cause)
		}
	}
}

// readCommitMark asks even for a caller that has just gone away: its AfterCommit hooks depend on the answer.
func (d *DB) readCommitMark(ctx context.Context, connection string, number *int64) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), connectTimeout)
	defer cancel()
	return d.reader.QueryRowContext(ctx, readMark, connection).Scan(number)
}
