package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/internal/stats"
	"github.com/dizgin/dizgin/runs/analyze"
	"github.com/dizgin/dizgin/runs/analyze/backtest"
)

// backtestStored adds the flags that choose stored runs, and gives what the command does without files.
func backtestStored(a *app, cmd *cobra.Command) func(context.Context, limits.Limits) error {
	scope := costScopeFlags(cmd)
	most := cmd.Flags().Int("runs", analyze.DefaultBacktestRuns, "how many of the latest stored runs to try")
	return func(ctx context.Context, tried limits.Limits) error {
		api, err := a.connect(ctx, reading)
		if err != nil {
			return err
		}
		query := scope()
		query.Set("runs", strconv.Itoa(*most))
		query.Set("limits", backtest.FormatLimits(tried))
		var history backtest.History
		if err := api.Get(ctx, "/backtest", query, &history); err != nil {
			return err
		}
		for _, caveat := range history.Caveats() {
			a.sayf("%s", caveat)
		}
		if !a.asJSON {
			return printHistory(a, history)
		}
		lines := json.NewEncoder(a.stdout)
		for _, outcome := range history.Outcomes {
			if err := lines.Encode(outcome); err != nil {
				return err
			}
		}
		return nil
	}
}

func printHistory(a *app, h backtest.History) error {
	if h.Runs.Of == 0 {
		a.sayf("No stored run is over yet. To try limits on transcripts, name their files.")
		return nil
	}
	stopped := [][]string{{"RUN", "WORKFLOW", "WAS", "AT STEP", "SAVED", "REASON"}}
	for _, o := range h.Outcomes[:h.Runs.Stopped] {
		stopped = append(stopped, []string{o.StoppedIn, o.Workflow, string(o.Status), strconv.Itoa(*o.StoppedAt), o.SavedCost.String(), string(*o.Reason) + ": " + o.Message})
	}
	shifts := [][]string{{"WHOLE RUNS", "BEFORE", "AFTER", "CHANGE (95% INTERVAL)"}}
	add := func(what string, all []stats.Shift, text func(float64) string) {
		for _, s := range all {
			shifts = append(shifts, []string{fmt.Sprintf("%s p%.0f", what, s.Percentile), text(s.Before.Value), text(s.After.Value),
				fmt.Sprintf("%s (%s to %s)", text(s.Change.Value), text(s.Change.Low), text(s.Change.High))})
		}
	}
	add("Time", h.Times, func(ms float64) string { return took(int64(ms)) })
	add("Cost", h.Costs, func(micros float64) string { return money.Micros(micros).String() })
	suggested := [][]string{{"WORKFLOW", "SUCCESSES", "SUGGESTED LIMITS"}}
	for _, s := range h.Suggestions {
		suggested = append(suggested, []string{s.Workflow, strconv.Itoa(s.Successes), backtest.FormatLimits(s.Limits)})
	}
	for _, rows := range [][][]string{stopped, shifts, suggested} {
		if len(rows) > 1 {
			if err := writeTable(a.stdout, rows); err != nil {
				return err
			}
			fmt.Fprintln(a.stdout)
		}
	}
	return a.printFields(nil, "Runs stopped", h.Runs.String(), "Loops stopped", h.Loops.String(), "Successes wrongly stopped", h.Successes.String(),
		"Tokens saved", humanize.Comma(h.SavedTokens)+" of "+humanize.Comma(h.Tokens), "Dollars saved", fmt.Sprintf("%s of %s", h.SavedCost, h.Cost))
}
