package db_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
)

func TestNodesThatStartTogetherMigrateOnce(t *testing.T) {
	location := dbtest.Postgres(t)
	results := make(chan error, 5)
	for range cap(results) {
		go func() {
			d, err := db.Open(t.Context(), location)
			if err == nil {
				err = d.Close()
			}
			results <- err
		}()
	}
	for range cap(results) {
		require.NoError(t, <-results)
	}
	var repeats int
	err := dbtest.Open(t, location).QueryRow(t.Context(), `SELECT count(*) - count(DISTINCT version_id) FROM dizgin_schema`).Scan(&repeats)
	require.NoError(t, err)
	require.Zero(t, repeats)
}

func TestANewerDatabaseIsRefusedUntouched(t *testing.T) {
	dbtest.Locations(t, func(t *testing.T, location string) {
		d := dbtest.Open(t, location)
		exec(t, d, `INSERT INTO dizgin_schema (version_id, is_applied) VALUES (9999, TRUE)`)
		require.NoError(t, d.Close())
		before, _ := os.ReadFile(location) // nil for PostgreSQL
		for range 2 {
			_, err := db.Open(t.Context(), location)
			require.ErrorContains(t, err, "newer Dizgin (schema 9999")
		}
		after, _ := os.ReadFile(location)
		require.Equal(t, before, after)
	})
}
