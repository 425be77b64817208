package cli_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/tests/apptest"
)

const gatedTools = `
tools:
  refund: {effect: irreversible, key: args.order}
  pay: {url: $TOOLS/pay, approve_when: args.amount > 100}`

func TestToolsSaysTheSameWithAndWithoutAServer(t *testing.T) {
	t.Parallel()
	s := newShell(t, apptest.Options{Config: gatedTools, Model: apptest.CallsWhatIsNamed})
	app := s.Start()
	app.RunOwnTools("deleteUser", "list_payments", "look\x1b[2J")
	remote := s.elsewhere().at(app.Client)
	remote.ok("kill", "pause", "--tool", "refund", "--reason", "pays twice")

	served := remote.ok("tools")
	require.Regexp(t, `refund +program +0 +\$0\S* +pause ks_\w+ +approval of every call, once per args.order\n`, served.stdout)
	require.Regexp(t, `pay +http 127.0.0.1:\d+ .* approval when args.amount > 100\n`, served.stdout)
	require.Regexp(t, `deleteUser +program +1 .* not gated, and looks like a write\n`, served.stdout)
	require.NotContains(t, served.stdout, "\x1b")
	require.Contains(t, served.stderr, "tools:\n  deleteUser:\n    effect: irreversible")
	require.Equal(t, `["deleteUser"]`, remote.ok("tools", "--show", "ungated_writes", "--json").json("items.#.name").Raw)
	require.Contains(t, remote.ok("tools", "--limit", "2").stderr, "There are more")
	require.EqualValues(t, 5, remote.ok("tools", "--limit", "0", "--json").json("items.#").Int())
	require.Contains(t, remote.ok("tools", "--name", "nothing").stderr, "No tool matches")

	app.Stop()
	require.Equal(t, served.stdout, s.ok("tools").stdout)
}

func TestCheckSaysHowToolsAreGated(t *testing.T) {
	t.Parallel()
	s := newShell(t, apptest.Options{Config: gatedTools + "\nmcp: {files: {command: [absent], tools: {wipe: {approve_when: args.all}}}}"})
	config := s.ok("check").stdout
	require.Regexp(t, `refund +program +all +approval of every call, once per args.order\n`, config)
	require.Regexp(t, `files.wipe +mcp +all +approval when args.all\n`, config)
	require.Equal(t, `["rule","rule","always"]`, s.ok("check", "--json").json("tools.#.gate").Raw)

	s.write("pay.yaml", "name: pay\nsteps: [{id: pay, tool: pay}]")
	require.Contains(t, s.ok("check", "pay.yaml").stdout, "Tool pay is gated: approval when args.amount > 100.")
	s.write("refund.yaml", "name: refund\nsteps: [{id: refund, tool: refund}]")
	require.Contains(t, s.exits(1, "check", "refund.yaml").stderr, "has no url")

	s.exits(2, "check", "--diagram")
	require.Contains(t, s.elsewhere().exits(1, "check").stderr, "There is no dizgin.yaml here")
	s.Configure("tools: {pay: {approve_when: args.amount >}}")
	require.Contains(t, s.exits(1, "check").stderr, "tools.pay.approve_when")
}
