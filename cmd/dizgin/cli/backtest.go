package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/spf13/cobra"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/internal/stats"
	"github.com/dizgin/dizgin/runs/analyze"
	"github.com/dizgin/dizgin/runs/analyze/backtest"
)

func backtestCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "backtest [FILE...]", Short: "Try limits on stored runs, or on transcripts",
		Long: "Show where limits would have stopped runs that have already happened, and what that would have saved.\n" +
			"Each FILE has a transcript on each line, {\"id\", \"messages\"}, and may be gzipped; - is stdin. Files need no server.\n" +
			"With no FILE it takes the latest stored runs that are over, and suggests limits from their successes.\n" +
			"--json prints a line for each run.",
	}
	limitsPath := cmd.Flags().String("limits", "", "a YAML `file` with the limits to try, such as no_progress: 6")
	scope := costScopeFlags(cmd)
	most := cmd.Flags().Int("runs", analyze.DefaultBacktestRuns, "how many of the latest stored runs to try")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		tried, err := readLimits(a, *limitsPath)
		if err != nil {
			return err
		}
		if len(paths) == 0 {
			return backtestStored(cmd.Context(), a, scope.values(), *most, tried)
		}
		return backtestFiles(cmd.Context(), a, paths, tried)
	}
	return cmd
}

func readLimits(a *app, path string) (limits.Limits, error) {
	if path == "" {
		return limits.Limits{}, nil
	}
	text, name, err := a.readFile(path)
	if err != nil {
		return limits.Limits{}, err
	}
	tried, err := limits.Parse(name, text)
	if err == nil && tried == (limits.Limits{}) {
		a.sayf("%s sets no limit.", name)
	}
	return tried, err
}

func backtestFiles(ctx context.Context, a *app, paths []string, tried limits.Limits) error {
	var summary backtest.Summary
	rates, lines := backtest.DefaultRates(), json.NewEncoder(a.stdout)
	try := func(path string) error {
		file, name, err := a.open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		empty := true
		for transcript, err := range backtest.Read(name, file) {
			if err := errors.Join(err, ctx.Err()); err != nil {
				return err
			}
			empty = false
			result := backtest.Try(transcript, tried, rates)
			if !a.asJSON {
				summary.Add(result)
			} else if err := lines.Encode(result); err != nil {
				return err
			}
		}
		if empty {
			a.sayf("%s holds no transcript.", name)
		}
		return nil
	}
	for _, path := range paths {
		if err := try(path); err != nil {
			return err
		}
	}
	if a.asJSON {
		return nil
	}
	return summary.WriteText(a.stdout, rates)
}

// backtestStored tries the limits on the latest of the stored runs that params choose.
func backtestStored(ctx context.Context, a *app, params url.Values, most int, tried limits.Limits) error {
	api, err := a.connect(ctx, reading)
	if err != nil {
		return err
	}
	params.Set("runs", strconv.Itoa(most))
	params.Set("limits", backtest.FormatLimits(tried))
	var history backtest.History
	if err := api.Get(ctx, "/backtest", params, &history); err != nil {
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
