package runs

import (
	"context"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/runs/cost"
)

// Costs breaks down the spend that the caller sees.
func (s *Service) Costs(ctx context.Context, who auth.Principal, q cost.Query) (_ cost.Breakdown, err error) {
	if q.Tenant, err = who.Scope(q.Tenant); err != nil {
		return cost.Breakdown{}, err
	}
	return s.Ledger.Breakdown(ctx, q)
}

// Burns says how fast one tenant, or each that the caller sees, is using its budgets.
func (s *Service) Burns(ctx context.Context, who auth.Principal, tenant string) (burns []cost.Burn, err error) {
	if tenant, err = who.Scope(tenant); err != nil {
		return nil, err
	}
	for _, name := range s.Config.TenantNames() {
		if tenant == "" || tenant == name {
			burn, err := s.Ledger.Burn(ctx, name, s.Now())
			if err != nil {
				return nil, err
			}
			burns = append(burns, burn)
		}
	}
	return burns, nil
}
