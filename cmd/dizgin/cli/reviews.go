package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/cmd/dizgin/cli/client"
	"github.com/dizgin/dizgin/internal/format/plaintext"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
)

func reviewsCommand(a *app) *cobra.Command {
	return withList(a, "reviews", "List and decide what waits for a person", listReviews,
		showReviewCommand(a), nextReviewCommand(a),
		decideCommand(a, kernel.Approve, "Accept an item as it is"),
		decideCommand(a, kernel.Edit, "Accept an item with another value"),
		decideCommand(a, kernel.Reject, "Refuse an item"),
		decideCommand(a, kernel.Retry, "Have an item's work done again"),
		causesCommand(a), bulkCommand(a), finishNowCommand(a),
	)
}

func listReviews(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List open items, soonest deadline first", Args: cobra.NoArgs}
	filter := reviewFilterFlags(cmd)
	status := cmd.Flags().String("status", "open", "open, closed, all, or how they closed, such as expired")
	limit := cmd.Flags().Int("limit", 50, "the most items to list; 0 for all")
	cmd.RunE = a.usingAPI(reading, func(ctx context.Context, api *client.Client, _ []string) error {
		params := reviewQuery(filter)
		params.Set("status", *status)
		items, err := client.List[review.Item](ctx, api, "/reviews", params, *limit)
		if err != nil {
			return err
		}
		return printList(a, items, "No review items.", []string{"ID", "STATUS", "RISK", "DUE", "WORKFLOW", "SUBJECT", "QUESTION"}, func(i review.Item) []string {
			return []string{i.ID, string(i.Status), string(i.Risk), moment(i.DueAt), i.Workflow, i.Subject, i.Title}
		})
	})
	return cmd
}

func reviewFilterFlags(cmd *cobra.Command) *review.Filter {
	var f review.Filter
	flags := cmd.Flags()
	flags.StringVar(&f.Run, "run", "", "only the items of this run's task")
	flags.StringVar(&f.Tenant, "tenant", "", "only this tenant's")
	flags.StringVar(&f.Workflow, "workflow", "", "only this workflow's")
	flags.StringVar(&f.Step, "step", "", "only this step's")
	flags.StringVar(&f.Kind, "kind", "", "record, breaker, approval or effect")
	flags.StringVar(&f.Risk, "risk", "", "low, medium or high")
	flags.StringVar(&f.Cause, "cause", "", "such as review, approval or no_progress")
	return &f
}

func reviewQuery(f *review.Filter) url.Values {
	return url.Values{
		"run": {f.Run}, "tenant": {f.Tenant}, "workflow": {f.Workflow}, "step": {f.Step}, "kind": {f.Kind}, "risk": {f.Risk}, "cause": {f.Cause},
	}
}

func showReviewCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "show ID", Short: "Show an item with its evidence and options", Args: cobra.ExactArgs(1),
		RunE: a.usingAPI(deciding, func(ctx context.Context, api *client.Client, args []string) error {
			var item review.Item
			if err := api.Get(ctx, client.Path("/reviews/%s", args[0]), nil, &item); err != nil {
				return err
			}
			return printReview(a, &item)
		}),
	}
}

func nextReviewCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "next", Short: "Claim and show the most urgent item that nobody else has", Args: cobra.NoArgs}
	filter := reviewFilterFlags(cmd)
	after := cmd.Flags().String("after", "", "skip the item with this `id` and those before it")
	cmd.RunE = a.usingAPI(deciding, func(ctx context.Context, api *client.Client, _ []string) error {
		var next struct{ Item *review.Item }
		if err := api.Post(ctx, "/reviews/claim", review.Next{Filter: *filter, After: *after}, &next); err != nil {
			return err
		}
		if next.Item == nil {
			return a.printf(nil, "Nothing is waiting for you.")
		}
		return printReview(a, next.Item)
	})
	return cmd
}

