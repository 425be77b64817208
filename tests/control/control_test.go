// Package control_test checks the review queue and the kill switches through a whole node.
package control_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/audit"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/killswitch"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
	"github.com/dizgin/dizgin/tests/apptest"
)

var (
	admin  = apptest.Admin
	first  = auth.Principal{ID: "r1", Name: "first desk", Role: auth.Reviewer}
	second = auth.Principal{ID: "r2", Name: "second desk", Role: auth.Reviewer}
)

const shopConfig = `
tenants: {acme: {}, globex: {}}
tools:
  email: {description: Sends an email., url: $TOOLS/email, effect: write}
  wire: {description: Wires money., url: $TOOLS/wire, effect: irreversible}
  refund:
    description: Refunds an order.
    url: $TOOLS/refund
    effect: irreversible
    input:
      type: object
      required: [order, amount]
      additionalProperties: false
      properties: {order: {type: string}, amount: {type: number, maximum: 500}}
`

func shop(model sim.Script) apptest.Options {
	ok := apptest.Answer(`{"ok":true}`)
	return apptest.Options{Config: shopConfig, Model: model, Tools: map[string]http.HandlerFunc{"email": ok, "wire": ok, "refund": ok}}
}

const (
	clerk = `
name: clerk
agents:
  clerk: {model: main/m, prompt: Settle the complaint., tools: [email, refund, wire]}
steps: [{id: settle, agent: clerk}]
`
	payout = `
name: payout
steps: [{id: pay, tool: refund, args: input}]
`
	order = `{"order":"A","amount":10}`

	labels = `
name: labels
agents:
  labeller:
    model: main/m
    prompt: Label each record.
    output:
      type: object
      required: [label, confidence]
      properties: {label: {enum: [kyc, limit, other]}, confidence: {enum: [high, low]}}
steps:
  - id: label
    fan_out: {over: input.records, id: id, batch: 50, agent: labeller}
    review_when: item.confidence == "low"
`
	// twoSteps trips its step limit after one answer.
	twoSteps = `
name: two-steps
limits: {steps: 1}
record: {notes: {initial: [a]}}
agents:
  writer: {model: main/m, prompt: Write., reads: [notes]}
steps: [{id: draft, agent: writer}, {id: polish, agent: writer}]
`
)

// doubtful labels a shard with low confidence, and a record that is sent alone with high.
func doubtful(r sim.Request) sim.Reply {
	ids := gjson.Get(r.Input(), "records.#.id").Array()
	var answers []map[string]any
	for _, id := range ids {
		answer := map[string]any{"id": id.Value(), "label": "other", "confidence": "low"}
		if len(ids) == 1 {
			answer["label"], answer["confidence"] = "limit", "high"
		}
		answers = append(answers, answer)
	}
	return sim.Say(map[string]any{"records": answers})
}

func records(count int) string {
	var rows []string
	for i := range count {
		rows = append(rows, fmt.Sprintf(`{"id":"w%02d","note":"private text"}`, i+1))
	}
	return `{"records":[` + strings.Join(rows, ",") + `]}`
}

func items(t *testing.T, app *apptest.App, q review.Query) (all []*review.Item) {
	t.Helper()
	for {
		page, err := app.Runs.Reviews.List(t.Context(), admin, q)
		require.NoError(t, err)
		if all = append(all, page.Items...); page.Next == nil {
			return all
		}
		q.After = *page.Next
	}
}

// asked waits until a run has that many open items.
func asked(t *testing.T, app *apptest.App, run string, count int) (open []*review.Item) {
	t.Helper()
	apptest.Eventually(t, fmt.Sprintf("run %s asks %d questions", run, count), func() bool {
		open = items(t, app, review.Query{Filter: review.Filter{Run: run}})
		return len(open) == count
	})
	return open
}

func command(item *review.Item, action kernel.Action, value string) review.Command {
	return review.Command{Action: action, Version: item.Version, Reason: "checked", Value: json.RawMessage(value)}
}

func decide(t *testing.T, app *apptest.App, item *review.Item, action kernel.Action, value string) *review.Item {
	t.Helper()
	decided, err := app.Runs.Reviews.Decide(t.Context(), first, item.ID, command(item, action, value))
	require.NoError(t, err)
	return decided
}

func requireProblem(t *testing.T, err error, kind problem.Kind, code string) {
	t.Helper()
	p, ok := errors.AsType[*problem.Problem](err)
	require.True(t, ok, "wanted the problem %s, got %v", code, err)
	require.Equal(t, code, p.Code, p.Message)
	require.Equal(t, kind, p.Kind)
}

// current is the item that a stale command was answered with.
func current(t *testing.T, err error) *review.Item {
	t.Helper()
	requireProblem(t, err, problem.Conflict, "stale_review")
	p, _ := errors.AsType[*problem.Problem](err)
	return p.Current.(*review.Item)
}

// reaches waits until a run has that status and reason.
func reaches(t *testing.T, app *apptest.App, id string, status kernel.Status, reason string) (run view.Run) {
	t.Helper()
	apptest.Eventually(t, fmt.Sprintf("run %s is %s (%s)", id, status, reason), func() bool {
		run = app.Get(id)
		there := run.Status == status && run.Reason == reason
		require.True(t, there || !run.Status.Over(), "the run is %s (%s): %s", run.Status, run.Reason, run.Message)
		return there
	})
	return run
}

func audited(t *testing.T, app *apptest.App, f audit.Filter) []audit.Item {
	t.Helper()
	page, err := audit.List(t.Context(), app.DB, admin, f, listing.Paging{Limit: listing.MaxLimit})
	require.NoError(t, err)
	return page.Items
}

func set(t *testing.T, app *apptest.App, action killswitch.Action, scope killswitch.Scope) *killswitch.Switch {
	t.Helper()
	s, err := app.Runs.Switches.Set(t.Context(), admin, killswitch.Order{Scope: scope, Action: action, Reason: "incident"})
	require.NoError(t, err)
	return s
}

func lift(t *testing.T, app *apptest.App, s *killswitch.Switch) {
	t.Helper()
	_, err := app.Runs.Switches.Lift(t.Context(), admin, s.ID, "over")
	require.NoError(t, err)
}

func argsOf(calls []apptest.ToolCall) (args []string) {
	for _, call := range calls {
		args = append(args, call.Args)
	}
	return args
}
