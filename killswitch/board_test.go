package killswitch_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/audit"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/killswitch"
)

type (
	scope  = killswitch.Scope
	target = killswitch.Target
)

var (
	onCall = auth.Principal{ID: "k1", Name: "on call", Role: auth.Operator}
	acme   = auth.Principal{ID: "k2", Name: "acme ops", Role: auth.Operator, Tenant: "acme"}
	globex = auth.Principal{ID: "k3", Name: "globex ops", Role: auth.Admin, Tenant: "globex"}
)

func newBoard(t *testing.T, d *db.DB) *killswitch.Board {
	b, err := killswitch.NewBoard(t.Context(), d, strings.EqualFold)
	require.NoError(t, err)
	t.Cleanup(b.Close)
	return b
}

func pause(s scope) killswitch.Order {
	return killswitch.Order{Scope: s, Action: killswitch.Pause, Reason: "incident"}
}

func set(t *testing.T, b *killswitch.Board, by auth.Principal, order killswitch.Order) *killswitch.Switch {
	t.Helper()
	s, err := b.Set(t.Context(), by, order)
	require.NoError(t, err)
	return s
}

func list(t *testing.T, b *killswitch.Board, by auth.Principal, status string) (all []*killswitch.Switch) {
	for f := (killswitch.Filter{Status: status, Paging: listing.Paging{Limit: 2}}); ; {
		page, err := b.List(t.Context(), by, f)
		require.NoError(t, err)
		if all = append(all, page.Items...); page.Next == nil {
			return all
		}
		f.After = *page.Next
	}
}

func code(err error) string {
	if p, ok := errors.AsType[*problem.Problem](err); ok {
		return p.Code
	}
	return ""
}

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, time.Minute, 2*time.Millisecond)
}

func TestWhatAScopeCovers(t *testing.T) {
	b := newBoard(t, dbtest.Open(t, dbtest.SQLite(t)))
	task := target{Tenant: "acme", Workflow: "refund", Version: "v1"}
	model, tool := task, task
	model.Model, tool.Tool = "big", "pay"
	for s, want := range map[scope][3]bool{
		{Everything: true}:                     {true, true, true},
		{Tenant: "acme"}:                       {true, true, true},
		{Tenant: "acm"}:                        {},
		{Workflow: "refund", Version: "v1"}:    {true, true, true},
		{Workflow: "refund", Version: "v2"}:    {},
		{Model: "BIG"}:                         {false, true, false},
		{Model: "small"}:                       {},
		{Tool: "pay", Workflow: "refund"}:      {false, false, true},
		{Tool: "pay", Tenant: "globex"}:        {},
		{Tool: "pay", Model: "big"}:            {false, true, true},
		{Tenant: "acme", Workflow: "research"}: {},
	} {
		on := set(t, b, onCall, pause(s))
		for i, call := range []target{task, model, tool} {
			require.Equal(t, want[i], b.View().Match(call) != nil, "%s on %+v", s.Describe(), call)
			require.Equal(t, want[i], b.Covers(s, call))
		}
		_, err := b.Lift(t.Context(), onCall, on.ID, "")
		require.NoError(t, err)
	}
	set(t, b, onCall, pause(scope{Everything: true}))
	stop := set(t, b, onCall, killswitch.Order{Scope: scope{Tool: " pay\n"}, Action: killswitch.Stop, Reason: " paid\r\ntwice "})
	require.Equal(t, stop.ID, b.View().Match(tool).ID)
	require.Equal(t, "paid twice", stop.Reason)
	require.False(t, b.View().Match(model).Stops())
}

func TestAnOrderThatIsUnclearIsRefused(t *testing.T) {
	b := newBoard(t, dbtest.Open(t, dbtest.SQLite(t)))
	tool := scope{Tool: "pay"}
	for order, want := range map[killswitch.Order]string{
		pause(scope{}):                                                   "empty_scope",
		pause(scope{Model: "  "}):                                        "empty_scope",
		pause(scope{Version: "v1"}):                                      "invalid_scope",
		pause(scope{Model: "gpt-*"}):                                     "invalid_scope",
		pause(scope{Tool: "a\x00b"}):                                     "invalid_scope",
		pause(scope{Tool: "pay", Everything: true}):                      "invalid_scope",
		pause(scope{Tenant: "globex"}):                                   "forbidden",
		{Scope: tool, Reason: "r"}:                                       "invalid_action",
		{Scope: tool, Action: "stop", Reason: " "}:                       "reason_required",
		{Scope: tool, Action: "stop", Reason: "r", ExpiresIn: "30"}:      "invalid_expiry",
		{Scope: tool, Action: "stop", Reason: "r", ExpiresIn: "-1h"}:     "invalid_expiry",
		{Scope: tool, Action: "stop", Reason: strings.Repeat("r", 1001)}: "reason_too_long",
	} {
		_, err := b.Set(t.Context(), acme, order)
		require.Equal(t, want, code(err), "%+v", order)
	}
	_, err := b.Set(t.Context(), auth.Principal{Role: auth.Reviewer}, pause(tool))
	require.Equal(t, "forbidden", code(err))
	require.Empty(t, list(t, b, onCall, "all"))

	for range 200 {
		set(t, b, acme, pause(tool))
	}
	_, err = b.Set(t.Context(), acme, pause(tool))
	require.Equal(t, "too_many_switches", code(err))
	set(t, b, onCall, pause(scope{Tenant: "acme"}))
}

