package db

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql/driver"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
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
	begun  bool
	failed error
}

func (c *postgresConn) BeginTx(context.Context, driver.TxOptions) (driver.Tx, error) {
	c.number++
	c.queue, c.queued, c.begun, c.failed = &pgx.Batch{}, 0, false, nil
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
	c.queue, c.queued, c.begun = &pgx.Batch{}, 0, true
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
	if !c.begun && c.queue.Len() == 2 && c.failed == nil {
		return nil // only what BeginTx queued
	}
	// The mark must be known to be in place before COMMIT leaves; see readMark.
	if !c.begun || c.queued > maxQueued {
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
		return &doubtfulCommit{connection: c.id, number: c.number, cause: err}
	}
	return err
}

func (c *postgresConn) Rollback() error {
	c.queue = &pgx.Batch{}
	conn := c.Conn.Conn()
	if c.lost() || conn.PgConn().TxStatus() == 'I' {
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

// rounds orders the indexes of rows by key. One statement changes a row only once, so a key's
// second row goes into a second round.
func (u *Update) rounds(rows [][]any) ([][]int, error) {
	keys, order := make([]string, len(rows)), make([]int, len(rows))
	for i, row := range rows {
		key, err := u.value(row, 0)
		if err != nil {
			return nil, err
		}
		keys[i], _ = key.(string)
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(keys[a], keys[b]), a-b) })
	var rounds [][]int
	round := 0
	for i, index := range order {
		if round++; i == 0 || keys[index] != keys[order[i-1]] {
			round = 0
		}
		if round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[round] = append(rounds[round], index)
	}
	return rounds, nil
}

// arrays turns rows into one array for each column, and says about how many bytes they hold.
func (b *bulk) arrays(rows [][]any) (arrays []any, size int, err error) {
	arrays = make([]any, len(b.columns))
	values := make([]any, len(rows)*len(b.columns))
	for i := range b.columns {
		array := values[i*len(rows) : (i+1)*len(rows)]
		for n, row := range rows {
			if array[n], err = b.value(row, i); err != nil {
				return nil, 0, err
			}
			size += sizeOf(array[n])
		}
		arrays[i] = pgtype.FlatArray[any](array)
	}
	return arrays, size, nil
}

func sizeOf(value any) int {
	switch v := value.(type) {
	case string:
		return len(v)
	case []byte:
		return len(v)
	}
	return 8
}