func printReview(a *app, i *review.Item) error {
	fields := []string{
		"Item", fmt.Sprintf("%s, version %d", i.ID, i.Version), "Question", i.Title, "Why", i.Message, "Detail", plaintext.Reveal(i.Detail),
		"Status", string(i.Status), "Risk", string(i.Risk), "Run", i.Task, "Workflow", i.Workflow, "Step", i.Step, "Tenant", i.Tenant,
		"Subject", plaintext.Reveal(i.Subject), "Spent", i.Usage.Cost.String(), "Due", moment(i.DueAt), "Expires", moment(i.ExpiresAt),
	}
	if c := i.Claim; c != nil && !c.Mine {
		fields = append(fields, "Claimed by", c.By+", until "+moment(c.Until))
	}
	var edit json.RawMessage
	if o := i.Outcome; o != nil {
		fields, edit = append(fields, "Outcome", o.Label, "By", o.By, "At", moment(o.At), "Reason", o.Reason), o.Value
	}
	if err := a.printFields(i, fields...); err != nil || a.asJSON {
		return err
	}
	// What is decided on comes last, so that long evidence does not push it off the screen.
	if conversation := i.Conversation(); conversation != nil {
		printConversation(a, conversation)
	} else {
		printPayload(a, "Evidence", i.Evidence)
	}
	printPayload(a, "Projection", i.Projection)
	printPayload(a, "Value", i.Value)
	printPayload(a, "Edited to", edit)
	rows := [][]string{}
	for _, option := range i.Options {
		command := fmt.Sprintf("dizgin reviews %s %s", option.Action, i.ID)
		if option.Action == kernel.Edit && i.Kind != kernel.EffectItem && gjson.ParseBytes(i.Value).Type == gjson.String {
			command += " --text TEXT"
		} else if option.Action == kernel.Edit {
			command += " --value JSON"
		}
		rows = append(rows, []string{option.Label, command})
	}
	if len(rows) > 0 {
		fmt.Fprintln(a.stdout)
	}
	return writeTable(a.stdout, rows)
}

// printPayload prints all of a value, with nothing in it that the reader could miss or take for something else.
func printPayload(a *app, title string, value json.RawMessage) {
	var indented bytes.Buffer
	if json.Indent(&indented, value, "  ", "  ") != nil {
		return // The item has no such part.
	}
	text := "  " + plaintext.Reveal(indented.String())
	if whole := gjson.ParseBytes(value); whole.Type == gjson.String {
		title, text = title+", a text", quoteLines(whole.Str)
	}
	fmt.Fprintf(a.stdout, "\n%s:\n%s\n", title, text)
	if note := plaintext.NotASCII(text); note != "" {
		fmt.Fprintf(a.stdout, "  %s\n", note)
	}
}

// quoteLines marks each line of a text, so that none can pass for a heading or for another speaker.
func quoteLines(text string) string {
	return "  | " + strings.ReplaceAll(plaintext.Reveal(text), "\n", "\n  | ")
}

func printConversation(a *app, c *review.Conversation) {
	oneLine := func(name string) string { return strings.ReplaceAll(plaintext.Reveal(name), "\n", `\n`) }
	fmt.Fprintln(a.stdout, "\nConversation:")
	for at, turn := range c.Turns {
		if turn.Text != "" || len(turn.Calls) == 0 {
			fmt.Fprintf(a.stdout, "  %s:\n%s\n", oneLine(turn.Speaker), quoteLines(turn.Text))
		}
		for _, call := range turn.Calls {
			fmt.Fprintf(a.stdout, "  %s calls %s:\n%s\n", oneLine(turn.Speaker), oneLine(call.Name), quoteLines(call.Args))
		}
		if at == 0 && c.LeftOut > 0 {
			fmt.Fprintf(a.stdout, "  (%s left out)\n", english.Plural(c.LeftOut, "message", ""))
		}
	}
}

