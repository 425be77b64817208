package db

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/wake"
)

// ErrOutcomeUnknown is returned by a write whose connection broke during COMMIT, if its context
// ended before the database could be asked whether the commit landed.
var ErrOutcomeUnknown = problem.New(problem.Unavailable, "outcome_unknown",
	"The database was lost while this change was being saved. Check whether it took effect before you repeat it.")

// deadlockAttempts bounds how often one transaction may be chosen as a deadlock's victim.
const deadlockAttempts = 10

// session is the driver's connection beneath a Tx, for the statements that each database runs in its own way.
type session interface {
	insert(ctx context.Context, statement *Insert, rows [][]any) error
	update(ctx context.Context, statement *Update, rows [][]any) (missed []int, err error)
	expect(ctx context.Context, otherwise func() error, query string, args []any) error
	// lost reports whether the connection has broken.
	lost() bool
}

// Tx is a write transaction, for one goroutine. Once a statement has failed, so does all that
// follows it, on both databases.
type Tx struct {
	db      *DB
	sql     *sql.Tx
	session session
	after   []func()
}

// Write runs f in one transaction and returns once that is durable. After a deadlock f runs
// again, so it must change nothing outside the transaction except through AfterCommit.
func (d *DB) Write(ctx context.Context, f func(*Tx) error) error {
	for attempt := 1; ; attempt++ {
		after, err := d.transact(ctx, f)
		if err == nil {
			for _, hook := range after {
				hook()
			}
			return nil
		}
		if !isDeadlock(err) || attempt == deadlockAttempts {
			return err
		}
	}
}

// Exec is a Write of one statement. It returns the number of rows that it changed.
func (d *DB) Exec(ctx context.Context, query string, args ...any) (affected int64, err error) {
	err = d.Write(ctx, func(tx *Tx) (err error) {
		affected, err = tx.Exec(ctx, query, args...)
		return err
	})
	return affected, err
}

func (d *DB) transact(ctx context.Context, f func(*Tx) error) (after []func(), err error) {
	if d.Damaged() {
		return nil, ErrDamaged
	}
	conn, err := d.writer.Conn(ctx)
	if err != nil {
		return nil, d.outage(ctx, err)
	}
	defer conn.Close()
	began := time.Now()
	t := &Tx{db: d}
	if err := conn.Raw(func(c any) error { t.session = c.(session); return nil }); err != nil {
		return nil, err
	}
	err = t.run(conn, f)
	if err != nil {
		lost := t.session.lost()
		if doubt, ok := errors.AsType[*unansweredCommit](err); ok {
			conn.Close()
			err = d.findOutcome(ctx, doubt)
		}
		if err != nil && (lost || isOutage(err) || IsDamage(err)) && !errors.Is(err, ErrOutcomeUnknown) {
			return nil, d.outage(ctx, err)
		}
		if err != nil {
			return nil, err
		}
	}
	if observe := d.onCommit.Load(); observe != nil {
		(*observe)(time.Since(began))
	}
	if d.file != nil {
		wake.Up(d.file.written)
	}
	return t.after, nil
}

func (t *Tx) run(conn *sql.Conn, f func(*Tx) error) (err error) {
	// It takes no context, since a caller that goes away must not cut a COMMIT short.
	if t.sql, err = conn.BeginTx(context.Background(), nil); err != nil {
		return err
	}
	defer func() { _ = t.sql.Rollback() }() // After Commit it does nothing.
	if err := f(t); err != nil {
		return err
	}
	return t.sql.Commit()
}

// Exec runs a statement and returns the number of rows that it changed.
func (t *Tx) Exec(ctx context.Context, query string, args ...any) (affected int64, err error) {
	result, err := t.sql.ExecContext(ctx, query, portableArgs(args)...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// Query reads rows. Close them before the next statement.
func (t *Tx) Query(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return t.sql.QueryContext(ctx, query, portableArgs(args)...)
}

// QueryRow reads one row.
func (t *Tx) QueryRow(ctx context.Context, query string, args ...any) *sql.Row {
	return t.sql.QueryRowContext(ctx, query, portableArgs(args)...)
}

// Insert adds rows. On PostgreSQL they travel with the next statement or the commit, which then
// reports their error, so their bytes must stay unchanged until the transaction ends.
func (t *Tx) Insert(ctx context.Context, statement *Insert, rows [][]any) error {
	if len(rows) == 0 {
		return nil
	}
	return t.session.insert(ctx, statement, rows)
}

// Update changes rows, locking them in key order, and returns the ascending indexes of those that
// matched nothing. Rows with the same key apply in the order given.
func (t *Tx) Update(ctx context.Context, statement *Update, rows [][]any) (missed []int, err error) {
	if len(rows) == 0 {
		return nil, nil
	}
	return t.session.update(ctx, statement, rows)
}

// Expect fails the transaction with otherwise's error unless the query finds a row.
// On PostgreSQL it costs no round trip: the next statement that waits for an answer, or the commit, reports it.
func (t *Tx) Expect(ctx context.Context, otherwise func() error, query string, args ...any) error {
	return t.session.expect(ctx, otherwise, query, portableArgs(args))
}

// AfterCommit runs hook once the transaction is durable, before Write or Commit returns.
// A hook must not wait for the Batcher that runs it.
func (t *Tx) AfterCommit(hook func()) { t.after = append(t.after, hook) }

// ForUpdate is the suffix that makes a SELECT lock its rows.
func (t *Tx) ForUpdate() string { return t.db.dialect.forUpdate }

// SQL is a PostgreSQL transaction, for libraries that bring their own SQL, such as River.
func (t *Tx) SQL() *sql.Tx { return t.sql }

// errOutage marks a write that failed through no fault of its own and changed nothing.
var errOutage = problem.New(problem.Unavailable, "database_unavailable",
	"The database cannot be written to just now, so nothing was changed. Try again shortly.")

// outage marks the database as down, unless it was the caller that gave up, or waiting would not help.
func (d *DB) outage(ctx context.Context, cause error) error {
	if IsDamage(cause) {
		return fmt.Errorf("%w (%w)", ErrDamaged, cause)
	}
	if ctx.Err() != nil {
		return errors.Join(ctx.Err(), cause)
	}
	d.markDown(cause)
	return fmt.Errorf("%w (%w)", errOutage, cause)
}
