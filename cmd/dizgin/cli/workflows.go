package cli

import (
	"cmp"
	"context"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dizgin/dizgin/cmd/dizgin/cli/client"
	"github.com/dizgin/dizgin/runs/catalog"
)

func workflowsCommand(a *app) *cobra.Command {
	return withList(a, "workflows", "List, publish, activate and compare workflow versions", listWorkflows,
		publishWorkflow(a), activateVersion(a), listVersions(a), diffVersions(a))
}

func listWorkflows(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List each workflow's active version, or else its latest", Args: cobra.NoArgs,
		RunE: a.usingAPI(reading, func(ctx context.Context, api *client.Client, _ []string) error {
			return printVersions(ctx, a, api, "/workflows")
		}),
	}
}

func listVersions(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "versions NAME", Short: "List a workflow's versions, newest first", Args: cobra.ExactArgs(1),
		RunE: a.usingAPI(reading, func(ctx context.Context, api *client.Client, args []string) error {
			return printVersions(ctx, a, api, client.Path("/workflows/%s/versions", args[0]))
		}),
	}
}

func printVersions(ctx context.Context, a *app, api *client.Client, path string) error {
	versions, err := client.List[catalog.Version](ctx, api, path, nil, 0)
	if err != nil {
		return err
	}
	header := []string{"NAME", "VERSION", "ACTIVE", "PUBLISHED", "BY"}
	return printList(a, versions, "No workflows. `dizgin workflows publish WORKFLOW.yaml` adds one.", header, func(v catalog.Version) []string {
		active := "no"
		if v.Active {
			active = "yes"
		}
		return []string{v.Name, v.Version, active, moment(v.CreatedAt), v.CreatedBy}
	})
}

func publishWorkflow(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "publish WORKFLOW.yaml", Short: "Store a workflow, and make it the active version", Args: cobra.ExactArgs(1), ValidArgsFunction: yamlFiles,
	}
	activate := cmd.Flags().Bool("activate", true, "send new runs to it; --activate=false only stores it")
	cmd.RunE = a.usingAPI(deciding, func(ctx context.Context, api *client.Client, args []string) error {
		w, err := a.loadWorkflow(args[0])
		if err != nil {
			return err
		}
		version, err := publishFile(ctx, api, args[0], w, *activate)
		if err != nil {
			return err
		}
		return printVersion(a, version)
	})
	return cmd
}

func printVersion(a *app, v catalog.Version) error {
	a.warn(v.Warnings)
	if v.Active {
		return a.printf(v, "%s %s is active.", v.Name, v.Version)
	}
	return a.printf(v, "%s %s is stored. `dizgin workflows activate %[1]s %[2]s` sends new runs to it.", v.Name, v.Version)
}

func activateVersion(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "activate NAME VERSION", Short: "Send new runs to a version; an older one is the rollback", Args: cobra.ExactArgs(2)}
	reason := reasonFlag(cmd)
	cmd.RunE = a.usingAPI(deciding, func(ctx context.Context, api *client.Client, args []string) error {
		var version catalog.Version
		if err := api.Post(ctx, client.Path("/workflows/%s/activate", args[0]), map[string]string{"version": args[1], "reason": *reason}, &version); err != nil {
			return err
		}
		return printVersion(a, version)
	})
	return cmd
}

func diffVersions(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "diff NAME [FROM] TO", Short: "Compare two versions; FROM is the active one by default", Args: cobra.RangeArgs(2, 3),
		RunE: a.usingAPI(reading, func(ctx context.Context, api *client.Client, args []string) error {
			params := url.Values{"to": args[len(args)-1:], "from": args[1 : len(args)-1]}
			var diff struct {
				From     string   `json:"from"`
				To       string   `json:"to"`
				Diff     string   `json:"diff"`
				Warnings []string `json:"warnings,omitempty"`
			}
			if err := api.Get(ctx, client.Path("/workflows/%s/diff", args[0]), params, &diff); err != nil {
				return err
			}
			a.warn(diff.Warnings)
			return a.printf(diff, "%s", cmp.Or(strings.TrimSuffix(diff.Diff, "\n"), "The lines are the same."))
		}),
	}
}
