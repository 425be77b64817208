package runs

import (
	"cmp"
	"context"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/kernel"
)

// Tenant is a tenant's budgets as they stand.
type Tenant struct {
	Name    string   `json:"name"`
	Budgets []Budget `json:"budgets" nullable:"false" doc:"Today's, then this month's if it has one."`
}

// Budget is what a tenant may spend in one period, and has.
type Budget struct {
	Period   string       `json:"period" doc:"A UTC day or month, such as 2027-01-31 or 2027-01."`
	Limit    money.Micros `json:"limit_micros"`
	Spent    money.Micros `json:"spent_micros"`
	Reserved money.Micros `json:"reserved_micros" doc:"Held for calls in flight."`
}

// Tenants lists the tenants that the caller sees, by name.
func (s *Service) Tenants(ctx context.Context, who auth.Principal) (tenants []Tenant, err error) {
	today := kernel.Day(s.Now().UnixMilli())
	for _, name := range s.Config.TenantNames() {
		if !who.Sees(name) {
			continue
		}
		balances, err := s.Ledger.Balances(ctx, name, today)
		if err != nil {
			return nil, err
		}
		tenant := Tenant{Name: name, Budgets: make([]Budget, len(balances))}
		for i, balance := range balances {
			tenant.Budgets[i] = Budget(balance)
		}
		tenants = append(tenants, tenant)
	}
	return tenants, nil
}

// TenantFor gives the tenant that the caller may start a run for: the one asked for, its own, or the default.
func (s *Service) TenantFor(who auth.Principal, asked string) (string, error) {
	if err := who.Require(auth.StartRuns); err != nil {
		return "", err
	}
	tenant, err := who.Scope(asked)
	if err != nil {
		return "", err
	}
	tenant = cmp.Or(tenant, config.DefaultTenant)
	if _, ok := s.Config.Tenant(tenant); !ok {
		return "", problem.New(problem.Invalid, "unknown_tenant", "There is no tenant %q. Add it under tenants: in dizgin.yaml.", tenant)
	}
	return tenant, nil
}
