package db

import "modernc.org/sqlite"

// Translate lets tests create tables as a migration would.
func (d *DB) Translate(migration string) string {
	return string(d.dialect.translate([]byte(migration)))
}

// LogLimit is the size at which SQLite's write-ahead log is emptied.
const LogLimit = logLimit * 4096

// KeptStatements bounds the statements that one connection keeps.
const KeptStatements = keptStatements

// Postgres is the statement as PostgreSQL gets it.
func (u *Update) Postgres() string { return u.postgres }

// Queued counts the items that wait for the next batch.
func (b *Batcher[T]) Queued() int { return len(b.queue) }

// OnParse calls parsed whenever SQLite compiles something in this connection, also behind the driver's back.
func (t *Tx) OnParse(parsed func()) error {
	conn := t.session.(*sqliteConn).driverConn.(sqlite.AuthorizerRegisterer)
	return conn.RegisterAuthorizer(func(sqlite.AuthorizerActionCode, string, string, string, string) sqlite.AuthorizerReturnCode {
		parsed()
		return 0
	})
}

// Stir makes the next item go through the queue, as it does on a node that is not quiet.
func (b *Batcher[T]) Stir() { b.lastSize.Store(2) }
