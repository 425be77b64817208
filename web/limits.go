package web

import (
	"fmt"
	"strings"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/stats"
	"github.com/dizgin/dizgin/runs/analyze/backtest"
	"github.com/dizgin/dizgin/runs/cost"
	"github.com/dizgin/dizgin/web/ui"
)

// limitsPageRuns keeps the page quick; `dizgin backtest --runs` takes more.
const limitsPageRuns = 200

type limitsView struct {
	costScope
	backtest.History
	tried   limits.Limits
	failure string
}

// limitFields are those of a limits block that the form offers, each with its label.
func limitFields() [][2]string {
	return [][2]string{
		{"steps", "Steps"}, {"tool_calls", "Tool calls"}, {"handoffs", "Handoffs"}, {"tokens", "Tokens"}, {"cost_usd", "Cost, USD"}, {"deadline", "Deadline, as in 5m"},
		{"no_progress", "Steps without progress"}, {"repeated_action", "Same action"}, {"repeated_handoff", "Same handoff"},
	}
}

func (s costPages) showLimits(v *visit) error {
	scope, err := s.costScope(v)
	if err != nil {
		return err
	}
	workflows, err := s.costs.Breakdown(v.ctx, v.who, cost.Query{Source: cost.Source{Tenant: scope.Tenant}, Days: scope.Days}.By(cost.Workflow))
	if err != nil {
		return err
	}
	scope.workflows = costNames(workflows.Items, cost.Workflow, scope.Workflow)
	shown := limitsView{costScope: scope}
	var block strings.Builder
	for _, field := range limitFields() {
		if value := strings.Join(strings.Fields(v.query(field[0])), ""); value != "" {
			fmt.Fprintf(&block, "%s: %s\n", field[0], value)
		}
	}
	if shown.tried, err = limits.Parse("limits", []byte(block.String())); err == nil {
		shown.History, err = s.analyst.Backtest(v.ctx, v.who, scope.Query, shown.tried, limitsPageRuns)
	}
	if shown.failure = v.refused(err); err != nil && shown.failure == "" {
		return err
	}
	return v.page(ui.Frame{Title: "Try these limits", Section: ui.Costs}, limitsPage(shown))
}

func (l limitsView) answer() string {
	if l.Runs.Of == 0 {
		return "See what other limits would have done to runs that are over. Nothing is called or changed."
	}
	subject := "These limits would have stopped"
	if l.tried == (limits.Limits{}) {
		subject = "Enforced as they stood, the runs' own limits stop"
		if l.SavedCost == 0 {
			return fmt.Sprintf("Their own limits stopped %s of the latest %s. Fill in others to see what those would have done; nothing is called or changed.",
				ui.Count(l.Runs.Stopped), ui.Plural(l.Runs.Of, "run"))
		}
	}
	return fmt.Sprintf("%s %s of the latest %s, %s of them wrongly, and %s less would have been spent.",
		subject, ui.Count(l.Runs.Stopped), ui.Plural(l.Runs.Of, "run"), ui.Count(l.Successes.Stopped), l.SavedCost)
}

func (l limitsView) stats() []ui.Stat {
	share := func(label string, s backtest.Share, noun string) ui.Stat {
		return ui.Stat{Label: label, Value: ui.Count(s.Stopped), Note: "of " + ui.Plural(s.Of, noun)}
	}
	mistakes := share("Successes wrongly stopped", l.Successes, "success")
	if l.Successes.Stopped > 0 {
		mistakes.Tone = ui.Bad
	}
	return []ui.Stat{
		share("Loops stopped", l.Loops, "loop"), mistakes,
		{Label: "Tokens saved", Value: ui.Tokens(l.SavedTokens), Note: "of " + ui.Tokens(l.Tokens)},
		{Label: "Dollars saved", Value: l.SavedCost.String(), Note: "of " + l.Cost.String()},
	}
}

func (l limitsView) tryURL(s backtest.Suggestion) string {
	pairs := []string{"workflow", s.Workflow, "version", l.Version}
	for key, value := range s.Limits.Given() {
		pairs = append(pairs, key, fmt.Sprint(value))
	}
	return l.at("/limits", pairs...)
}

// stopLink leads to the last step that would still have happened.
func stopLink(o backtest.Outcome) (ui.Link, string) {
	if o.StoppedAt == nil {
		return ui.Link{Label: o.Workflow + ", let go on", URL: runURL(o.ID)}, "Its own limits tripped where these would not have."
	}
	last := *o.StoppedAt - 1
	if last == 0 {
		return ui.Link{Label: o.Workflow + ", before its first step", URL: runURL(o.StoppedIn)}, o.Message
	}
	return ui.Link{Label: fmt.Sprintf("%s, after step %d", o.Workflow, last), URL: stepURL(o.StoppedIn, last)}, o.Message
}

// limitsEstimate writes a figure and its interval. Durations have no sign of their own.
func limitsEstimate(e stats.Estimate, format func(int64) string) (value, interval string) {
	text := func(n float64) string {
		if n < 0 {
			return "−" + format(int64(-n))
		}
		return format(int64(n))
	}
	return text(e.Value), text(e.Low) + " to " + text(e.High)
}
