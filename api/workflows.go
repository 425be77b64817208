package api

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/httpx/door"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/runs/catalog"
	"github.com/dizgin/dizgin/runs/workflow"
)

// workflowAPI publishes and reads workflows.
type workflowAPI struct{ workflows *catalog.Workflows }

func (a workflowAPI) workflowRoutes(to *API) {
	handleRaw(to, op("POST /workflows", "publish-workflow", "Publish a workflow; the same text gives the same version"),
		content{yamlType: ""}, content{jsonType: catalog.Version{}}, a.publish)
	handle(to, op("GET /workflows", "list-workflows", "List each workflow's active version, or else its latest"), a.listWorkflows)
	handle(to, op("GET /workflows/{name}/versions", "list-versions", "List a workflow's versions, newest first"), a.listVersions)
	handle(to, op("GET /workflows/{name}", "get-workflow", "Get a version with its text"), a.getWorkflow)
	handleRaw(to, op("GET /workflows/{name}/source", "get-source", "Get a version's YAML, byte for byte"), nil, content{yamlType: json.RawMessage{}}, a.getSource)
	handle(to, op("GET /workflows/{name}/diagram", "get-diagram", "Draw a version's steps, handoffs and delegations"), a.getDiagram)
	handle(to, op("GET /workflows/{name}/diff", "diff-versions", "Compare two versions"), a.diff)
	handle(to, op("POST /workflows/{name}/activate", "activate-version", "Send new runs to a version; an older one is the rollback"), a.activate)
}

// WorkflowPath is embedded in the input of a route under /workflows/{name}.
type WorkflowPath struct {
	Name string `path:"name" doc:"A workflow's name."`
}

type publishInput struct {
	Activate bool   `query:"activate" default:"true" doc:"With false it is stored, and only runs that name its version use it."`
	File     string `query:"file" default:"workflow.yaml" maxLength:"255" doc:"The name that errors give the text."`
}

func (a workflowAPI) publish(w http.ResponseWriter, r *http.Request, who auth.Principal, in *publishInput) error {
	source, err := door.ReadBody(w, r, door.MaxBodyBytes)
	if err != nil {
		return err
	}
	version, err := a.workflows.Publish(r.Context(), who, in.File, source, in.Activate)
	if err != nil {
		return err
	}
	return sendJSON(w, version)
}

func (a workflowAPI) listWorkflows(ctx context.Context, who auth.Principal, _ *none) (listing.Page[catalog.Version], error) {
	return whole(a.workflows.List(ctx, who))
}

func (a workflowAPI) listVersions(ctx context.Context, who auth.Principal, in *WorkflowPath) (listing.Page[catalog.Version], error) {
	return whole(a.workflows.Versions(ctx, who, in.Name))
}

type versionInput struct {
	WorkflowPath
	Version string `query:"version" doc:"Default: the active one."`
}

type workflowText struct {
	Name        string `json:"name"`
	Version     string `json:"version"`
	Description string `json:"description,omitempty"`
	Source      string `json:"source" doc:"The YAML, as UTF-8 with plain line ends."`
}

func (a workflowAPI) getWorkflow(ctx context.Context, who auth.Principal, in *versionInput) (workflowText, error) {
	definition, err := a.workflows.Definition(ctx, who, in.Name, in.Version)
	if err != nil {
		return workflowText{}, err
	}
	return workflowText{definition.Name, definition.Version, definition.Description, definition.Text()}, nil
}

func (a workflowAPI) getSource(w http.ResponseWriter, r *http.Request, who auth.Principal, in *versionInput) error {
	definition, err := a.workflows.Definition(r.Context(), who, in.Name, in.Version)
	if err == nil {
		send(w, yamlType, definition.Source)
	}
	return err
}

type drawing struct {
	workflow.Diagram
	Mermaid string `json:"mermaid" doc:"The same as a Mermaid flowchart."`
}

func (a workflowAPI) getDiagram(ctx context.Context, who auth.Principal, in *versionInput) (drawing, error) {
	definition, err := a.workflows.Definition(ctx, who, in.Name, in.Version)
	if err != nil {
		return drawing{}, err
	}
	diagram := definition.Diagram()
	return drawing{diagram, diagram.Mermaid()}, nil
}

type diffInput struct {
	WorkflowPath
	From string `query:"from" doc:"Default: the active version."`
	To   string `query:"to" doc:"Default: the active version."`
}

type versionDiff struct {
	From     string   `json:"from"`
	To       string   `json:"to"`
	Diff     string   `json:"diff" doc:"A unified diff; empty if the texts differ only in line ends or encoding."`
	Warnings []string `json:"warnings,omitempty" doc:"What to know before to replaces from."`
}

func (a workflowAPI) diff(ctx context.Context, who auth.Principal, in *diffInput) (versionDiff, error) {
	from, err := a.workflows.Definition(ctx, who, in.Name, in.From)
	if err != nil {
		return versionDiff{}, err
	}
	to, err := a.workflows.Definition(ctx, who, in.Name, in.To)
	if err != nil {
		return versionDiff{}, err
	}
	return versionDiff{from.Version, to.Version, workflow.Diff(from, to), workflow.ChangeWarnings(from, to)}, nil
}

type activateRequest struct {
	Version string `json:"version"`
	Reason  string `json:"reason,omitempty" doc:"Why, in up to 2,000 characters; kept in the audit log."`
}

type activateInput struct {
	WorkflowPath
	Body activateRequest
}

func (a workflowAPI) activate(ctx context.Context, who auth.Principal, in *activateInput) (catalog.Version, error) {
	return a.workflows.Activate(ctx, who, in.Name, in.Body.Version, in.Body.Reason)
}
