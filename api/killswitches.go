package api

import (
	"context"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/killswitch"
	"github.com/dizgin/dizgin/runs"
)

func (a *API) switchRoutes() {
	handle(a, op("POST /killswitches", "set-killswitch", "Set a kill switch; once this returns, the node sends no matching call"), a.setSwitch)
	handle(a, op("GET /killswitches", "list-killswitches", "List the active kill switches, or their history, newest first"), a.listSwitches)
	handle(a, op("GET /killswitches/preview", "preview-killswitch", "Count and list the open runs that a kill switch would hit"), a.previewSwitch)
	handle(a, op("DELETE /killswitches/{id}", "lift-killswitch", "Lift a kill switch; lifting it again changes nothing"), a.liftSwitch)
}

func (a *API) setSwitch(ctx context.Context, who auth.Principal, in *struct{ Body killswitch.Order }) (*killswitch.Switch, error) {
	return a.Switches.Set(ctx, who, in.Body)
}

type listSwitchesInput struct {
	Status string `query:"status" enum:"active,ended,all" doc:"Default: active. An ended switch was lifted, or has expired."`
	Tenant string `query:"tenant" doc:"Only the switches that affect this tenant."`
	Paging
}

func (a *API) listSwitches(ctx context.Context, who auth.Principal, in *listSwitchesInput) (listing.Page[*killswitch.Switch], error) {
	return a.Switches.List(ctx, who, killswitch.Filter{Status: in.Status, Tenant: in.Tenant, Paging: in.paging()})
}

func (a *API) previewSwitch(ctx context.Context, who auth.Principal, in *killswitch.Scope) (runs.SwitchPreview, error) {
	return a.Switches.Preview(ctx, who, *in)
}

type liftInput struct {
	ID     string `path:"id" doc:"A kill switch's id."`
	Reason string `query:"reason" doc:"Why; kept in its history and the audit log."`
}

func (a *API) liftSwitch(ctx context.Context, who auth.Principal, in *liftInput) (*killswitch.Switch, error) {
	return a.Switches.Lift(ctx, who, in.ID, in.Reason)
}