func decideCommand(a *app, action kernel.Action, short string) *cobra.Command {
	cmd := &cobra.Command{Use: string(action) + " ID", Short: short, Args: cobra.ExactArgs(1)}
	var command review.Command
	var value, text string
	cmd.Flags().Int64Var(&command.Version, "version", 1, "the item's version as you saw it")
	cmd.Flags().StringVar(&command.Reason, "reason", "", "why, for the audit log")
	if action == kernel.Edit {
		cmd.Flags().StringVar(&value, "value", "", "the new value as `JSON`, or - to read it from stdin")
		cmd.Flags().StringVar(&text, "text", "", "instead of --value: a new value that is one `TEXT`, such as code, or - to read it from stdin")
		cmd.MarkFlagsOneRequired("value", "text")
		cmd.MarkFlagsMutuallyExclusive("value", "text")
	}
	cmd.RunE = a.usingAPI(deciding, func(ctx context.Context, api *client.Client, args []string) (err error) {
		if action == kernel.Edit {
			if command.Value, err = editedValue(a, value+text, cmd.Flags().Changed("text")); err != nil {
				return err
			}
		}
		var item review.Item
		if err := api.Post(ctx, client.Path("/reviews/%s/%s", args[0], string(action)), command, &item); err != nil {
			return err
		}
		sayHowToGoOn(a, item.Task)
		return a.printf(item, "%s is %s: %s.", item.ID, item.Status, item.Outcome.Label)
	})
	return cmd
}

// sayHowToGoOn speaks only when there is no server, since the node that a command starts for itself makes no calls.
func sayHowToGoOn(a *app, run string) {
	if a.local != nil {
		a.sayf("No server is running. `dizgin runs wait %s` carries the run on, and so does `dizgin serve`.", run)
	}
}

func editedValue(a *app, flag string, isText bool) (value []byte, err error) {
	if value = []byte(flag); flag == "-" {
		// More than any request takes, so that the server is the one to state its limit.
		if value, err = io.ReadAll(io.LimitReader(a.stdin, runs.MaxInputBytes)); err != nil {
			return nil, err
		}
	}
	if value, err = plaintext.Decode("the value", value); err != nil {
		return nil, err
	}
	if isText {
		return json.Marshal(string(value))
	}
	return view.CompactJSON("value", value)
}

func causesCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "causes", Short: "Count the open items by cause", Args: cobra.NoArgs}
	filter := reviewFilterFlags(cmd)
	cmd.RunE = a.usingAPI(reading, func(ctx context.Context, api *client.Client, _ []string) error {
		causes, err := client.List[review.Cause](ctx, api, "/reviews/causes", reviewQuery(filter), 0)
		if err != nil {
			return err
		}
		return printList(a, causes, "No open items.", strings.Fields("CAUSE KIND RISK TENANT WORKFLOW STEP OPEN OVERDUE DUE"), func(c review.Cause) []string {
			return []string{c.Cause, string(c.Kind), string(c.Risk), c.Tenant, c.Workflow, c.Step, strconv.Itoa(c.Count), strconv.Itoa(c.Overdue), moment(c.DueAt)}
		})
	})
	return cmd
}

func bulkCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "bulk approve|reject|retry --cause CAUSE", Short: "Give one answer to the low- and medium-risk items of a cause, or to those of a restore",
		ValidArgs: []string{"approve", "reject", "retry"}, Args: cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
	}
	filter := reviewFilterFlags(cmd)
	reason := reasonFlag(cmd)
	_ = cmd.MarkFlagRequired("cause")
	cmd.RunE = a.usingAPI(deciding, func(ctx context.Context, api *client.Client, args []string) error {
		var result runs.BulkResult
		if err := api.Post(ctx, "/reviews/bulk", review.Bulk{Filter: *filter, Action: kernel.Action(args[0]), Reason: *reason}, &result); err != nil {
			return err
		}
		sayHowToGoOn(a, "RUN")
		if result.More {
			a.sayf("More items match than one request takes. Run the command again.")
		}
		return a.printf(result, "Items decided: %d. Closed meanwhile by something else: %d.", result.Decided, result.Stale)
	})
	return cmd
}

func finishNowCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "finish-now RUN", Short: "Stop waiting for a run's undecided records, and mark them unreviewed", Args: cobra.ExactArgs(1)}
	reason := reasonFlag(cmd)
	cmd.RunE = a.usingAPI(deciding, func(ctx context.Context, api *client.Client, args []string) error {
		var run view.Run
		if err := api.Post(ctx, client.Path("/runs/%s/finish-now", args[0]), map[string]string{"reason": *reason}, &run); err != nil {
			return err
		}
		return a.printf(run, "Run %s is %s. %s", run.ID, run.Status, cmp.Or(run.Message, "It waits for no more records."))
	})
	return cmd
}
