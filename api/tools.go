package api

import (
	"context"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/runs/query"
)

// toolAPI says which tools there are, and how each is guarded.
type toolAPI struct{ tools *query.Tools }

func (a toolAPI) toolRoutes(to *API) {
	handle(to, op("GET /tools", "list-tools", "List the tools that are configured or were called, with their calls, cost, gate and kill switches"), a.listTools)
}

type listToolsInput struct {
	CostScope
	Name string         `query:"name" doc:"Only the names that contain this, in any case."`
	Show query.ToolView `query:"show" enum:"gated,ungated_writes" doc:"Default: all."`
	Paging
}

func (a toolAPI) listTools(ctx context.Context, who auth.Principal, in *listToolsInput) (query.ToolList, error) {
	q, err := in.query()
	if err != nil {
		return query.ToolList{}, err
	}
	return a.tools.List(ctx, who, query.ToolFilter{Source: q.Source, Days: q.Days, Name: in.Name, Show: in.Show, Paging: in.paging()})
}
