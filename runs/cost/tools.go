package cost

import (
	"context"

	"github.com/dizgin/dizgin/internal/money"
)

// ToolUse is what a breakdown by tool says of one tool's calls.
type ToolUse struct {
	Calls  int64        `json:"calls"`
	Failed int64        `json:"failed_calls"`
	Cost   money.Micros `json:"cost_micros" doc:"The tool's own fees, from its cost_usd."`
}

// Add counts another use in.
func (u *ToolUse) Add(other ToolUse) {
	u.Calls, u.Failed, u.Cost = u.Calls+other.Calls, u.Failed+other.Failed, u.Cost+other.Cost
}

// ByTool gives the use of each tool that was called. Models can make up any number of names, so where a
// breakdown would refuse, this puts further names under OtherNames, except those that keep asks for.
func (l *Ledger) ByTool(ctx context.Context, source Source, days Days, keep func(name string) bool) (map[string]*ToolUse, error) {
	if err := l.UpdateTotals(ctx); err != nil {
		return nil, err
	}
	uses := map[string]*ToolUse{}
	return uses, l.eachCell(ctx, Query{Source: source, Days: days}.By(Tool), func(key group, r *reader) error {
		s, name := r.sumsOfCell(), key.Tool
		if name == "" || s[toolCalls] == 0 {
			return nil
		}
		if len(uses) >= mostGroups && uses[name] == nil && !keep(name) {
			name = OtherNames
		}
		obtain(uses, name).Add(ToolUse{s[toolCalls], s[failedCalls], money.Micros(s[spent])})
		return nil
	})
}
