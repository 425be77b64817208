package audit_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/audit"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
)

var (
	noon     = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
	operator = auth.Principal{ID: "k1", Name: "on call", Role: auth.Operator}
	reviewer = auth.Principal{ID: "k2", Name: "desk", Role: auth.Reviewer}
)

func record(t *testing.T, d *db.DB, e audit.Entry) {
	t.Helper()
	require.NoError(t, d.Write(t.Context(), func(tx *db.Tx) error { return audit.Record(t.Context(), tx, e) }))
}

func TestEntryComesBackWholeAndCannotBeChanged(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		record(t, d, audit.Entry{
			At: noon, By: reviewer, Tenant: "acme", Action: "review.edit", Subject: "r1", Reason: "wrong label",
			Before: []byte(`{"label":"a\u0000","n":12345678901234567890}`), After: map[string]string{"label": "b"},
		})
		for _, change := range []string{`UPDATE audit_log SET reason = ''`, `DELETE FROM audit_log`} {
			require.ErrorContains(t, d.Write(t.Context(), func(tx *db.Tx) error {
				_, err := tx.Exec(t.Context(), change)
				return err
			}), "audit_log is append-only")
		}
		page, err := audit.List(t.Context(), d, operator, audit.Filter{}, listing.Paging{})
		require.NoError(t, err)
		require.Equal(t, []audit.Item{{
			ID: page.Items[0].ID, At: noon, By: reviewer, Tenant: "acme", Action: "review.edit", Subject: "r1", Reason: "wrong label",
			Before: []byte(`{"label":"a\u0000","n":12345678901234567890}`), After: []byte(`{"label":"b"}`),
		}}, page.Items)
	})
}

func TestFiltersPagesAndScope(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		for i, e := range []audit.Entry{
			{By: operator, Action: "key.create"},
			{By: reviewer, Tenant: "acme", Action: "review.approve"},
			{By: operator, Tenant: "globex", Action: "keyring.open"},
			{By: operator, Tenant: "acme", Action: "key.revoke"},
			{By: reviewer, Tenant: "globex", Action: "review.reject"},
		} {
			e.At, e.Subject = noon.Add(time.Duration(i)*time.Hour), fmt.Sprint(i)
			record(t, d, e)
		}
		subjects := func(by auth.Principal, f audit.Filter) (found string) {
			for paging := (listing.Paging{Limit: 2}); ; {
				page, err := audit.List(t.Context(), d, by, f, paging)
				require.NoError(t, err)
				for _, item := range page.Items {
					found += item.Subject
				}
				if page.Next == nil {
					return found
				}
				paging.After = *page.Next
			}
		}
		for want, f := range map[string]audit.Filter{
			"43210": {}, "42": {Tenant: "globex"}, "41": {Actor: "desk"}, "320": {Actor: "k1"}, "30": {Action: "key"},
			"1": {Action: "review.approve"}, "2": {Subject: "2"}, "21": {From: noon.Add(time.Hour), To: noon.Add(3 * time.Hour)},
		} {
			require.Equal(t, want, subjects(operator, f))
		}
		acme := auth.Principal{Role: auth.Admin, Tenant: "acme"}
		require.Equal(t, "31", subjects(acme, audit.Filter{}))
		require.Equal(t, "3", subjects(acme, audit.Filter{Actor: "k1"}))
		for _, by := range []auth.Principal{acme, reviewer} {
			_, err := audit.List(t.Context(), d, by, audit.Filter{Tenant: "globex"}, listing.Paging{})
			require.True(t, problem.Is(err, problem.Forbidden))
		}
	})
}
