package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dizgin/dizgin/internal/format/table"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
)

// outcomeOptions are the flags of the commands that wait for a run and print its output.
type outcomeOptions struct {
	format choice
	wait   bool
}

func (o *outcomeOptions) addFlags(cmd *cobra.Command) {
	o.format.addFlag(cmd, "format", "json", "the output's form", "json", "csv")
	cmd.Flags().BoolVar(&o.wait, "wait", false, "keep waiting while the run waits on a person")
}

// reportRun prints what a run has to show. Unless it succeeded, the error says why and how to go on.
func reportRun(a *app, run view.Run, o outcomeOptions) error {
	hasOutput := !slices.Contains([]string{"", "null", `{"records":[]}`}, string(run.Output))
	var printErr error
	if run.ContentHidden && !a.asJSON {
		a.sayf("This key may not read the run's output. Use the key that started it, or a reviewer's, operator's or admin's.")
	} else if hasOutput || a.asJSON || run.Status == kernel.Succeeded {
		printErr = printOutput(a, run, o.format.value)
	}
	if run.Status == kernel.Succeeded {
		a.sayf("Succeeded in %s: %s.", took(run.ElapsedMs), spending(run.Usage))
		sayWhereTraceIsKept(a, run)
		return printErr
	}
	status, kind := exitFailed, "partial"
	lines := []string{fmt.Sprintf("Run %s %s (%s) after %s.", run.ID, run.Status, run.Reason, spending(run.Usage))}
	if !run.Status.Over() {
		status, kind = exitWaiting, "provisional"
		lines[0] = fmt.Sprintf("Run %s waits on a person (%s) after %s.", run.ID, run.Reason, spending(run.Usage))
	}
	lines = append(lines, oneLine(run.Message), oneLine(run.Detail))
	if hasOutput && printErr == nil {
		lines = append(lines, "The output is "+kind+".")
	}
	sayWhereTraceIsKept(a, run)
	lines = slices.DeleteFunc(append(lines, nextStep(run)), func(line string) bool { return line == "" })
	return exitError{errors.Join(errors.New(strings.Join(lines, "\n")), printErr), status}
}

func printOutput(a *app, run view.Run, format string) error {
	switch {
	case a.asJSON:
		return a.printJSON(run)
	case format == "json":
		return a.printJSON(run.Output)
	}
	rows, err := table.CSV(run.Output)
	if err != nil {
		return fmt.Errorf("%w `dizgin runs wait %s` prints it without running anything again.", err, run.ID)
	}
	_, err = a.stdout.Write(rows)
	return err
}

func nextStep(run view.Run) string {
	switch {
	case !run.Status.Over():
		return fmt.Sprintf("Decide with `dizgin reviews`, then get the output with `dizgin runs wait %s`.\n"+
			"To decide in the browser instead: `dizgin runs wait %[1]s --wait`.", run.Task)
	case kernel.FailsAgain(run.Reason) || run.Reason == kernel.ReasonInvalidInput:
		return "Correct the workflow or its --input, and run it again."
	case run.Reason == kernel.ReasonMergeMismatch:
		return fmt.Sprintf("Lower the fan-out's `batch` or use a stronger model, and run it again. `dizgin runs resume %s` tries only the unfinished shards, as they are.", run.Task)
	case run.Reason == kernel.ReasonModelFailed:
		return fmt.Sprintf("Once the provider or its entry in the config is put right, `dizgin runs resume %s` goes on and keeps finished work.\n"+
			"For another model, change the workflow and run it again.", run.Task)
	case run.Status == kernel.Stopped:
		return fmt.Sprintf("`dizgin runs events %s` shows each step. `dizgin runs resume %[1]s` goes on from here; --limit NAME=VALUE raises a limit.", run.Task)
	case run.Status == kernel.Failed:
		return fmt.Sprintf("`dizgin runs events %s` shows each step. `dizgin runs resume %[1]s` tries again and keeps finished work.", run.Task)
	}
	return ""
}

// sayWhereTraceIsKept is for a run whose trace was served by this process, which is about to end.
func sayWhereTraceIsKept(a *app, run view.Run) {
	if a.local != nil {
		a.sayf("The trace is kept: `dizgin serve` shows it at %s/runs/%s", a.servedAt, run.ID)
	}
}
