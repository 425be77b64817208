package web

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/killswitch"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/catalog"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/web/ui"
)

// switchPages set and lift kill switches.
type switchPages struct {
	*site
	switches  *runs.Switches
	workflows *catalog.Workflows
}

func (s switchPages) routes() {
	s.get("/killswitches", s.showSwitches)
	s.get("/killswitches/preview", s.previewSwitch)
	s.post("/killswitches", withForm(s.setSwitch))
	s.post("/killswitches/rollback", withForm(s.rollBack))
	s.post("/killswitches/{id}/lift", withForm(s.liftSwitch))
}

type switchesView struct {
	url     *url.URL
	who     auth.Principal
	active  []*killswitch.Switch
	history listing.Page[*killswitch.Switch]
	// rollbacks are the killed versions that new runs still start on.
	rollbacks []rollback

	order                     killswitch.Order
	failure                   string
	tenants, workflows, tools []string
}

type rollback struct{ workflow, from, to string }

func switchOrderOf(fields url.Values) killswitch.Order {
	return killswitch.Order{
		Scope: killswitch.Scope{
			Tenant: fields.Get("tenant"), Workflow: fields.Get("workflow"), Version: fields.Get("version"),
			Model: fields.Get("model"), Tool: fields.Get("tool"), Everything: fields.Has("everything"),
		},
		Action: killswitch.Action(fields.Get("action")), Reason: fields.Get("reason"), ExpiresIn: fields.Get("expires_in"),
	}
}

func (s switchPages) showSwitches(v *visit) error {
	order := switchOrderOf(v.r.URL.Query())
	order.Action = cmp.Or(order.Action, killswitch.Pause)
	if order.Scope != (killswitch.Scope{}) {
		// It names no scope, so it stays true if the scope is edited.
		order.Reason = cmp.Or(order.Reason, v.who.Name+" is looking into a problem")
	}
	return s.drawSwitches(v, order, "")
}

func (s switchPages) drawSwitches(v *visit, order killswitch.Order, failure string) (err error) {
	shown := switchesView{url: v.r.URL, who: v.who, order: order, failure: failure, active: s.switches.Active(v.who)}
	if shown.history, err = s.switches.List(v.ctx, v.who, killswitch.Filter{Status: "ended", Paging: v.paging()}); err != nil {
		return err
	}
	if shown.rollbacks, err = s.rollbacksFor(v, shown.active); err != nil {
		return err
	}
	if v.who.Can(auth.Kill) {
		if shown.workflows, err = workflowNames(v, s.workflows); err != nil {
			return err
		}
		shown.tenants = s.settings.TenantNames(v.who)
		// A tool may be another tenant's alone, so only those who see every tenant get suggestions.
		if v.who.RequireAllTenants() == nil {
			shown.tools = s.settings.ToolNames()
		}
	}
	return v.page(ui.Frame{Title: "Kill switches", Section: ui.KillSwitches}, switchesPage(shown))
}

func (s switchPages) rollbacksFor(v *visit, active []*killswitch.Switch) (offers []rollback, err error) {
	for _, on := range active {
		if on.Version == "" || !v.who.Can(auth.Publish) {
			continue
		}
		offer := rollback{workflow: on.Workflow, from: on.Version}
		if offer.to, err = s.workflows.RollbackFrom(v.ctx, v.who, on.Workflow, on.Version); err != nil {
			return nil, err
		}
		if offer.to != "" && !slices.Contains(offers, offer) {
			offers = append(offers, offer)
		}
	}
	return offers, nil
}

func (s switchPages) previewSwitch(v *visit) error {
	order := switchOrderOf(v.r.URL.Query())
	if order.Scope == (killswitch.Scope{}) && v.who.Can(auth.Kill) {
		return v.render(cardNote("Name a workflow, a model, a tool or a tenant to see what the switch would hit."))
	}
	preview, err := s.switches.Preview(v.ctx, v.who, order.Scope)
	if err == nil {
		return v.render(switchPreview(order.Action, preview))
	}
	// A form that is half typed is no failure, so the answer keeps its status.
	status := v.status
	if message := v.refused(err); message != "" {
		v.status = status
		return v.render(cardNote(message))
	}
	return err
}

func (s switchPages) setSwitch(v *visit, form url.Values) error {
	order := switchOrderOf(form)
	set, err := s.switches.Set(v.ctx, v.who, order)
	if message := v.refused(err); message != "" {
		return s.drawSwitches(v, order, message)
	} else if err != nil {
		return err
	}
	return v.redirect(string(ui.KillSwitches), strings.Join(append([]string{"The switch is on for " + set.Describe() + "."}, set.Warnings...), " "))
}

func (s switchPages) liftSwitch(v *visit, form url.Values) error {
	lifted, err := s.switches.Lift(v.ctx, v.who, v.param("id"), form.Get("reason"))
	if err != nil {
		return err
	}
	return v.redirect(localPath(cmp.Or(v.query("next"), string(ui.KillSwitches))), "The switch is off for "+lifted.Describe()+".")
}

func (s switchPages) rollBack(v *visit, form url.Values) error {
	version, err := s.workflows.Activate(v.ctx, v.who, form.Get("workflow"), form.Get("version"), "Rolled back after a kill switch")
	if err != nil {
		return err
	}
	return v.redirect(string(ui.KillSwitches), fmt.Sprintf("New runs of %s use %s. The switch still holds the runs of the other version.", version.Name, version.Version))
}

func (shown switchesView) answer() string {
	if len(shown.active) == 0 {
		return "No switch is on. A switch pauses or stops the runs of a workflow, a version or a tenant, or the calls to a model or a tool."
	}
	if len(shown.active) == 1 {
		return "One switch is on, for " + shown.active[0].Describe() + "."
	}
	return ui.Plural(len(shown.active), "switch") + " are on."
}

// runsHitBy is a page of runs, narrowed to those that switches have paused or stopped in a switch's workflow and tenant.
func runsHitBy(s *killswitch.Switch, path string, pairs ...string) string {
	return pathWith(path, append(pairs, "reason", kernel.ReasonKillSwitch, "workflow", s.Workflow, "version", s.Version, "tenant", s.Tenant)...)
}

func (shown switchesView) expiries() []ui.Option {
	options := []ui.Option{{Label: "Never"}, {Value: "15m", Label: "After 15 minutes"}, {Value: "1h", Label: "After an hour"}, {Value: "8h", Label: "After 8 hours"}, {Value: "24h", Label: "After a day"}, {Value: "7d", Label: "After a week"}}
	return withOption(options, shown.order.ExpiresIn)
}
