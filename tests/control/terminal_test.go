package control_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/cmd/dizgin/cli/client"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

// terminal runs the built binary against a node.
type terminal struct {
	t     *testing.T
	app   *apptest.App
	stdin string
	// alone leaves DIZGIN_URL unset.
	alone bool
}

func (c terminal) try(args ...string) (string, error) {
	cmd := c.app.Command(args...)
	if !c.alone {
		cmd.Env = append(cmd.Env, client.URLVariable+"="+c.app.URL, client.KeyVariable+"="+apptest.AdminKey)
	}
	cmd.Stdin = strings.NewReader(c.stdin)
	output, err := cmd.CombinedOutput()
	c.t.Logf("dizgin %s\n%s", strings.Join(args, " "), output)
	return string(output), err
}

func (c terminal) ok(args ...string) string {
	c.t.Helper()
	output, err := c.try(args...)
	require.NoError(c.t, err)
	return output
}

func (c terminal) refused(args ...string) string {
	c.t.Helper()
	output, err := c.try(args...)
	require.Error(c.t, err)
	return output
}

func TestReviewingFromATerminal(t *testing.T) {
	app := apptest.Start(t, shop(doubtful))
	dizgin := terminal{t: t, app: app}
	run := app.Run(labels, records(5))
	open := asked(t, app, run.ID, 5)

	require.Len(t, strings.Split(strings.TrimSpace(dizgin.ok("reviews", "--run", run.ID)), "\n"), 6)
	require.EqualValues(t, 5, gjson.Get(dizgin.ok("reviews", "causes", "--json"), "items.0.count").Int())
	shown := dizgin.ok("reviews", "next")
	require.Contains(t, shown, `"note": "private text"`)
	require.Regexp(t, `Keep this answer +dizgin reviews approve `+open[0].ID, shown)

	require.Contains(t, dizgin.ok("reviews", "approve", open[0].ID), "is approved")
	require.Contains(t, dizgin.refused("reviews", "reject", open[0].ID), "has already decided this item")
	require.Contains(t, dizgin.refused("reviews", "edit", open[1].ID, "--value", "kyc"), "not valid JSON")
	require.Contains(t, dizgin.refused("reviews", "edit", open[1].ID, "--value", `{"label":"new","confidence":"high"}`), "label")
	dizgin.stdin = "\ufeff{\"label\": \"kyc\",\r\n \"confidence\": \"high\"}\r\n"
	dizgin.ok("reviews", "edit", open[1].ID, "--value", "-", "--reason", "the passport is missing")
	require.Contains(t, dizgin.ok("reviews", "show", open[1].ID), "the passport is missing")
	require.Contains(t, dizgin.ok("reviews", "finish-now", run.ID), "is stopped")
	require.Equal(t, `["approved","edited","unreviewed","unreviewed","unreviewed"]`, column(app.Get(run.ID), "review"))

	run = app.Run(labels, records(3))
	require.Contains(t, dizgin.ok("reviews", "bulk", "approve", "--cause", "review"), "decided: 3")
	succeed(t, app, run.ID)
	require.Contains(t, dizgin.ok("reviews", "next"), "Nothing is waiting")
}

func TestKillingFromATerminal(t *testing.T) {
	app := apptest.Start(t, shop(nil))
	dizgin := terminal{t: t, app: app}
	run := app.Run(payout, order)

	dizgin.refused("kill", "--tenant", "acme")
	dizgin.refused("kill", run.ID)
	require.Contains(t, dizgin.refused("kill", "stop", "--reason", "no scope"), "Name a model")
	require.Contains(t, dizgin.ok("kill", "preview", "--tool", "refund"), run.ID)
	require.Contains(t, dizgin.ok("kill", "pause", "--tool", "refnud", "--reason", "a typo", "--expires-in", "1h"), "Warning: The config has no tool refnud.")

	id := gjson.Get(dizgin.ok("kill", "stop", "--workflow", "payout", "--version", run.Version, "--reason", "bad rollout", "--json"), "id").String()
	reaches(t, app, run.ID, kernel.Stopped, kernel.ReasonKillSwitch)
	require.Contains(t, dizgin.ok("kill"), "version "+run.Version+" of workflow payout")
	require.Contains(t, dizgin.ok("kill", "lift", id), "is lifted")
	require.NotContains(t, dizgin.ok("kill"), id)
	require.Regexp(t, id+" +lifted", dizgin.ok("kill", "--all"))
}

func TestDecidingWithNoServerSendsNothingUntilOneRuns(t *testing.T) {
	app := apptest.Start(t, shop(nil))
	approved, killed := app.Run(payout, order), app.Run(strings.Replace(payout, "payout", "other", 1), order)
	item := asked(t, app, approved.ID, 1)[0]
	app.Stop()
	dizgin := terminal{t: t, app: app, alone: true}
	require.Contains(t, dizgin.ok("reviews", "list"), item.ID)
	require.Contains(t, dizgin.ok("reviews", "approve", item.ID), "dizgin runs wait "+approved.ID)
	dizgin.ok("kill", "stop", "--workflow", "other", "--reason", "before the restart")
	require.Empty(t, app.Tools.Calls("refund"))

	app.Restart()
	succeed(t, app, approved.ID)
	reaches(t, app, killed.ID, kernel.Stopped, kernel.ReasonKillSwitch)
	require.Len(t, app.Tools.Calls("refund"), 1)
}
