package db_test

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
)

// The limit holds for the whole process, so this test must not be parallel.
func TestACommitThatTheDiskCutsShortIsAppliedOnceLater(t *testing.T) {
	path := dbtest.SQLite(t)
	d := openThings(t, path)
	addThings(t, d, []any{"large", 0, true, make([]byte, 8<<20)}) // takes the log past any other file's size
	log, err := os.Stat(path + "-wal")
	require.NoError(t, err)
	var usual syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	free := func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual)) }
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(log.Size()) + 100, Max: usual.Max}))
	defer free()

	b := db.NewBatcher(d, insertIDs)
	defer b.Close()
	result := make(chan error, 1)
	go func() { result <- b.Commit("held") }()
	eventually(t, func() bool { return !d.Healthy() })
	require.Len(t, things(t, d), 1, "reads go on")
	require.Empty(t, result)
	free()
	require.NoError(t, <-result)
	eventually(t, d.Healthy)
	require.NoError(t, d.Close())
	require.Len(t, things(t, dbtest.Open(t, path)), 2)
}
