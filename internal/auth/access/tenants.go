package access

import (
	"context"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/db"
)

// AllTenants is the tenant to ask for when a key is to serve every tenant, those added later too.
const AllTenants = "*"

// StrayAdvice says what to do about a stray key.
const StrayAdvice = "Replace it with a key of one tenant, or with one made for all tenants, and revoke it."

// servesOneTenant reports whether a role's keys belong to a tenant unless their maker says otherwise.
// Each other role has a job that takes a key without one: making keys, publishing workflows or scraping metrics.
func servesOneTenant(role auth.Role) bool { return role == auth.Runner || role == auth.Reviewer }

// tenantOfNewKey gives "" for a key that sees every tenant.
func (s *Service) tenantOfNewKey(by auth.Principal, role auth.Role, asked string) (string, error) {
	tenant, err := by.Scope(asked)
	switch {
	case tenant == AllTenants:
		return "", nil
	case tenant == "" && servesOneTenant(role):
		return s.defaultTenant, err
	}
	return tenant, err
}

// Reach says in words which tenants a key sees.
func (k Key) Reach() string {
	if k.Tenant == "" {
		return "all tenants"
	}
	return `the tenant "` + k.Tenant + `"`
}

// StrayKeys lists the stray keys that by manages, newest first.
func (s *Service) StrayKeys(ctx context.Context, by auth.Principal) (stray []Key, err error) {
	if err := by.Require(auth.ManageKeys); err != nil || by.Tenant != "" {
		return nil, err
	}
	keys, err := db.All(ctx, s.db, scanKey, `SELECT `+keyColumns+` FROM api_keys WHERE tenant = '' ORDER BY id DESC`)
	for _, key := range keys {
		if key.Stray {
			stray = append(stray, key)
		}
	}
	return stray, err
}
