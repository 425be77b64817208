package db

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	// answerTimeout is how long a silent server is waited for before the connection counts as lost.
	answerTimeout = 30 * time.Second
	// maxQueued is about what a socket takes in one write. The server's idle timeout does not run
	// between the statements of a pipeline, so a node must not be able to freeze half way through one.
	maxQueued = 256 << 10
)

type postgresConnector struct{ driver.Connector }

func (c postgresConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &postgresConn{Conn: conn.(*stdlib.Conn), id: rand.Text()}, nil
}

// postgresConn is a writer's connection. Statements whose result nobody waits for are queued and
// sent with the next that needs an answer, so an update and any number of inserts take two round trips.
type postgresConn struct {
	*stdlib.Conn
	id     string
	number int64 // of the current transaction

	queue  *pgx.Batch
	queued int // bytes
	// unanswered is set while the queue holds something whose answer must be known before COMMIT leaves:
	// the mark (see readMark), or an expectation.
	unanswered bool
	failed     error
}

func (c *postgresConn) BeginTx(context.Context, driver.TxOptions) (driver.Tx, error) {
	c.number++
	c.queue, c.queued, c.unanswered, c.failed = &pgx.Batch{}, 0, true, nil
	c.queue.Queue("BEGIN")
	c.queue.Queue(writeMark, c.id, c.number)
	return c, nil
}

func (c *postgresConn) fail(err error) error {
	c.failed = cmp.Or(c.failed, err)
	return c.failed
}

func (c *postgresConn) flush(ctx context.Context) error {
	if c.failed != nil || c.queue.Len() == 0 {
		return c.failed
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	queue := c.queue
	c.queue, c.queued, c.unanswered = &pgx.Batch{}, 0, false
	return c.fail(c.Conn.Conn().SendBatch(ctx, queue).Close())
}

// enqueue adds a statement of that many bytes, after sending what would not fit beside it.
func (c *postgresConn) enqueue(ctx context.Context, size int, query string, args ...any) *pgx.QueuedQuery {
	if c.queued+size > maxQueued {
		_ = c.flush(ctx) // a failure is kept in c.failed
	}
	c.queued += size
	return c.queue.Queue(query, args...)
}

func (c *postgresConn) ExecContext(ctx context.Context, query string, named []driver.NamedValue) (driver.Result, error) {
	args, size := make([]any, len(named)), 0
	for i, arg := range named {
		args[i] = arg.Value
		size += sizeOf(arg.Value)
	}
	var affected int64
	c.enqueue(ctx, size, query, args...).Exec(func(tag pgconn.CommandTag) error {
		affected = tag.RowsAffected()
		return nil
	})
	err := c.flush(ctx)
	return driver.RowsAffected(affected), err
}

func (c *postgresConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if err := c.flush(ctx); err != nil {
		return nil, err
	}
	rows, err := c.Conn.QueryContext(ctx, query, args)
	return rows, c.fail(err)
}

func (c *postgresConn) Commit() error {
	ctx := context.Background()
	if c.failed == nil && c.idle() && c.queue.Len() == 2 {
		return nil // only what BeginTx queued
	}
	if c.unanswered || c.queued > maxQueued {
		_ = c.flush(ctx)
	}
	if c.failed != nil {
		return errors.Join(c.failed, c.Rollback())
	}
	c.queue.Queue("COMMIT").Exec(func(tag pgconn.CommandTag) error {
		if tag.String() != "COMMIT" {
			return pgx.ErrTxCommitRollback
		}
		return nil
	})
	err := c.flush(ctx)
	if err == nil {
		return nil
	}
	_ = c.Rollback()
	if c.lost() {
		return &unansweredCommit{connection: c.id, number: c.number, cause: err}
	}
	return err
}

func (c *postgresConn) Rollback() error {
	c.queue = &pgx.Batch{}
	conn := c.Conn.Conn()
	if c.lost() || c.idle() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
	defer cancel()
	_, err := conn.Exec(ctx, "ROLLBACK")
	if err != nil {
		conn.Close(ctx)
	}
	return err
}

func (c *postgresConn) lost() bool { return c.Conn.Conn().IsClosed() }

// idle reports whether the server has no transaction open for this connection.
func (c *postgresConn) idle() bool { return c.Conn.Conn().PgConn().TxStatus() == 'I' }

// IsValid keeps a broken connection out of the pool.
func (c *postgresConn) IsValid() bool { return !c.lost() }

func (c *postgresConn) insert(ctx context.Context, statement *Insert, rows [][]any) error {
	arrays, size, err := statement.arrays(rows)
	if err != nil {
		return c.fail(err)
	}
	c.enqueue(ctx, size, statement.postgres, arrays...)
	return c.failed
}

func (c *postgresConn) expect(ctx context.Context, otherwise func() error, query string, args []any) error {
	c.enqueue(ctx, 0, query, args...).Exec(func(tag pgconn.CommandTag) error {
		if tag.RowsAffected() == 0 {
			_ = c.fail(otherwise()) // Told of it, pgx would prepare the whole pipeline's statements anew.
		}
		return nil
	})
	c.unanswered = true
	return c.failed
}

func (c *postgresConn) update(ctx context.Context, statement *Update, rows [][]any) (missed []int, err error) {
	rounds, err := statement.rounds(rows)
	if err != nil {
		return nil, c.fail(err)
	}
	matched := make([]bool, len(rows))
	for _, round := range rounds {
		chosen := make([][]any, len(round))
		for i, index := range round {
			chosen[i] = rows[index]
		}
		arrays, size, err := statement.arrays(chosen)
		if err != nil {
			return nil, c.fail(err)
		}
		c.enqueue(ctx, size, statement.postgres, arrays...).Query(func(result pgx.Rows) error {
			var ordinal int64
			_, err := pgx.ForEachRow(result, []any{&ordinal}, func() error {
				matched[round[ordinal-1]] = true
				return nil
			})
			return err
		})
	}
	if err := c.flush(ctx); err != nil {
		return nil, err
	}
	for i, ok := range matched {
		if !ok {
			missed = append(missed, i)
		}
	}
	return missed, nil
}
