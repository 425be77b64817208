package guard

// Reason is the stable code of a trip.
type Reason string

// The reasons of the loop rules.
const (
	RepeatedAction  Reason = "repeated_action"
	RepeatedHandoff Reason = "repeated_handoff"
	NoProgress      Reason = "no_progress"
)

// The reasons of the ceilings.
const (
	StepLimit       Reason = "step_limit"
	ToolCallLimit   Reason = "tool_call_limit"
	EffectLimit     Reason = "effect_limit"
	HandoffLimit    Reason = "handoff_limit"
	DelegationDepth Reason = "delegation_depth"
	RoundLimit      Reason = "round_limit"
	TokenBudget     Reason = "token_budget"
	CostBudget      Reason = "cost_budget"
	TenantBudget    Reason = "tenant_budget"
	Deadline        Reason = "deadline"
)

// IsLoop tells the loop rules from the ceilings.
func (r Reason) IsLoop() bool { return r == RepeatedAction || r == RepeatedHandoff || r == NoProgress }

// Reasons lists every reason for a trip: the loop rules, then the budgets and limits.
func Reasons() []Reason {
	return []Reason{
		RepeatedAction, RepeatedHandoff, NoProgress, CostBudget, TokenBudget, TenantBudget, Deadline,
		StepLimit, ToolCallLimit, EffectLimit, HandoffLimit, DelegationDepth, RoundLimit,
	}
}
