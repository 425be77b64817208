package cli

import (
	"context"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/dizgin/dizgin/cmd/dizgin/cli/client"
	"github.com/dizgin/dizgin/killswitch"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/view"
)

// killCommand takes no scope of its own: `dizgin kill --tenant acme` must fail, not list and seem to have worked.
func killCommand(a *app) *cobra.Command {
	cmd := withList(a, "kill", "List, set and lift kill switches", listSwitches,
		previewSwitchCommand(a),
		setSwitchCommand(a, killswitch.Pause, "Park matching runs until the switch is lifted"),
		setSwitchCommand(a, killswitch.Stop, "End matching runs"),
		liftCommand(a))
	cmd.Example = "  dizgin kill pause --tool refund --reason 'pays twice' --expires-in 1h\n" +
		"  dizgin kill stop --workflow triage --version 3fa9c01b77de --reason 'bad rollout'"
	return cmd
}

func listSwitches(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the active switches, newest first", Args: cobra.NoArgs}
	all := cmd.Flags().Bool("all", false, "list the lifted and expired ones too")
	cmd.RunE = a.usingAPI(reading, func(ctx context.Context, api *client.Client, _ []string) error {
		params, none := url.Values{}, "No kill switch is active."
		if *all {
			params, none = url.Values{"status": {"all"}}, "No kill switch was ever set."
		}
		switches, err := client.List[killswitch.Switch](ctx, api, "/killswitches", params, 0)
		if err != nil {
			return err
		}
		return printList(a, switches, none, []string{"ID", "STATUS", "ACTION", "COVERS", "SET", "BY", "UNTIL", "REASON"}, func(s killswitch.Switch) []string {
			until := s.ExpiresAt
			if s.Status == killswitch.Lifted {
				until = s.LiftedAt
			}
			return []string{s.ID, string(s.Status), string(s.Action), s.Describe(), moment(s.SetAt), s.SetBy, moment(until), s.Reason}
		})
	})
	return cmd
}

func scopeFlags(cmd *cobra.Command, s *killswitch.Scope) {
	flags := cmd.Flags()
	flags.StringVar(&s.Model, "model", "", "calls to this model, under any of its names")
	flags.StringVar(&s.Tool, "tool", "", "calls to this tool")
	flags.StringVar(&s.Workflow, "workflow", "", "only this workflow's runs")
	flags.StringVar(&s.Version, "version", "", "only this version of the workflow")
	flags.StringVar(&s.Tenant, "tenant", "", "only this tenant's runs")
	flags.BoolVar(&s.Everything, "everything", false, "every run")
}

func previewSwitchCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "preview", Short: "Show the open runs that a switch would hit", Args: cobra.NoArgs}
	var s killswitch.Scope
	scopeFlags(cmd, &s)
	cmd.RunE = a.usingAPI(deciding, func(ctx context.Context, api *client.Client, _ []string) error {
		var preview runs.SwitchPreview
		if err := api.Get(ctx, "/killswitches/preview", url.Values{
			"model": {s.Model}, "tool": {s.Tool}, "workflow": {s.Workflow}, "version": {s.Version}, "tenant": {s.Tenant},
			"everything": {strconv.FormatBool(s.Everything)},
		}, &preview); err != nil {
			return err
		}
		a.warn(preview.Warnings)
		if preview.Maybe > 0 {
			a.sayf("Other guarded runs, which are hit only if they make such a call: %d.", preview.Maybe)
		}
		if err := a.printf(preview, "Open runs that a switch on %s would hit: %d.", preview.Covers, preview.Count); err != nil || a.asJSON || preview.Count == 0 {
			return err
		}
		return printList(a, preview.Runs, "", []string{"RUN", "STATUS", "TENANT", "WORKFLOW", "VERSION", "STARTED"}, func(r view.Run) []string {
			return []string{r.ID, string(r.Status), r.Tenant, r.Workflow, r.Version, moment(r.CreatedAt)}
		})
	})
	return cmd
}

func setSwitchCommand(a *app, action killswitch.Action, short string) *cobra.Command {
	cmd := &cobra.Command{Use: string(action) + " --reason TEXT", Short: short, Args: cobra.NoArgs}
	order := killswitch.Order{Action: action}
	scopeFlags(cmd, &order.Scope)
	cmd.Flags().StringVar(&order.Reason, "reason", "", "why; every run that it hits shows this")
	cmd.Flags().StringVar(&order.ExpiresIn, "expires-in", "", "lift it after this `time`, such as 30m, 8h or 7d")
	_ = cmd.MarkFlagRequired("reason")
	cmd.RunE = a.usingAPI(deciding, func(ctx context.Context, api *client.Client, _ []string) error {
		var s killswitch.Switch
		if err := api.Post(ctx, "/killswitches", order, &s); err != nil {
			return err
		}
		a.warn(s.Warnings)
		return a.printf(s, "Kill switch %s is on: %s %s. Lift it with `dizgin kill lift %[1]s`.", s.ID, s.Action, s.Describe())
	})
	return cmd
}

func liftCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "lift ID", Short: "Lift a switch, so that the runs that it paused go on", Args: cobra.ExactArgs(1)}
	reason := reasonFlag(cmd)
	cmd.RunE = a.usingAPI(deciding, func(ctx context.Context, api *client.Client, args []string) error {
		var s killswitch.Switch
		if err := api.Delete(ctx, client.Path("/killswitches/%s", args[0]), *reason, &s); err != nil {
			return err
		}
		return a.printf(s, "Kill switch %s on %s is %s.", s.ID, s.Describe(), s.Status)
	})
	return cmd
}
