package config

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/internal/problem"
)

// DefaultTenant always exists. It has the runs that name no other.
const DefaultTenant = "default"

// TenantConfig is one entry of `tenants:`.
type TenantConfig struct {
	BudgetUSDPerDay   float64      `yaml:"budget_usd_per_day" doc:"Spend per UTC day. Default: 100."`
	BudgetUSDPerMonth float64      `yaml:"budget_usd_per_month" doc:"Spend per UTC month. Default: no limit but the daily one."`
	Payloads          string       `yaml:"payloads" enum:"keep,digests" doc:"digests stores only digests of this tenant's prompts and results; it can then use the gateway, but not run workflows. Default: keep."`
	Review            ReviewConfig `yaml:"review" doc:"This tenant's changes to the top-level review settings."`
}

// ReviewConfig is a `review:` block.
type ReviewConfig struct {
	Low    ReviewPolicy `yaml:"low" doc:"Records to check. Default: quota 1000, sla 8h, max_wait 72h."`
	Medium ReviewPolicy `yaml:"medium" doc:"Runs that tripped the breaker. Default: quota 100, sla 1h, max_wait 24h."`
	High   ReviewPolicy `yaml:"high" doc:"Approvals and unknown effects. Default: quota 100, sla 1h, max_wait 24h."`
}

// ReviewPolicy bounds one tenant's queue of one risk.
type ReviewPolicy struct {
	Quota   int           `yaml:"quota" json:"quota" doc:"Items that may be open at once."`
	SLA     time.Duration `yaml:"sla" json:"sla_ns" doc:"An item open for longer raises an alert."`
	MaxWait time.Duration `yaml:"max_wait" json:"max_wait_ns" doc:"An item open for longer expires."`
}

func (r ReviewConfig) byRisk() map[string]ReviewPolicy {
	return map[string]ReviewPolicy{"low": r.Low, "medium": r.Medium, "high": r.High}
}

// Tenant is a tenant's settings, with the defaults filled in.
type Tenant struct {
	// BudgetPerMonth is 0 if there is none.
	BudgetPerDay, BudgetPerMonth money.Micros
	Digests                      bool
	// Review has the keys "low", "medium" and "high". It is shared: do not change it.
	Review map[string]ReviewPolicy
}

// Tenant returns the settings of a tenant, and whether there is one of that name.
// One that has left the config gets the defaults, so that the runs which it still has keep a budget.
func (c *Config) Tenant(name string) (Tenant, bool) {
	tenant, ok := c.tenants[name]
	if !ok {
		tenant = c.resolve(TenantConfig{})
	}
	return tenant, ok
}

// TenantNames lists the tenants in order, the default one included.
func (c *Config) TenantNames() []string { return slices.Sorted(maps.Keys(c.tenants)) }

func (c *Config) hasTenant(name string) bool {
	_, ok := c.tenants[name]
	return ok
}

func (c *Config) resolveTenants() {
	c.tenants = map[string]Tenant{DefaultTenant: c.resolve(TenantConfig{})}
	for name, written := range c.Tenants {
		c.tenants[name] = c.resolve(written)
	}
}

func (c *Config) resolve(written TenantConfig) Tenant {
	review := ReviewConfig{
		Low:    ReviewPolicy{Quota: 1000, SLA: 8 * time.Hour, MaxWait: 72 * time.Hour},
		Medium: ReviewPolicy{Quota: 100, SLA: time.Hour, MaxWait: 24 * time.Hour},
		High:   ReviewPolicy{Quota: 100, SLA: time.Hour, MaxWait: 24 * time.Hour},
	}.byRisk()
	for risk, builtIn := range review {
		own, shared := written.Review.byRisk()[risk], c.Review.byRisk()[risk]
		review[risk] = ReviewPolicy{
			Quota:   cmp.Or(own.Quota, shared.Quota, builtIn.Quota),
			SLA:     cmp.Or(own.SLA, shared.SLA, builtIn.SLA),
			MaxWait: cmp.Or(own.MaxWait, shared.MaxWait, builtIn.MaxWait),
		}
	}
	return Tenant{
		BudgetPerDay:   money.FromUSD(cmp.Or(written.BudgetUSDPerDay, 100)),
		BudgetPerMonth: money.FromUSD(written.BudgetUSDPerMonth),
		Digests:        written.Payloads == "digests",
		Review:         review,
	}
}

// TenantFor gives the tenant that the caller may start a run for: the one asked for, its own, or the default.
func (c *Config) TenantFor(who auth.Principal, asked string) (string, error) {
	if err := who.Require(auth.StartRuns); err != nil {
		return "", err
	}
	tenant, err := who.Scope(asked)
	if err != nil {
		return "", err
	}
	tenant = cmp.Or(tenant, DefaultTenant)
	if !c.hasTenant(tenant) {
		return "", problem.New(problem.Invalid, "unknown_tenant", "There is no tenant %q. Add it under tenants: in dizgin.yaml.", tenant)
	}
	return tenant, nil
}