func TestATenantHandlesOnlyItsOwnSwitches(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		b := newBoard(t, d)
		own := set(t, b, acme, pause(scope{Everything: true}))
		require.Equal(t, scope{Tenant: "acme"}, own.Scope)
		require.Nil(t, b.View().Match(target{Tenant: "globex"}))
		imposed := set(t, b, onCall, pause(scope{Tenant: "acme"}))
		global := set(t, b, onCall, pause(scope{Model: "big"}))

		require.Len(t, list(t, b, acme, ""), 3)
		require.ElementsMatch(t, list(t, b, acme, ""), b.View().Affecting(acme))
		seen := list(t, b, globex, "all")
		require.Len(t, seen, 1)
		require.Equal(t, []any{global.ID, "", false}, []any{seen[0].ID, seen[0].SetBy, seen[0].CanLift})

		for _, attempt := range []struct {
			by       auth.Principal
			id, want string
		}{{globex, own.ID, "switch_not_found"}, {acme, global.ID, "forbidden"}, {acme, imposed.ID, "forbidden"}, {onCall, "none", "switch_not_found"}} {
			_, err := b.Lift(t.Context(), attempt.by, attempt.id, "")
			require.Equal(t, attempt.want, code(err))
		}
		_, err := b.Lift(t.Context(), acme, own.ID, "")
		require.NoError(t, err)
		require.Len(t, b.View().Switches(), 2)
	})
}

func TestHistoryKeepsTheFirstLiftAndEachExpiry(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		b := newBoard(t, d)
		var changes atomic.Int64
		b.OnChange(func() { changes.Add(1) })
		s := set(t, b, acme, pause(scope{Tool: "pay"}))
		require.EqualValues(t, 1, changes.Load(), "the hooks run before Set returns")
		lifted, err := b.Lift(t.Context(), onCall, s.ID, "fixed")
		require.NoError(t, err)
		again, err := b.Lift(t.Context(), acme, s.ID, "fixed again")
		require.NoError(t, err)
		require.Equal(t, lifted, again)
		require.Equal(t, []any{killswitch.Lifted, "acme ops", "on call", "fixed"}, []any{again.Status, again.SetBy, again.LiftedBy, again.LiftReason})
		require.EqualValues(t, 2, changes.Load())

		brief := pause(scope{Tool: "pay"})
		brief.ExpiresIn = "50ms"
		set(t, b, onCall, brief)
		eventually(t, func() bool { return len(b.View().Switches()) == 0 })
		require.Empty(t, list(t, b, onCall, "active"))
		ended := list(t, b, onCall, "ended")
		require.Equal(t, []killswitch.Status{killswitch.Expired, killswitch.Lifted}, []killswitch.Status{ended[0].Status, ended[1].Status})

		log, err := audit.List(t.Context(), d, onCall, audit.Filter{Subject: s.ID}, listing.Paging{})
		require.NoError(t, err)
		require.Len(t, log.Items, 2)
		require.Equal(t, []string{"killswitch.lift", "fixed", "killswitch.set", "incident"},
			[]string{log.Items[0].Action, log.Items[0].Reason, log.Items[1].Action, log.Items[1].Reason})
	})
}

func TestAnotherNodeFollowsAndAdmitsNothingWhileItCannot(t *testing.T) {
	server := dbtest.Private(t)
	here, there := newBoard(t, dbtest.Open(t, server.URL)), newBoard(t, dbtest.Open(t, server.URL))
	var changes atomic.Int64
	there.OnChange(func() { changes.Add(1) })
	call := target{Tool: "pay"}

	s := set(t, here, onCall, pause(scope{Tool: "pay"}))
	eventually(t, func() bool { return changes.Load() > 0 && there.View().Match(call) != nil })
	_, err := here.Lift(t.Context(), onCall, s.ID, "")
	require.NoError(t, err)
	eventually(t, func() bool { return there.View().Match(call) == nil })

	require.NoError(t, server.Stop())
	eventually(t, func() bool { return !there.View().Fresh() })
	require.NoError(t, server.Start())
	eventually(t, there.View().Fresh)
}
