package db

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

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
	kept, err := simplelru.NewLRU(keptStatements, func(_ string, s *statement) { s.prepared.Close() })
	return &sqliteConn{driverConn: conn.(driverConn), kept: kept, notice: c.notice}, err
}

type driverConn interface {
	driver.Conn
	driver.SessionResetter
	driver.Validator
}

// sqliteConn keeps statements prepared, where the driver alone would parse each one on every use.
type sqliteConn struct {
	driverConn
	kept   *simplelru.LRU[string, *statement]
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

type statement struct {
	prepared driverStmt
	// sources holds, for each "?" in the text, the index of its argument.
	sources []int
	bound   []driver.NamedValue
}

var placeholders = regexp.MustCompile(`'[^']*'|--[^\n]*|(?i:LIMIT\s+)?\$\d+|\?`)

// prepare turns $N into "?", which the driver binds without looking up a name.
func (c *sqliteConn) prepare(query string) (*statement, error) {
	s := &statement{}
	prepared, err := c.Prepare(placeholders.ReplaceAllStringFunc(query, func(token string) string {
		if token[0] == '\'' || token[0] == '-' {
			return token
		}
		limit, n := "", len(s.sources)+1 // goose writes "?" itself
		if before, digits, numbered := strings.Cut(token, "$"); numbered {
			limit = before
			n, _ = strconv.Atoi(digits)
		}
		s.sources = append(s.sources, n-1)
		s.bound = append(s.bound, driver.NamedValue{Ordinal: len(s.sources)})
		if limit != "" {
			return limit + "? + 0" // SQLite plans a statement anew for each value of a bare LIMIT ?
		}
		return "?"
	}))
	if err != nil {
		return nil, err
	}
	s.prepared = prepared.(driverStmt)
	return s, nil
}

func (c *sqliteConn) statement(query string) (*statement, error) {
	if c.failed != nil {
		return nil, c.failed
	}
	if c.reading {
		return nil, c.fail(errors.New("the rows of the previous query are still open"))
	}
	if s, ok := c.kept.Get(query); ok {
		return s, nil
	}
	s, err := c.prepare(query)
	if err != nil {
		return nil, c.fail(err)
	}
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

// bind gives the statement with its arguments in place. Unbind it after use.
func (c *sqliteConn) bind(query string, args []driver.NamedValue) (*statement, error) {
	s, err := c.statement(query)
	if err != nil {
		return nil, err
	}
	for i, source := range s.sources {
		if source < 0 || source >= len(args) {
			return nil, c.fail(fmt.Errorf("the statement uses $%d but has %d arguments", source+1, len(args)))
		}
		s.bound[i].Value = args[source].Value
	}
	return s, nil
}

// unbind lets go of the arguments, which may be large.
func (s *statement) unbind() {
	for i := range s.bound {
		s.bound[i].Value = nil
	}
}

// interruptible drops cancellation inside a transaction, where an interrupt costs the connection.
func (c *sqliteConn) interruptible(ctx context.Context) context.Context {
	if c.inTx {
		return context.Background()
	}
	return ctx
}

func (c *sqliteConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	s, err := c.bind(query, args)
	if err != nil {
		return nil, err
	}
	defer s.unbind()
	result, err := s.prepared.ExecContext(c.interruptible(ctx), s.bound)
	return result, c.fail(err)
}

func (c *sqliteConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	s, err := c.bind(query, args)
	if err != nil {
		return nil, err
	}
	defer s.unbind()
	rows, err := s.prepared.QueryContext(c.interruptible(ctx), s.bound)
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
	_, err := c.each(&statement.bulk, rows)
	return c.fail(err)
}

func (c *sqliteConn) update(_ context.Context, statement *Update, rows [][]any) ([]int, error) {
	missed, err := c.each(&statement.bulk, rows)
	return missed, c.fail(err)
}

func (c *sqliteConn) expect(ctx context.Context, otherwise func() error, query string, args []any) error {
	named := make([]driver.NamedValue, len(args))
	for i, arg := range args {
		named[i].Value = arg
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

// each runs the statement for every row and returns the indexes of those that changed nothing.
func (c *sqliteConn) each(b *bulk, rows [][]any) (missed []int, err error) {
	s, err := c.statement(b.sqlite)
	if err != nil {
		return nil, err
	}
	defer s.unbind()
	for n, row := range rows {
		for i, source := range s.sources {
			if s.bound[i].Value, err = b.value(row, source); err != nil {
				return nil, err
			}
		}
		result, err := s.prepared.ExecContext(context.Background(), s.bound)
		if err != nil {
			return nil, err
		}
		if changed, _ := result.RowsAffected(); changed == 0 {
			missed = append(missed, n)
		}
	}
	return missed, nil
}
