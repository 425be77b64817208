package killswitch

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rs/xid"

	"github.com/dizgin/dizgin/internal/audit"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/format/yamlfile"
	"github.com/dizgin/dizgin/internal/problem"
)

const (
	maxName, maxReason = 256, 1000
	// maxActive bounds what one tenant's keys, or those without a tenant, add to the cost of every call.
	maxActive = 200
)

// Order asks for a switch.
type Order struct {
	Scope
	Action    Action `json:"action" enum:"pause,stop" doc:"pause parks matching runs until the switch is lifted; stop ends them."`
	Reason    string `json:"reason" doc:"Why. Every run that the switch hits shows it."`
	ExpiresIn string `json:"expires_in,omitempty" example:"30m" doc:"Lifts the switch after this long, such as 30m, 8h or 7d. Never by default."`
}

// For checks a scope as someone typed it, and confines it to what they may affect.
func (s Scope) For(by auth.Principal) (_ Scope, err error) {
	if err := by.Require(auth.Kill); err != nil {
		return s, err
	}
	for _, name := range []*string{&s.Tenant, &s.Workflow, &s.Version, &s.Model, &s.Tool} {
		*name = strings.TrimSpace(*name)
		if len(*name) > maxName || !utf8.ValidString(*name) || strings.ContainsFunc(*name, unicode.IsControl) {
			return s, invalid("invalid_scope", "A name in a kill switch is one line of at most %d bytes.", maxName)
		}
		// It would match nothing while seeming to match much.
		if strings.Contains(*name, "*") {
			return s, invalid("invalid_scope", "%q is not a name: kill switches take no patterns. Leave a field out to cover all its values.", *name)
		}
	}
	switch named := s != (Scope{Everything: s.Everything}); {
	case !named && !s.Everything:
		return s, invalid("empty_scope", "Name a model, a tool, a workflow or a tenant. To cover every run, set everything.")
	case named && s.Everything:
		return s, invalid("invalid_scope", "Set everything, or name what to cover, but not both.")
	case s.Version != "" && s.Workflow == "":
		return s, invalid("invalid_scope", "Name the workflow that version %s belongs to.", s.Version)
	}
	s.Tenant, err = by.Scope(s.Tenant)
	s.Everything = s.Everything && s.Tenant == ""
	return s, err
}

func (o Order) switchAt(now time.Time, by auth.Principal) (*Switch, error) {
	scope, err := o.For(by)
	if err != nil {
		return nil, err
	}
	s := &Switch{
		ID: "ks_" + xid.NewWithTime(now).String(), Scope: scope, Action: o.Action, Status: Active,
		SetAt: now, SetBy: by.Name, setByTenant: by.Tenant != "",
	}
	if s.Reason, err = tidyReason(o.Reason); err != nil {
		return nil, err
	}
	switch {
	case o.Action != Pause && o.Action != Stop:
		return nil, invalid("invalid_action", "The action is pause or stop, not %q.", o.Action)
	case s.Reason == "":
		return nil, invalid("reason_required", "Give a reason. Whoever finds a run paused or stopped will read it.")
	case o.ExpiresIn != "":
		lasts, err := yamlfile.ParseDuration(strings.TrimSpace(o.ExpiresIn))
		if err != nil || lasts < time.Millisecond {
			return nil, invalid("invalid_expiry", "expires_in is a length of time such as 30m, 8h or 7d, not %q. Leave it out for no expiry.", o.ExpiresIn)
		}
		s.ExpiresAt = now.Add(lasts).Truncate(time.Millisecond)
	}
	return s, nil
}

