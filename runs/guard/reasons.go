package guard

// Reasons lists every reason for a trip: the loop rules, then the budgets and limits.
func Reasons() []Reason {
	return []Reason{
		RepeatedAction, RepeatedHandoff, NoProgress, CostBudget, TokenBudget, TenantBudget, Deadline,
		StepLimit, ToolCallLimit, EffectLimit, HandoffLimit, DelegationDepth, RoundLimit,
	}
}
