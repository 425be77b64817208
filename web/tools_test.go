package web_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/testkit/browsertest"
	"github.com/dizgin/dizgin/tests/apptest"
)

const gatedConfig = `
tenants: {acme: {budget_usd_per_day: 40, budget_usd_per_month: 900}}
tools:
  refund: {effect: irreversible, key: args.order, tenants: [acme]}
  pay: {approve_when: 'args.amount > 100 || has(args.currency) && args.currency != "EUR"', tenants: [acme]}
  ship: {url: "$TOOLS/ship?token=hush-hush", key: args.order, tenants: [acme]}
  lookup: {url: $TOOLS/lookup, effect: read, cost_usd: 0.02, tenants: [acme]}`

func TestToolsPointsOutUngatedWritesAndSwitchesOneOff(t *testing.T) {
	t.Parallel()
	app := apptest.Start(t, apptest.Options{Config: gatedConfig, Model: apptest.CallsWhatIsNamed})
	b := browserAs(t, app, apptest.Admin, "/")
	b.Press("gl")
	b.WaitText("4 tools had 0 calls in the last 30 days. 3 are gated.")

	const hostile = `<img src=x onerror=alert(1)> delete"'`
	app.As(auth.Runner, "acme").RunOwnTools("Bash", "Bash", "send_email", "list_payments", "mcp__billing__pay", hostile)
	b.WaitText("3 tools look like writes and are not gated")
	require.Contains(t, b.Text("#ungated p:not(.callout-title)"), "Bash, "+hostile+" and send_email")
	require.Equal(t, "tools:\n  Bash:\n    effect: irreversible\n  send_email:\n    effect: irreversible\n", b.Text("#ungated pre"))
	require.NotContains(t, b.Text("#main"), "hush-hush")

	const bash = "#tool-42617368"
	b.Click(bash + " [commandfor^=gate-]")
	require.Equal(t, "tools:\n  Bash:\n    effect: irreversible\n", b.Text("dialog[open] pre"))
	b.Inspect("tools-gate")
	b.Press(browsertest.Escape)

	b.Click(bash + ` a[href^="/killswitches"]`)
	b.WaitText("The switch covers tool Bash")
	b.Click("#set-switch")
	b.WaitText("The switch is on for tool Bash")
	b.Go(app.URL + "/tools?days=7")
	require.Contains(t, b.Text(bash), "Pause")
	require.NotContains(t, b.Text(bash), "Switch off")
	b.Inspect("tools")

	b.Click(bash + " [commandfor^=lift-]")
	b.Click("dialog[open] button.primary")
	b.WaitText("The switch is off for tool Bash")
	b.WaitURL("/tools?days=7")
	require.Contains(t, b.Text(bash), "Switch off")

	b.Click(bash + " [data-row-link]")
	b.WaitURL("/costs?by=version&days=7&tool=Bash")
}

func TestToolsOffersSwitchesOnlyToThoseWhoMay(t *testing.T) {
	t.Parallel()
	app := apptest.Start(t, apptest.Options{Config: gatedConfig})
	app.Do(http.MethodPost, "/api/v1/killswitches", `{"tool": "ship", "workflow": "nightly", "action": "stop", "reason": "ships twice"}`).OK()

	viewer := visitorAs(t, app, auth.Viewer, "").get("/tools").HTML
	require.Contains(t, viewer, "in workflow nightly · ships twice")
	require.NotContains(t, viewer, "Switch off")
	require.NotContains(t, viewer, "/lift")

	tenant := visitorAs(t, app, auth.Operator, "acme").get("/tools?name=SHIP")
	require.Equal(t, "/killswitches?tenant=acme&tool=ship", tenant.link("/killswitches?"))
	require.NotContains(t, tenant.HTML, "/lift", "the server's operators set it")
	require.NotContains(t, tenant.HTML, strings.TrimPrefix(app.Tools.URL, "http://"))
	require.Contains(t, visitorAs(t, app, auth.Viewer, "").get("/tools?name=nothing").HTML, "No tool matches")
}

func TestToolsIsEmptyAtFirst(t *testing.T) {
	t.Parallel()
	b := browserAs(t, apptest.Start(t, apptest.Options{}), apptest.Admin, "/tools")
	b.WaitText("No tools yet")
	b.Inspect("tools-empty")
}

func TestSettingsSaysWhereEachToolRunsAndHowItIsGated(t *testing.T) {
	t.Parallel()
	b := browserAs(t, apptest.Start(t, apptest.Options{Config: gatedConfig}), apptest.Admin, "/settings")
	facts := b.Text("#tool-facts")
	require.Contains(t, facts, "no url: the program runs it · approval of every call, once per args.order")
	require.Contains(t, facts, "approval when args.amount > 100")
	require.Regexp(t, `HTTP 127.0.0.1:\d+ · not gated`, facts)
	b.Inspect("settings-tools")
}
