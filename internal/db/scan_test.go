package db_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
)

func TestAStoredTimeComesBackInUTCAndZeroOrNullIsNone(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		want := time.Date(2027, 1, 31, 9, 0, 0, 5e6, time.UTC)
		at, zero, null := time.Time{}, want, want
		row := d.QueryRow(t.Context(), `SELECT CAST($1 AS BIGINT), 0, NULL`, want.UnixMilli())
		require.NoError(t, row.Scan(db.Time(&at), db.Time(&zero), db.Time(&null)))
		require.Equal(t, []time.Time{want, {}, {}}, []time.Time{at, zero, null})
	})
}
