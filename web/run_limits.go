package web

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/guard"
	"github.com/dizgin/dizgin/runs/query"
	"github.com/dizgin/dizgin/web/ui"
)

// runLimit is how the pages name and write one limit.
type runLimit struct {
	label string
	// key is its name under limits: in a workflow.
	key    string
	format func(int64) string
}

// limitOf gives the limit that trips with a reason, or the zero value.
func limitOf(reason guard.Reason) runLimit {
	return map[guard.Reason]runLimit{
		guard.CostBudget:    {"Cost", "cost_usd", ui.Dollars},
		guard.TokenBudget:   {"Tokens", "tokens", ui.Tokens[int64]},
		guard.StepLimit:     {"Steps", "steps", nil},
		guard.ToolCallLimit: {"Tool calls", "tool_calls", nil},
		guard.EffectLimit:   {"Writes", "effects", nil},
		guard.HandoffLimit:  {"Handoffs", "handoffs", nil},
		guard.Deadline:      {"Working time", "deadline", ui.Millis},
	}[reason]
}

// budgets leaves out the counts that are zero or have no limit, but always shows money and tokens.
func (r runView) budgets() (bars []ui.Budget) {
	for _, g := range r.Gauges {
		bar := ui.Budget{Label: limitOf(g.Reason).label, Used: g.Used, Reserved: g.Reserved, Limit: g.Limit, Format: limitOf(g.Reason).format}
		bar.Label += r.scopeWords(g.Scope)
		if g.Reason == guard.CostBudget || g.Reason == guard.TokenBudget || g.Limit > 0 && g.Used > 0 {
			bars = append(bars, bar)
		}
	}
	return bars
}

// scopeWords follow a limit's label, and say what is counted.
func (r runView) scopeWords(scope query.Scope) string {
	if scope == query.LongestThread && !r.isTask() {
		return ", this sub-agent"
	}
	return map[query.Scope]string{
		query.LargestShard: ", largest shard", query.RootAlone: ", without children",
		query.LongestThread: ", longest thread", query.SincePerson: ", since last message",
	}[scope]
}

// budgetNote explains the bars that show less than the run has used.
func (r runView) budgetNote() string {
	restarted := func(g query.Gauge) bool {
		return g.Scope == query.SincePerson || g.Scope == query.LongestThread && r.isTask() && g.Used < int64(r.Usage.Steps)
	}
	if !slices.ContainsFunc(r.Gauges, restarted) {
		return ""
	}
	return fmt.Sprintf("A default limit counts from a person's last new message, and steps count for each thread. In all, this run has taken %s and cost %s.",
		ui.Plural(r.Usage.Steps, "step"), r.Usage.Cost)
}

// limitField asks for a higher value of the limit that stopped the run, if one did and the reader may raise it.
func (r runView) limitField() (field ui.Field, ok bool) {
	for _, g := range r.Gauges {
		if string(g.Reason) != r.Reason || !r.who.Can(auth.Review) {
			continue
		}
		now := strconv.FormatInt(g.Limit, 10)
		switch g.Reason {
		case guard.CostBudget:
			now = strconv.FormatFloat(money.Micros(g.Limit).USD(), 'f', -1, 64)
		case guard.Deadline:
			now = (time.Duration(g.Limit) * time.Millisecond).String()
		}
		return ui.Field{Label: "New limits." + limitOf(g.Reason).key, Name: "value", Hint: "It is " + now + " now. Without a higher one, the run stops again."}, true
	}
	return field, false
}

// raisedLimit reads a value as a workflow's file would. It gives nil for none.
func raisedLimit(limit runLimit, value string) (*limits.Limits, error) {
	if limit.key == "" || value == "" {
		return nil, nil
	}
	raised, err := limits.Parse("limits", []byte(limit.key+": "+value))
	if err != nil || strings.Trim(value, "0123456789.dhms") != "" {
		return nil, problem.New(problem.Invalid, "invalid_limit",
			"%q is no value for limits.%s. Write a number above zero with no separators, or for a deadline a time like 30m.", value, limit.key)
	}
	return &raised, nil
}
