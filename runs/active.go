package runs

import (
	"context"
	"errors"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/runs/workflow"
)

var errNotActive = errors.New("another version has been activated")

// withVersion calls start with that version of a workflow, or with none given the active one. guessed says that its commit must check that.
func (s *Service) withVersion(ctx context.Context, name, version string, start func(w *workflow.Workflow, guessed bool) (*Commit, error)) (*Commit, error) {
	var tried *workflow.Workflow
	var failure error
	if guess, ok := s.active.Load(name); ok && version == "" {
		tried = guess.(*workflow.Workflow)
		var commit *Commit
		if commit, failure = start(tried, true); failure == nil || errors.Is(failure, db.ErrOutcomeUnknown) {
			return commit, failure
		}
	}
	w, err := s.resolve(ctx, name, version)
	if err != nil {
		return nil, err
	}
	// Only a wrong guess earns a second try. With the right one, the failure may even have come after the commit.
	if tried != nil && tried.Version == w.Version && !errors.Is(failure, errNotActive) {
		return nil, failure
	}
	if version == "" {
		s.active.Store(name, w)
	}
	return start(w, false)
}

// expectActive refuses the starts that guessed wrong.
func expectActive(ctx context.Context, tx *db.Tx, batch []*Commit) error {
	checked := map[versionKey]bool{}
	for _, c := range batch {
		guess := versionKey{c.Workflow, c.Version}
		if !c.change.guessed || checked[guess] {
			continue
		}
		checked[guess] = true
		if err := tx.Expect(ctx, func() error {
			return db.Refuse(batch, errNotActive, func(c *Commit) bool { return c.change.guessed && guess == versionKey{c.Workflow, c.Version} })
		}, `SELECT 1 FROM workflows WHERE name = $1 AND active_version = $2`, guess.name, guess.version); err != nil {
			return err
		}
	}
	return nil
}