// tidyReason gives one line, since the reason goes into refusals and tables.
func tidyReason(reason string) (string, error) {
	words := strings.FieldsFunc(strings.ToValidUTF8(reason, "\uFFFD"), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	reason = strings.Join(words, " ")
	if length := utf8.RuneCountInString(reason); length > maxReason {
		return "", invalid("reason_too_long", "The reason has %d characters; the limit is %d.", length, maxReason)
	}
	return reason, nil
}

// Set turns a switch on. When it returns, this node's view has the switch and the hooks have run.
func (b *Board) Set(ctx context.Context, by auth.Principal, order Order) (*Switch, error) {
	s, err := order.switchAt(now(), by)
	if err != nil {
		return nil, err
	}
	b.commands.Lock()
	defer b.commands.Unlock()
	if b.View().peersOf(s) >= maxActive {
		return nil, problem.New(problem.Conflict, "too_many_switches", "%d kill switches are active, which is the limit. Lift one, then set a wider one.", maxActive)
	}
	err = b.db.Write(ctx, func(tx *db.Tx) error {
		expires, ends := int64(0), int64(math.MaxInt64)
		if !s.ExpiresAt.IsZero() {
			expires, ends = s.ExpiresAt.UnixMilli(), s.ExpiresAt.UnixMilli()
		}
		if _, err := tx.Exec(ctx, `INSERT INTO kill_switches (id, tenant, workflow, version, model, tool, action, reason,
			set_at, set_by, set_by_tenant, expires_at, ends_at, lifted_at, lifted_by, lift_reason)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, 0, '', '')`,
			s.ID, s.Tenant, s.Workflow, s.Version, s.Model, s.Tool, s.Action, s.Reason,
			s.SetAt.UnixMilli(), s.SetBy, s.setByTenant, expires, ends); err != nil {
			return err
		}
		return announce(ctx, tx, audit.Entry{
			At: s.SetAt, By: by, Tenant: s.Tenant, Action: "killswitch.set", Subject: s.ID, Reason: s.Reason, After: s,
		})
	})
	if err != nil {
		return nil, err
	}
	b.change(func(active []*Switch) []*Switch { return append(active, s) })
	b.lookAgain()
	return s.shownTo(by), nil
}

func (v *View) peersOf(s *Switch) (count int) {
	for _, other := range v.active {
		if other.setByTenant == s.setByTenant && (!s.setByTenant || other.Tenant == s.Tenant) {
			count++
		}
	}
	return count
}

// Lift turns a switch off and keeps its history. Lifting one that is already off changes nothing.
func (b *Board) Lift(ctx context.Context, by auth.Principal, id, reason string) (*Switch, error) {
	if err := by.Require(auth.Kill); err != nil {
		return nil, err
	}
	reason, err := tidyReason(reason)
	if err != nil {
		return nil, err
	}
	b.commands.Lock()
	defer b.commands.Unlock()
	var after Switch
	err = b.db.Write(ctx, func(tx *db.Tx) error {
		before, err := scanSwitch(tx.QueryRow(ctx, selectSwitches+` WHERE id = $1`+tx.ForUpdate(), id))
		switch {
		case errors.Is(err, sql.ErrNoRows) || err == nil && !before.affects(by):
			return problem.New(problem.NotFound, "switch_not_found", "There is no kill switch %q.", id)
		case err != nil:
			return err
		case !before.liftableBy(by):
			return problem.New(problem.Forbidden, "forbidden", "This switch was set by the server's operators, so a key of one tenant may not lift it.")
		}
		if after = *before; before.Status != Active {
			return nil
		}
		after.Status, after.LiftedAt, after.LiftedBy, after.LiftReason = Lifted, now(), by.Name, reason
		if _, err := tx.Exec(ctx, `UPDATE kill_switches SET lifted_at = $2, ends_at = $2, lifted_by = $3, lift_reason = $4 WHERE id = $1`,
			id, after.LiftedAt.UnixMilli(), after.LiftedBy, reason); err != nil {
			return err
		}
		return announce(ctx, tx, audit.Entry{
			At: after.LiftedAt, By: by, Tenant: after.Tenant, Action: "killswitch.lift", Subject: id, Reason: reason, Before: before, After: after,
		})
	})
	if err != nil {
		return nil, err
	}
	b.change(func(active []*Switch) []*Switch {
		return slices.DeleteFunc(active, func(s *Switch) bool { return s.ID == id })
	})
	return after.shownTo(by), nil
}

func announce(ctx context.Context, tx *db.Tx, entry audit.Entry) error {
	if err := audit.Record(ctx, tx, entry); err != nil {
		return err
	}
	return tx.Notify(ctx, hintTopic, entry.Subject)
}

// now is as exact as a stored time.
func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

func invalid(code, format string, args ...any) error {
	return problem.New(problem.Invalid, code, format, args...)
}
