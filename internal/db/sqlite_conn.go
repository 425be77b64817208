package db

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"regexp"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// keptStatements bounds the prepared statements of one connection.
const keptStatements = 256

type sqliteConnector struct {
	driver.Connector
	notice func(error)
}

func (c sqliteConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		c.notice(err)
		return nil, err
	}
	kept, err := simplelru.NewLRU(keptStatements, func(_ string, s driverStmt) { s.Close() })
	return &sqliteConn{driverConn: conn.(driverConn), kept: kept, notice: c.notice}, err
}

type driverConn interface {
	driver.Conn
	driver.SessionResetter
	driver.Validator
}

// sqliteConn keeps statements prepared, where the driver alone would parse each one on every use.
// Without that, the benchmark row step-latency loses 19% of its speed, and gateway-rate 9%.
type sqliteConn struct {
	driverConn
	kept   *simplelru.LRU[string, driverStmt]
	notice func(error)
	inTx   bool
	// reading is true while a result is open. Another statement would reset it or evict it.
	reading bool
	// failed is the transaction's first error. After some errors SQLite rolls back by itself, and
	// a later statement would then be committed alone.
	failed error
}

type driverStmt interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// bareLimit finds a LIMIT for each value of which SQLite would plan the statement anew. For a sum it does not.
var bareLimit = regexp.MustCompile(`(?i)LIMIT\s+\$\d+`)

func (c *sqliteConn) statement(query string) (driverStmt, error) {
	if c.failed != nil {
		return nil, c.failed
	}
	if c.reading {
		return nil, c.fail(errors.New("the rows of the previous query are still open"))
	}
	if s, ok := c.kept.Get(query); ok {
		return s, nil
	}
	prepared, err := c.Prepare(bareLimit.ReplaceAllString(query, "$0 + 0"))
	if err != nil {
		return nil, c.fail(err)
	}
	s := prepared.(driverStmt)
	c.kept.Add(query, s)
	return s, nil
}

func (c *sqliteConn) fail(err error) error {
	if err != nil {
		c.notice(err)
	}
	if c.inTx && c.failed == nil {
		c.failed = err
	}
	return err
}

// interruptible drops cancellation inside a transaction, where an interrupt costs the connection.
func (c *sqliteConn) interruptible(ctx context.Context) context.Context {
	if c.inTx {
		return context.Background()
	}
	return ctx
}

func (c *sqliteConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	s, err := c.statement(query)
	if err != nil {
		return nil, err
	}
	result, err := s.ExecContext(c.interruptible(ctx), args)
	return result, c.fail(err)
}

func (c *sqliteConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	s, err := c.statement(query)
	if err != nil {
		return nil, err
	}
	rows, err := s.QueryContext(c.interruptible(ctx), args)
	if err != nil {
		return nil, c.fail(err)
	}
	c.reading = true
	return sqliteRows{rows, c}, nil
}

type sqliteRows struct {
	driver.Rows
	conn *sqliteConn
}

func (r sqliteRows) Next(into []driver.Value) error {
	err := r.Rows.Next(into)
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	return r.conn.fail(err)
}

func (r sqliteRows) Close() error {
	r.conn.reading = false
	return r.conn.fail(r.Rows.Close())
}

func (c *sqliteConn) BeginTx(_ context.Context, options driver.TxOptions) (driver.Tx, error) {
	begin := "BEGIN IMMEDIATE"
	if options.ReadOnly {
		begin = "BEGIN"
	}
	_, err := c.ExecContext(context.Background(), begin, nil)
	c.inTx = err == nil
	return c, err
}

func (c *sqliteConn) Commit() error {
	if _, err := c.ExecContext(context.Background(), "COMMIT", nil); err != nil {
		_ = c.Rollback() // fails only if SQLite has rolled back already
		return err
	}
	c.inTx = false
	return nil
}

func (c *sqliteConn) Rollback() error {
	c.inTx, c.failed = false, nil
	_, err := c.ExecContext(context.Background(), "ROLLBACK", nil)
	return err
}

func (c *sqliteConn) Close() error {
	c.kept.Purge()
	return c.driverConn.Close()
}

func (c *sqliteConn) lost() bool { return false }

func (c *sqliteConn) insert(_ context.Context, statement *Insert, rows [][]any) error {
	_, err := c.execForEachRow(&statement.bulk, rows)
	return c.fail(err)
}

func (c *sqliteConn) update(_ context.Context, statement *Update, rows [][]any) ([]int, error) {
	missed, err := c.execForEachRow(&statement.bulk, rows)
	return missed, c.fail(err)
}

func (c *sqliteConn) expect(ctx context.Context, otherwise func() error, query string, args []any) error {
	named := make([]driver.NamedValue, len(args))
	for i, arg := range args {
		named[i] = driver.NamedValue{Ordinal: i + 1, Value: arg}
	}
	rows, err := c.QueryContext(ctx, query, named)
	if err != nil {
		return err
	}
	defer rows.Close()
	if err = rows.Next(make([]driver.Value, len(rows.Columns()))); errors.Is(err, io.EOF) {
		return c.fail(otherwise())
	}
	return err
}

// execForEachRow runs the statement for every row and returns the indexes of those that changed nothing.
func (c *sqliteConn) execForEachRow(b *bulk, rows [][]any) (missed []int, err error) {
	s, err := c.statement(b.sqlite)
	if err != nil {
		return nil, err
	}
	args := make([]driver.NamedValue, len(b.columns))
	for n, row := range rows {
		for i := range args {
			args[i].Ordinal = i + 1
			if args[i].Value, err = b.value(row, i); err != nil {
				return nil, err
			}
		}
		result, err := s.ExecContext(context.Background(), args)
		if err != nil {
			return nil, err
		}
		if changed, _ := result.RowsAffected(); changed == 0 {
			missed = append(missed, n)
		}
	}
	return missed, nil
}
