package api

import (
	"context"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/killswitch"
	"github.com/dizgin/dizgin/runs"
)

// switchAPI sets, previews and lifts kill switches.
type switchAPI struct{ switches *runs.Switches }

func (a switchAPI) switchRoutes(to *API) {
	handle(to, op("POST /killswitches", "set-killswitch", "Set a kill switch; once this returns, the node sends no matching call"), a.setSwitch)
	handle(to, op("GET /killswitches", "list-killswitches", "List the active kill switches, or their history, newest first"), a.listSwitches)
	handle(to, op("GET /killswitches/preview", "preview-killswitch", "Count and list the open runs that a kill switch would hit"), a.previewSwitch)
	handle(to, op("DELETE /killswitches/{id}", "lift-killswitch", "Lift a kill switch; lifting it again changes nothing"), a.liftSwitch)
}

func (a switchAPI) setSwitch(ctx context.Context, who auth.Principal, in *struct{ Body killswitch.Order }) (*killswitch.Switch, error) {
	return a.switches.Set(ctx, who, in.Body)
}

type listSwitchesInput struct {
	Status string `query:"status" enum:"active,ended,all" doc:"Default: active. An ended switch was lifted, or has expired."`
	Tenant string `query:"tenant" doc:"Only the switches that affect this tenant."`
	Paging
}

func (a switchAPI) listSwitches(ctx context.Context, who auth.Principal, in *listSwitchesInput) (listing.Page[*killswitch.Switch], error) {
	return a.switches.List(ctx, who, killswitch.Filter{Status: in.Status, Tenant: in.Tenant, Paging: in.paging()})
}

func (a switchAPI) previewSwitch(ctx context.Context, who auth.Principal, in *killswitch.Scope) (runs.SwitchPreview, error) {
	return a.switches.Preview(ctx, who, *in)
}

type liftInput struct {
	ID     string `path:"id" doc:"A kill switch's id."`
	Reason string `query:"reason" doc:"Why; kept in its history and the audit log."`
}

func (a switchAPI) liftSwitch(ctx context.Context, who auth.Principal, in *liftInput) (*killswitch.Switch, error) {
	return a.switches.Lift(ctx, who, in.ID, in.Reason)
}
