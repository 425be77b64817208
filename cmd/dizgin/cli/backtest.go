package cli

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/spf13/cobra"

	"github.com/dizgin/dizgin/internal/limits"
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
	stored := backtestStored(a, cmd)
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		tried, err := readLimits(a, *limitsPath)
		if err != nil {
			return err
		}
		if len(paths) == 0 {
			return stored(cmd.Context(), tried)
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
