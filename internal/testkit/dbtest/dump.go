package dbtest

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Dump gives a PostgreSQL database as pg_dump writes it, in plain SQL.
func Dump(t testing.TB, location string) []byte {
	t.Helper()
	sibling, err := filepath.EvalSymlinks(initdb())
	require.NoError(t, err)
	written, err := exec.Command(filepath.Join(filepath.Dir(sibling), "pg_dump"), "--inserts", "--no-owner", "--no-privileges", location).Output()
	require.NoError(t, err)
	var dump []byte
	for line := range bytes.Lines(written) {
		// These lines are commands to psql.
		if !bytes.HasPrefix(line, []byte(`\restrict`)) && !bytes.HasPrefix(line, []byte(`\unrestrict`)) {
			dump = append(dump, line...)
		}
	}
	return dump
}

// Load returns the URL of a new database that holds a Dump.
func Load(t testing.TB, dump []byte) string {
	t.Helper()
	location := Postgres(t)
	require.NoError(t, administer(location, string(dump)))
	return location
}
