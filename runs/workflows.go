package runs

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/dizgin/dizgin/internal/audit"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/suggest"
	"github.com/dizgin/dizgin/runs/workflow"
)

// Version is one immutable text of a workflow.
type Version struct {
	Name      string    `json:"name"`
	Version   string    `json:"version"`
	Active    bool      `json:"active" doc:"New runs use the active version."`
	CreatedAt time.Time `json:"created_at"`
	CreatedBy string    `json:"created_by"`
	Warnings  []string  `json:"warnings,omitempty" doc:"Given when it is published."`
}

type versionKey struct{ name, version string }

// Publish stores a workflow, if it is valid on this server, and may activate it. The same text gives the same version.
// file is the name that errors give it.
func (s *Service) Publish(ctx context.Context, who auth.Principal, file string, source []byte, activate bool) (Version, error) {
	if err := who.Require(auth.Publish); err != nil {
		return Version{}, err
	}
	w, err := workflow.Parse(file, source)
	if err == nil {
		err = w.Check(Catalog{s.Providers, s.Tools, s.Now()})
	}
	if err != nil {
		return Version{}, problem.New(problem.Invalid, "invalid_workflow", "%v", err)
	}
	var warnings []string
	if active, err := s.resolve(ctx, w.Name, ""); err == nil {
		warnings = workflow.ChangeWarnings(active, w)
	}
	if err := s.DB.Write(ctx, func(tx *db.Tx) error {
		added, err := tx.Exec(ctx, `INSERT INTO workflow_versions (name, version, source, created_at, created_by) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING`,
			w.Name, w.Version, source, s.Now().UnixMilli(), who.Name)
		if err == nil && added > 0 {
			err = audit.Record(ctx, tx, audit.Entry{At: s.Now(), By: who, Action: "workflow.publish", Subject: w.Name, After: map[string]string{"version": w.Version}})
		}
		if err != nil || !activate {
			return err
		}
		return s.activate(ctx, tx, who, w.Name, w.Version, "")
	}); err != nil {
		return Version{}, err
	}
	version, err := s.describe(ctx, w.Name, w.Version)
	version.Warnings = warnings
	return version, err
}

// Activate sends new runs to a version. Activating an older one is the rollback; runs under way keep their own.
func (s *Service) Activate(ctx context.Context, who auth.Principal, name, version, reason string) (Version, error) {
	if err := who.Require(auth.Publish); err != nil {
		return Version{}, err
	}
	w, err := s.version(ctx, name, version)
	if err != nil {
		return Version{}, err
	}
	if err := w.Check(Catalog{s.Providers, s.Tools, s.Now()}); err != nil {
		return Version{}, errUnsuited(err)
	}
	if err := s.DB.Write(ctx, func(tx *db.Tx) error { return s.activate(ctx, tx, who, name, version, reason) }); err != nil {
		return Version{}, err
	}
	return s.describe(ctx, name, version)
}

func (s *Service) activate(ctx context.Context, tx *db.Tx, who auth.Principal, name, version, reason string) error {
	var before string
	err := tx.QueryRow(ctx, `SELECT active_version FROM workflows WHERE name = $1`+tx.ForUpdate(), name).Scan(&before)
	if before == version || err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	if _, err := tx.Exec(ctx, `
		INSERT INTO workflows (name, active_version, activated_at) VALUES ($1, $2, $3)
		ON CONFLICT (name) DO UPDATE SET active_version = excluded.active_version, activated_at = excluded.activated_at`,
		name, version, s.Now().UnixMilli()); err != nil {
		return err
	}
	return audit.Record(ctx, tx, audit.Entry{
		At: s.Now(), By: who, Action: "workflow.activate", Subject: name, Reason: reason,
		Before: map[string]string{"version": before}, After: map[string]string{"version": version},
	})
}

const selectVersions = `
	SELECT v.name, v.version, w.name IS NOT NULL, v.created_at, v.created_by
	FROM workflow_versions v LEFT JOIN workflows w ON w.name = v.name AND w.active_version = v.version`

func scanVersion(row db.Scanner) (v Version, err error) {
	var created int64
	err = row.Scan(&v.Name, &v.Version, &v.Active, &created, &v.CreatedBy)
	v.CreatedAt = timeOf(created)
	return v, err
}

func (s *Service) describe(ctx context.Context, name, version string) (Version, error) {
	return scanVersion(s.DB.QueryRow(ctx, selectVersions+` WHERE v.name = $1 AND v.version = $2`, name, version))
}

// Workflows lists each workflow's active version, or its latest if none is active.
func (s *Service) Workflows(ctx context.Context, who auth.Principal) ([]Version, error) {
	if err := who.Require(auth.ReadFigures); err != nil {
		return nil, err
	}
	return db.All(ctx, s.DB, scanVersion, selectVersions+`
		WHERE v.version = COALESCE(
			(SELECT active_version FROM workflows WHERE name = v.name),
			(SELECT version FROM workflow_versions WHERE name = v.name ORDER BY created_at DESC, version LIMIT 1))
		ORDER BY v.name`)
}

// Versions lists a workflow's versions, newest first.
func (s *Service) Versions(ctx context.Context, who auth.Principal, name string) ([]Version, error) {
	if err := who.Require(auth.ReadFigures); err != nil {
		return nil, err
	}
	versions, err := db.All(ctx, s.DB, scanVersion, selectVersions+` WHERE v.name = $1 ORDER BY v.created_at DESC, v.version`, name)
	if err == nil && len(versions) == 0 {
		err = s.errNoWorkflow(ctx, name)
	}
	return versions, err
}

// Definition returns a version of a workflow, or with none given the active one. It holds prompts, so viewers may not read it.
func (s *Service) Definition(ctx context.Context, who auth.Principal, name, version string) (*workflow.Workflow, error) {
	if err := who.Require(auth.ReadWorkflows); err != nil {
		return nil, err
	}
	return s.resolve(ctx, name, version)
}

func (s *Service) resolve(ctx context.Context, name, version string) (*workflow.Workflow, error) {
	if version == "" {
		err := s.DB.QueryRow(ctx, `SELECT active_version FROM workflows WHERE name = $1`, name).Scan(&version)
		if errors.Is(err, sql.ErrNoRows) {
			return nil, s.errNoWorkflow(ctx, name)
		} else if err != nil {
			return nil, err
		}
	}
	return s.version(ctx, name, version)
}

func (s *Service) errNoWorkflow(ctx context.Context, name string) error {
	names, err := db.All(ctx, s.DB, db.Value[string], `SELECT name FROM workflows`)
	if err != nil {
		return err
	}
	return problem.New(problem.NotFound, "workflow_not_found", "No workflow named %q is active%s", name, cmp.Or(suggest.Hint(name, names), "; publish one, or activate a stored version"))
}

func (s *Service) version(ctx context.Context, name, version string) (*workflow.Workflow, error) {
	key := versionKey{name, version}
	if w, ok := s.versions.Get(key); ok {
		return w, nil
	}
	var source []byte
	err := s.DB.QueryRow(ctx, `SELECT source FROM workflow_versions WHERE name = $1 AND version = $2`, name, version).Scan(&source)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, problem.New(problem.NotFound, "workflow_not_found", "Workflow %q has no version %q.", name, version)
	} else if err != nil {
		return nil, err
	}
	w, err := workflow.Parse(name+"@"+version, source)
	if err != nil {
		return nil, fmt.Errorf("read a stored workflow: %w", err)
	}
	s.versions.Add(key, w)
	return w, nil
}
