package db

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	postgresReaders = 12
	postgresWriters = 8
	connectTimeout  = 5 * time.Second

	// A node that freezes inside a transaction loses its locks after five seconds. Commits are
	// synced even where the server's default is not to.
	sessionSettings = `SET idle_in_transaction_session_timeout = '5s'; SET jit = off;
		SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';`
	// Writes find rows by key. Each is planned once, and must use its index even if the table is
	// still empty then.
	writerSessionSettings = sessionSettings + `SET enable_seqscan = off; SET plan_cache_mode = force_generic_plan;
		SET default_transaction_isolation = 'read committed'`

	migrationLock = 0x64697a67696e // "dizgin"
)

// postgresServer is this node's link to a PostgreSQL database.
type postgresServer struct {
	config *pgx.ConnConfig
	node   string
	hints  hints
}

func (d *DB) openPostgres(ctx context.Context, location string) error {
	if err := d.connectPostgres(location); err != nil {
		return err
	}
	if err := d.migratePostgres(ctx); err != nil {
		return fmt.Errorf("open the database %s on %s: %w", d.server.config.Database, d.server.config.Host, err)
	}
	return nil
}

func (d *DB) connectPostgres(location string) error {
	config, err := pgx.ParseConfig(location)
	if err != nil {
		// The parser's message may quote the password.
		return errors.New("the database URL is not valid: write postgres://USER:PASSWORD@HOST:PORT/NAME, " +
			"with special characters percent-encoded, and check its options and the files that they name")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "dizgin")
	keepsConnection := config.OnPgError
	config.OnPgError = func(conn *pgconn.PgConn, err *pgconn.PgError) bool {
		d.Notice(err)
		return keepsConnection(conn, err)
	}
	d.dialect = postgresDialect
	d.server = &postgresServer{config: config, node: rand.Text()}
	d.reader = withPoolSize(stdlib.OpenDB(*config, onConnect(sessionSettings)), postgresReaders)
	d.writer = withPoolSize(sql.OpenDB(postgresConnector{stdlib.GetConnector(*config, onConnect(writerSessionSettings))}), postgresWriters)
	return nil
}

func onConnect(settings string) stdlib.OptionOpenDB {
	return stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, settings)
		if err != nil {
			conn.Close(ctx)
		}
		return err
	})
}

func (d *DB) migratePostgres(ctx context.Context) error {
	var encoding string
	if err := d.QueryRow(ctx, `SHOW server_encoding`).Scan(&encoding); err != nil {
		return err
	}
	if encoding != "UTF8" {
		return fmt.Errorf("its encoding is %s: create it with ENCODING 'UTF8'", encoding)
	}
	behind, err := d.needsMigration(ctx)
	if err == nil && behind {
		err = d.Exclusively(ctx, func() error {
			if behind, err := d.needsMigration(ctx); err != nil || !behind {
				return err
			}
			if err := d.awaitOlderNodes(ctx); err != nil {
				return err
			}
			if _, err := d.reader.ExecContext(ctx, createMarks); err != nil {
				return err
			}
			return d.dialect.migrate(ctx, d.reader)
		})
	}
	if err != nil {
		return err
	}
	_, err = d.reader.ExecContext(ctx, dropOldMarks)
	return err
}

// Exclusively runs a change of schema while no other node runs one.
func (d *DB) Exclusively(ctx context.Context, change func() error) error {
	if !d.Shared() {
		return change()
	}
	conn, err := pgx.ConnectConfig(ctx, d.server.config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx) // which releases the lock
	if _, err := conn.Exec(ctx, `SELECT pg_advisory_lock($1)`, int64(migrationLock)); err != nil {
		return err
	}
	return change()
}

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
