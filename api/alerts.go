package api

import (
	"context"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/runs/observe/alerts"
)

func (a nodeAPI) alertRoutes(to *API) {
	handle(to, op("GET /alerts", "list-alerts", "List alerts, newest first"), a.listAlerts)
}

type alertsInput struct {
	Status string `query:"status" enum:"firing,cleared,all" doc:"firing by default."`
	Tenant string `query:"tenant"`
	Paging
}

func (a nodeAPI) listAlerts(ctx context.Context, who auth.Principal, in *alertsInput) (listing.Page[alerts.Alert], error) {
	return a.alerts.List(ctx, who, alerts.Filter{Status: in.Status, Tenant: in.Tenant, Paging: in.paging()})
}
