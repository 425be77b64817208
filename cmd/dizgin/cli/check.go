package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/internal/expr"
	"github.com/dizgin/dizgin/internal/format/yamlfile"
	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/llm"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/workflow"
)

func checkCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "check [WORKFLOW.yaml...]", Short: "Validate the config or a workflow, draw it, or estimate its cost", ValidArgsFunction: yamlFiles,
		Long: "Validate workflows, and their models and tools too if there is a config. It needs no secret, opens no\n" +
			"database and calls nothing. Exits 1 on a fault, or if the input cannot fit the workflow's limits.\n" +
			"With no workflow, it validates the config and says how each of its tools is gated.",
	}
	var input dataFile
	input.addFlags(cmd, "input", "check this input `file`, and estimate its shards and cost")
	diagram := cmd.Flags().Bool("diagram", false, "print the workflow as a Mermaid flowchart")
	cmd.Args = func(_ *cobra.Command, paths []string) error {
		if len(paths) == 0 && (input.path != "" || *diagram) {
			return errors.New("--input and --diagram need a workflow")
		}
		return nil
	}
	cmd.RunE = func(_ *cobra.Command, paths []string) error {
		available, err := a.loadCatalog()
		if err != nil {
			return err
		}
		if len(paths) == 0 {
			return checkConfig(a, available)
		}
		if available == nil {
			a.sayf("There is no %s here, so models and tools are not checked. --config names one.", config.FileName)
		}
		var faults []error
		for _, path := range paths {
			faults = append(faults, checkWorkflow(a, path, input, *diagram, available))
		}
		return errors.Join(faults...)
	}
	return cmd
}

// checkResult is what `dizgin check --json` prints for a workflow.
type checkResult struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Gated are the workflow's tools that the config gates.
	Gated     []checkedTool `json:"gated_tools,omitempty"`
	Estimates []estimate    `json:"estimates,omitempty"`
	Diagram   string        `json:"diagram,omitempty"`
}

func checkWorkflow(a *app, path string, data dataFile, draw bool, available *offlineCatalog) error {
	w, err := a.loadChecked(path, available)
	if err != nil {
		return err
	}
	result := checkResult{Name: w.Name, Version: w.Version}
	lines := []string{fmt.Sprintf("%s is valid: workflow %s, version %s.", path, w.Name, w.Version)}
	if available != nil {
		result.Gated = slices.DeleteFunc(checkedTools(available.config), func(t checkedTool) bool { return !t.Gated || !slices.Contains(w.Tools(), t.Name) })
	}
	for _, tool := range result.Gated {
		lines = append(lines, fmt.Sprintf("Tool %s is gated: %s.", tool.Name, oneLine(tool.Describe())))
	}
	if data.path != "" {
		input, err := a.readInput(w, data)
		if err != nil {
			return err
		}
		if result.Estimates, err = estimates(w, input, available); err != nil {
			return fmt.Errorf("%s: %w", data.path, err)
		}
		if len(result.Estimates) == 0 {
			lines = append(lines, "The input fits. No fan-out goes over it, so there is nothing to estimate.")
		}
		for _, e := range result.Estimates {
			lines = append(lines, e.String())
		}
	}
	text := strings.Join(lines, "\n")
	if draw {
		a.sayf("%s", text)
		result.Diagram = w.Diagram().Mermaid()
		text = strings.TrimSpace(result.Diagram)
	}
	return errors.Join(a.printf(result, "%s", text), checkFit(w, result.Estimates))
}

// estimate is the least that one fan-out will take.
type estimate struct {
	Step    string `json:"step"`
	Records int    `json:"records"`
	Shards  int    `json:"shards"`
	Tokens  int64  `json:"tokens"`
	// Cost is nil without a config to price it by.
	Cost *money.Micros `json:"cost_micros"`
}

func (e estimate) String() string {
	text := fmt.Sprintf("Step %s: %s in %s, at least %s tokens", e.Step, count(e.Records, "record"), count(e.Shards, "shard"), humanize.Comma(e.Tokens))
	if e.Cost != nil {
		text += " and " + e.Cost.String()
	}
	return text + ". Tool calls, reasoning and long answers add to that."
}

func estimates(w *workflow.Workflow, input []byte, available *offlineCatalog) (all []estimate, _ error) {
	for _, step := range inputFanOuts(w) {
		f := step.FanOut
		records, err := f.Over.Eval(expr.Vars{Input: func() []byte { return input }})
		if err != nil {
			return nil, fmt.Errorf("step %s finds no records: %w", step.ID, err)
		}
		plan, err := f.Plan(records)
		if err != nil {
			return nil, fmt.Errorf("the records of step %s cannot be split: %w", step.ID, err)
		}
		var model llm.Model
		if available != nil {
			if model, err = available.model(f.Agent.Models[0]); err != nil {
				return nil, err
			}
		}
		tokens, price := kernel.Estimate(f, plan, model.Rates)
		e := estimate{Step: step.ID, Records: plan.Records(), Shards: plan.Shards(), Tokens: tokens.Total()}
		if available != nil {
			e.Cost = &price
		}
		all = append(all, e)
	}
	return all, nil
}

// checkFit returns an error for each limit that would stop a fan-out before its first call.
func checkFit(w *workflow.Workflow, all []estimate) error {
	budget := money.FromUSD(w.Limits.Or(limits.Hosted()).CostUSD)
	var faults []error
	for _, e := range all {
		if e.Cost != nil && *e.Cost > budget {
			faults = append(faults, fmt.Errorf("Step %s will not fit: limits.cost_usd is %s. Set it to about %s.", e.Step, budget, 2**e.Cost))
		}
		if w.Limits.Tokens != 0 && e.Tokens > w.Limits.Tokens {
			faults = append(faults, fmt.Errorf("Step %s will not fit: limits.tokens is %d. Set it to about %d.", e.Step, w.Limits.Tokens, 2*e.Tokens))
		}
	}
	return errors.Join(faults...)
}

func schemaCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "schema workflow|config", Short: "Print the JSON Schema that lets an editor complete a YAML file",
		Args: cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs), ValidArgs: []string{"workflow", "config"},
		Example: "  dizgin schema workflow > workflow.schema.json\n" +
			"  # and as the workflow's first line:  # yaml-language-server: $schema=workflow.schema.json",
		RunE: func(_ *cobra.Command, args []string) error {
			title, document := "Dizgin workflow", any(workflow.Document{})
			if args[0] == "config" {
				title, document = config.FileName, config.Config{}
			}
			text, err := yamlfile.JSONSchema(title, document)
			if err == nil {
				_, err = a.stdout.Write(text)
			}
			return err
		},
	}
}
