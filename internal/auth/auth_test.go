package auth

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/problem"
)

func TestPermissions(t *testing.T) {
	for permission, roles := range map[Permission][]Role{
		ReadFigures:   {"admin", "operator", "reviewer", "viewer", "runner"},
		ReadWorkflows: {"admin", "operator", "reviewer", "runner"},
		ReadPayloads:  {"admin", "operator", "reviewer"},
		StartRuns:     {"admin", "operator", "runner"},
		ControlRuns:   {"admin", "operator", "runner"},
		Publish:       {"admin", "operator"},
		Review:        {"admin", "operator", "reviewer"},
		Kill:          {"admin", "operator"},
		ReadAudit:     {"admin", "operator"},
		ManageKeys:    {"admin"},
	} {
		for _, role := range append(Roles(), "", "root") {
			allowed := slices.Contains(roles, role)
			require.Equal(t, !allowed, problem.Is(Principal{Role: role}.Require(permission), problem.Forbidden), "%s: %s", role, permission)
			require.Equal(t, allowed && permission != Publish, Principal{Role: role, Tenant: "acme"}.Can(permission))
		}
	}
}

func TestScope(t *testing.T) {
	all, acme := Principal{Role: Viewer}, Principal{Role: Admin, Tenant: "acme"}
	for _, c := range []struct {
		by          Principal
		asked, want string
	}{{all, "", ""}, {all, "globex", "globex"}, {acme, "", "acme"}, {acme, "acme", "acme"}} {
		scope, err := c.by.Scope(c.asked)
		require.NoError(t, err)
		require.Equal(t, c.want, scope)
	}
	_, err := acme.Scope("globex")
	require.True(t, problem.Is(err, problem.Forbidden))
	require.False(t, acme.Sees(""))
	require.False(t, Principal{}.Sees("acme"))
}
