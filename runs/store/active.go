package store

import (
	"context"
	"errors"

	"github.com/dizgin/dizgin/internal/db"
)

// ErrNotActive refuses a start whose AssumesActive was wrong.
var ErrNotActive = errors.New("another version has been activated")

// expectActive refuses the starts that guessed wrong.
func expectActive(ctx context.Context, tx *db.Tx, batch []*Commit) error {
	checked := map[[2]string]bool{}
	for _, c := range batch {
		guess := [2]string{c.Workflow, c.Version}
		if !c.change.AssumesActive || checked[guess] {
			continue
		}
		checked[guess] = true
		if err := tx.Expect(ctx, func() error {
			return db.Refuse(batch, ErrNotActive, func(c *Commit) bool { return c.change.AssumesActive && guess == [2]string{c.Workflow, c.Version} })
		}, `SELECT 1 FROM workflows WHERE name = $1 AND active_version = $2`, c.Workflow, c.Version); err != nil {
			return err
		}
	}
	return nil
}
