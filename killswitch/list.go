package killswitch

import (
	"cmp"
	"context"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
)

const selectSwitches = `SELECT id, tenant, workflow, version, model, tool, action, reason,
	set_at, set_by, set_by_tenant, expires_at, lifted_at, lifted_by, lift_reason FROM kill_switches`

// Filter selects switches.
type Filter struct {
	// Status is "active" by default, "ended" for those lifted or expired, or "all".
	Status string
	// Tenant keeps the switches that affect it.
	Tenant string
	listing.Paging
}

// List gives a page of the switches that affect what by may see, newest first.
func (b *Board) List(ctx context.Context, by auth.Principal, f Filter) (page listing.Page[*Switch], err error) {
	if err := by.Require(auth.ReadFigures); err != nil {
		return page, err
	}
	tenant, err := by.Scope(f.Tenant)
	if err != nil {
		return page, err
	}
	var q listing.Query
	switch f.Status {
	case "", "active":
		q.Where("lifted_at = 0 AND ends_at > ?", now().UnixMilli())
	case "ended":
		q.Where("(lifted_at > 0 OR ends_at <= ?)", now().UnixMilli())
	case "all":
	default:
		return page, invalid("invalid_filter", "The status is active, ended or all, not %q.", f.Status)
	}
	q.Given("tenant IN ('', ?)", tenant)
	q.Given("(set_at, id) < (SELECT set_at, id FROM kill_switches WHERE id = ?)", f.After)
	rows, err := db.All(ctx, b.db, scanSwitch, selectSwitches+q.Page("set_at DESC, id DESC", f.Paging), q.Args()...)
	for i, s := range rows {
		rows[i] = s.shownTo(by)
	}
	return listing.Of(rows, f.Paging, func(s *Switch) string { return s.ID }), err
}

// Affecting lists the active switches that affect what by may see, stops first. It reads nothing.
func (v *View) Affecting(by auth.Principal) (shown []*Switch) {
	for _, s := range v.active {
		if s.affects(by) {
			shown = append(shown, s.shownTo(by))
		}
	}
	return shown
}

func (s *Switch) affects(by auth.Principal) bool { return by.Sees(cmp.Or(s.Tenant, by.Tenant)) }

// liftableBy keeps a tenant from undoing a switch that the server's operators set on it.
func (s *Switch) liftableBy(by auth.Principal) bool {
	return by.Can(auth.Kill) && (by.Tenant == "" || s.setByTenant && s.Tenant == by.Tenant)
}

// shownTo copies the switch. A tenant learns that a server-wide switch affects it, but not who handled it.
func (s *Switch) shownTo(by auth.Principal) *Switch {
	shown := *s
	shown.CanLift = s.Status == Active && s.liftableBy(by)
	if !by.Sees(s.Tenant) {
		shown.SetBy, shown.LiftedBy, shown.LiftReason = "", "", ""
	}
	return &shown
}

func scanSwitch(row db.Scanner) (*Switch, error) {
	var s Switch
	var set, expires, lifted int64
	err := row.Scan(&s.ID, &s.Tenant, &s.Workflow, &s.Version, &s.Model, &s.Tool, &s.Action, &s.Reason,
		&set, &s.SetBy, &s.setByTenant, &expires, &lifted, &s.LiftedBy, &s.LiftReason)
	s.Everything = s.Scope == Scope{}
	s.SetAt, s.Status = time.UnixMilli(set).UTC(), Active
	if expires != 0 {
		s.ExpiresAt = time.UnixMilli(expires).UTC()
	}
	switch {
	case lifted != 0:
		s.LiftedAt, s.Status = time.UnixMilli(lifted).UTC(), Lifted
	case s.expired(time.Now()):
		s.Status = Expired
	}
	return &s, err
}
