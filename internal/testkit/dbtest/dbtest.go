// Package dbtest gives each test a fresh database, on SQLite and on PostgreSQL.
//
// PostgreSQL is the server that DIZGIN_TEST_POSTGRES names, or else one that the test binary
// starts on loopback when it first needs it and that stops when the binary exits, however it exits.
package dbtest

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/testkit/testenv"
)

// ServerVariable names the variable that holds the URL of a PostgreSQL server for tests to share.
const ServerVariable = "DIZGIN_TEST_POSTGRES"

// Each runs test with a migrated database of each kind.
func Each(t *testing.T, test func(t *testing.T, d *db.DB)) {
	t.Helper()
	Locations(t, func(t *testing.T, location string) { test(t, Open(t, location)) })
}

// Locations runs test with the location of an empty database of each kind.
func Locations(t *testing.T, test func(t *testing.T, location string)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, Postgres(t)) })
}

// Open opens a database until the test ends.
func Open(t testing.TB, location string) *db.DB {
	t.Helper()
	d, err := db.Open(t.Context(), location)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return d
}

// SQLite returns the path of a database that does not exist yet.
func SQLite(t testing.TB) string { return filepath.Join(t.TempDir(), "dizgin.db") }

var sharedServer = sync.OnceValues(Launch)

// Postgres returns the URL of an empty database that is dropped when the test ends.
func Postgres(t testing.TB) string {
	t.Helper()
	server := os.Getenv(ServerVariable)
	if server == "" {
		requirePostgres(t)
		own, err := sharedServer()
		require.NoError(t, err)
		server = own.URL
	}
	name := "test_" + strings.ToLower(rand.Text())
	require.NoError(t, administer(server, "CREATE DATABASE "+name))
	t.Cleanup(func() { require.NoError(t, administer(server, "DROP DATABASE "+name+" WITH (FORCE)")) })
	location, err := url.Parse(server)
	require.NoError(t, err)
	location.Path = name
	return location.String()
}

// Private starts a PostgreSQL server that the test may stop and crash.
func Private(t testing.TB) *Server {
	t.Helper()
	requirePostgres(t)
	server, err := Launch()
	require.NoError(t, err)
	t.Cleanup(server.Remove)
	return server
}

func requirePostgres(t testing.TB) {
	t.Helper()
	if !Installed() {
		testenv.Missing(t, "PostgreSQL")
	}
}

func administer(server, statement string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, server)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}
