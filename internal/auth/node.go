package auth

import "github.com/dizgin/dizgin/internal/problem"

// RequireAllTenants guards figures of a whole node, such as metrics and pools, which mix every tenant's work.
func (p Principal) RequireAllTenants() error {
	if p.Tenant != "" {
		return problem.New(problem.Forbidden, "forbidden", "These figures cover every tenant. Use a key without a tenant.")
	}
	return p.Require(ReadFigures)
}
