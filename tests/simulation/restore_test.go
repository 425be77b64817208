package simulation

import (
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
)

// backup is a file, with what the schedule knew of the review queue when it was taken.
type backup struct {
	path     string
	items    []item
	approved map[string]bool
	restored time.Time
}

func (s *schedule) backUp() {
	s.backup = backup{path: filepath.Join(s.t.TempDir(), "backup.db"), items: slices.Clone(s.items), approved: maps.Clone(s.approved)}
	require.NoError(s.t, db.BackUp(ctx, s.location, s.backup.path))
}

// restore loses both nodes and the database. The tools keep all that was done since the backup.
func (s *schedule) restore() {
	for place, n := range s.nodes {
		s.crash(n)
		s.nodes[place] = nil
	}
	location := s.backup.path
	if s.options.DB.Shared() {
		location = dbtest.Postgres(s.t)
		_, err := db.Move(ctx, s.backup.path, location)
		require.NoError(s.t, err)
	}
	s.open(location)
	s.items, s.approved, s.backup.restored = s.backup.items, s.backup.approved, *s.now
	s.boot(0)
	s.boot(1)
	restored, _, err := s.nodes[0].Store.NoteRestore(ctx)
	require.NoError(s.t, err)
	require.True(s.t, restored)
	s.faults["restore"]++
}
