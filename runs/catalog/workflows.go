// Package catalog keeps the published versions of workflows, and which of each is active. A version never changes.
package catalog

import (
	"context"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/audit"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/llm"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/tools"
	"github.com/dizgin/dizgin/killswitch"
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

// Workflows is what people do with workflows: publish, activate and read them.
type Workflows struct {
	db        *db.DB
	versions  *Versions
	providers *llm.Providers
	tools     *tools.Set
	switches  *killswitch.Board
	now       func() time.Time
}

// NewWorkflows checks what is published against those providers and tools.
func NewWorkflows(d *db.DB, versions *Versions, providers *llm.Providers, toolset *tools.Set, switches *killswitch.Board, now func() time.Time) *Workflows {
	return &Workflows{d, versions, providers, toolset, switches, now}
}

// Publish stores a workflow, if it is valid on this server, and may activate it. The same text gives the same version.
// file is the name that errors give it.
func (c *Workflows) Publish(ctx context.Context, who auth.Principal, file string, source []byte, activate bool) (Version, error) {
	if err := who.Require(auth.Publish); err != nil {
		return Version{}, err
	}
	w, err := workflow.Parse(file, source)
	if err == nil {
		err = w.Check(Configured{c.providers, c.tools, c.now()})
	}
	if err != nil {
		return Version{}, problem.New(problem.Invalid, "invalid_workflow", "%v", err)
	}
	var warnings []string
	if active, err := c.versions.Resolve(ctx, w.Name, ""); err == nil {
		warnings = workflow.ChangeWarnings(active, w)
	}
	if err := c.db.Write(ctx, func(tx *db.Tx) error {
		added, err := tx.Exec(ctx, `INSERT INTO workflow_versions (name, version, source, created_at, created_by) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING`,
			w.Name, w.Version, source, c.now().UnixMilli(), who.Name)
		if err == nil && added > 0 {
			err = audit.Record(ctx, tx, audit.Entry{At: c.now(), By: who, Action: "workflow.publish", Subject: w.Name, After: map[string]string{"version": w.Version}})
		}
		if err != nil || !activate {
			return err
		}
		return c.activate(ctx, tx, who, w.Name, w.Version, "")
	}); err != nil {
		return Version{}, err
	}
	version, err := c.describe(ctx, w.Name, w.Version)
	version.Warnings = warnings
	return version, err
}

// Activate sends new runs to a version. Activating an older one is the rollback; runs under way keep their own.
func (c *Workflows) Activate(ctx context.Context, who auth.Principal, name, version, reason string) (Version, error) {
	if err := who.Require(auth.Publish); err != nil {
		return Version{}, err
	}
	w, err := c.versions.Get(ctx, name, version)
	if err != nil {
		return Version{}, err
	}
	if err := w.Check(Configured{c.providers, c.tools, c.now()}); err != nil {
		return Version{}, errUnsuited(err)
	}
	if err := c.db.Write(ctx, func(tx *db.Tx) error { return c.activate(ctx, tx, who, name, version, reason) }); err != nil {
		return Version{}, err
	}
	return c.describe(ctx, name, version)
}

func (c *Workflows) activate(ctx context.Context, tx *db.Tx, who auth.Principal, name, version, reason string) error {
	var before string
	err := tx.QueryRow(ctx, `SELECT active_version FROM workflows WHERE name = $1`+tx.ForUpdate(), name).Scan(&before)
	if before == version || db.Optional(err) != nil {
		return err
	}
	if _, err := tx.Exec(ctx, `
		INSERT INTO workflows (name, active_version, activated_at) VALUES ($1, $2, $3)
		ON CONFLICT (name) DO UPDATE SET active_version = excluded.active_version, activated_at = excluded.activated_at`,
		name, version, c.now().UnixMilli()); err != nil {
		return err
	}
	return audit.Record(ctx, tx, audit.Entry{
		At: c.now(), By: who, Action: "workflow.activate", Subject: name, Reason: reason,
		Before: map[string]string{"version": before}, After: map[string]string{"version": version},
	})
}

const selectVersions = `
	SELECT v.name, v.version, w.name IS NOT NULL, v.created_at, v.created_by
	FROM workflow_versions v LEFT JOIN workflows w ON w.name = v.name AND w.active_version = v.version`

func scanVersion(row db.Scanner) (v Version, err error) {
	err = row.Scan(&v.Name, &v.Version, &v.Active, db.Time(&v.CreatedAt), &v.CreatedBy)
	return v, err
}

func (c *Workflows) describe(ctx context.Context, name, version string) (Version, error) {
	return scanVersion(c.db.QueryRow(ctx, selectVersions+` WHERE v.name = $1 AND v.version = $2`, name, version))
}

// List gives each workflow's active version, or its latest if none is active.
func (c *Workflows) List(ctx context.Context, who auth.Principal) ([]Version, error) {
	if err := who.Require(auth.ReadFigures); err != nil {
		return nil, err
	}
	return db.All(ctx, c.db, scanVersion, selectVersions+`
		WHERE v.version = COALESCE(
			(SELECT active_version FROM workflows WHERE name = v.name),
			(SELECT version FROM workflow_versions WHERE name = v.name ORDER BY created_at DESC, version LIMIT 1))
		ORDER BY v.name`)
}

// Versions lists a workflow's versions, newest first.
func (c *Workflows) Versions(ctx context.Context, who auth.Principal, name string) ([]Version, error) {
	if err := who.Require(auth.ReadFigures); err != nil {
		return nil, err
	}
	versions, err := db.All(ctx, c.db, scanVersion, selectVersions+` WHERE v.name = $1 ORDER BY v.created_at DESC, v.version`, name)
	if err == nil && len(versions) == 0 {
		err = c.versions.errNoWorkflow(ctx, name)
	}
	return versions, err
}

// Definition returns a version of a workflow, or with none given the active one. It holds prompts, so viewers may not read it.
func (c *Workflows) Definition(ctx context.Context, who auth.Principal, name, version string) (*workflow.Workflow, error) {
	if err := who.Require(auth.ReadWorkflows); err != nil {
		return nil, err
	}
	return c.versions.Resolve(ctx, name, version)
}

// Writes lists the tools of a workflow that change something, which a comparison would do once for every run.
func (c *Workflows) Writes(ctx context.Context, who auth.Principal, name, version string) ([]string, error) {
	definition, err := c.Definition(ctx, who, name, version)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(definition.Tools()), func(name string) bool {
		tool, err := c.tools.Tool(name)
		return err == nil && tool.Effect == tools.Read
	}), nil
}

// RollbackFrom gives the version to activate in place of one that is active: the last that was
// active before it and that no kill switch covers. It is empty if there is none, or if that version is not active.
func (c *Workflows) RollbackFrom(ctx context.Context, who auth.Principal, name, version string) (string, error) {
	if err := who.Require(auth.Publish); err != nil {
		return "", err
	}
	activations, err := audit.List(ctx, c.db, who, audit.Filter{Action: "workflow.activate", Subject: name}, listing.Paging{})
	if err != nil || len(activations.Items) == 0 || gjson.GetBytes(activations.Items[0].After, "version").Str != version {
		return "", err
	}
	for _, activation := range activations.Items {
		earlier := gjson.GetBytes(activation.Before, "version").Str
		if earlier != version && c.switches.View().Match(killswitch.Target{Workflow: name, Version: earlier}) == nil {
			return earlier, nil
		}
	}
	return "", nil
}
