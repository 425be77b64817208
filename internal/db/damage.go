package db

import (
	"errors"
	"fmt"
	"log/slog"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/dizgin/dizgin/internal/problem"
)

// ErrDamaged is what a caller is told once the database is known to be damaged. Unlike an outage, it does not pass.
var ErrDamaged = problem.New(problem.Unavailable, "database_damaged",
	"The database is damaged, so this node changes nothing and starts no calls. Its log says what was found, and what to do.")

// damageError is damage that this package has found by itself.
type damageError struct{ error }

func damagef(format string, args ...any) error { return damageError{fmt.Errorf(format, args...)} }

// IsDamage reports whether err says that stored data is corrupt or gone.
func IsDamage(err error) bool {
	_, found := errors.AsType[damageError](err)
	code := sqliteCode(err) & 0xff
	// PostgreSQL's codes are for corrupt data, a corrupt index and a missing file.
	return found || code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB || postgresState(err, "XX001", "XX002", "58P01")
}

// Damaged reports whether this process has met damage. From then on, reads are still tried and writes are refused.
func (d *DB) Damaged() bool { return d.damaged.Load() }

// Notice marks the database as damaged if err says so. Its own connections tell it of every error, those of reads too.
func (d *DB) Notice(err error) {
	if !IsDamage(err) || d.damaged.Swap(true) {
		return
	}
	advice := "stop every node, then repair what PostgreSQL's log names, or restore a backup into a new database"
	if !d.Shared() {
		advice = "stop the server, then " + restoreAdvice(d.file.path)
	}
	slog.Error("the database is damaged; this node now changes nothing and starts no calls", "cause", err, "advice", advice)
}

func restoreAdvice(path string) string {
	return fmt.Sprintf("move %s and its -wal and -shm files aside, and restore a backup by copying it to that name", path)
}
