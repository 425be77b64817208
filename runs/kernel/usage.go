package kernel

import "github.com/dizgin/dizgin/internal/money"

// Usage is what a run and its children have used.
type Usage struct {
	Steps          int          `json:"steps"`
	ToolCalls      int          `json:"tool_calls"`
	InputTokens    int64        `json:"input_tokens"`
	OutputTokens   int64        `json:"output_tokens"`
	Cost           money.Micros `json:"cost_micros"`
	Reserved       money.Micros `json:"reserved_micros"`
	WastedTokens   int64        `json:"wasted_tokens"`
	WastedCost     money.Micros `json:"wasted_micros,omitempty"`
	EstimatedCost  money.Micros `json:"estimated_micros,omitempty"`
	ReservedTokens int64        `json:"reserved_tokens,omitempty"`
	Effects        int          `json:"effects,omitempty"`
	Handoffs       int          `json:"handoffs,omitempty"`
	DuplicateCalls int          `json:"duplicate_calls,omitempty"`
	Retries        int          `json:"retries,omitempty"`
}

// Tokens is what counts against the token budget.
func (u Usage) Tokens() int64 { return u.InputTokens + u.OutputTokens }

// add adds v, or with a sign of -1 takes it away.
func (u *Usage) add(v Usage, sign int) {
	u.Steps += sign * v.Steps
	u.ToolCalls += sign * v.ToolCalls
	u.InputTokens += int64(sign) * v.InputTokens
	u.OutputTokens += int64(sign) * v.OutputTokens
	u.Cost += money.Micros(sign) * v.Cost
	u.Reserved += money.Micros(sign) * v.Reserved
	u.WastedTokens += int64(sign) * v.WastedTokens
	u.WastedCost += money.Micros(sign) * v.WastedCost
	u.EstimatedCost += money.Micros(sign) * v.EstimatedCost
	u.ReservedTokens += int64(sign) * v.ReservedTokens
	u.Effects += sign * v.Effects
	u.Handoffs += sign * v.Handoffs
	u.DuplicateCalls += sign * v.DuplicateCalls
	u.Retries += sign * v.Retries
}
