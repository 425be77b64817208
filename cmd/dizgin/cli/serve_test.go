package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/tests/apptest"
)

func awaitOutput(t *testing.T, node *apptest.Process, text string) {
	t.Helper()
	apptest.Eventually(t, "the node says "+text, func() bool { return strings.Contains(node.Output(), text) })
}

func terminate(t *testing.T, node *apptest.Process) {
	t.Helper()
	require.NoError(t, node.Cmd.Process.Signal(syscall.SIGTERM))
	<-node.Exited()
	require.Zero(t, node.Cmd.ProcessState.ExitCode(), node.Output())
}

func TestAnOwnerCanAlwaysGetIn(t *testing.T) {
	t.Parallel()
	s := newShell(t, apptest.Options{Env: map[string]string{"DIZGIN_ADMIN_KEY": ""}}).elsewhere()
	node := s.Launch(s.command("serve", "--listen", "127.0.0.1:0"))
	awaitOutput(t, node, node.Base+"/signin/link?token=")
	terminate(t, node)
	require.FileExists(t, filepath.Join(s.dir, "dizgin.db"))

	key := strings.TrimSpace(s.ok("keys", "create", "owner", "--role", "admin").stdout)
	node = s.Launch(s.command("serve", "--listen", "127.0.0.1:0"))
	node.Key = key
	require.Contains(t, s.at(node.Client).ok("keys").stdout, "owner")
	terminate(t, node)
	require.NotContains(t, node.Output(), "token=")
}

// busyNode serves with one model call in flight.
func busyNode(t *testing.T, model sim.Script) (_ shell, _ *apptest.Process, run string) {
	s := newShell(t, apptest.Options{Model: model})
	node := s.Serve()
	node.Do("POST", "/api/v1/workflows", askWorkflow).OK()
	run = node.Do("POST", "/api/v1/runs", `{"workflow": "ask"}`).OK().JSON("id").Str
	apptest.Eventually(t, "the model is called", func() bool { return s.Provider.Calls() == 1 })
	require.NoError(t, node.Cmd.Process.Signal(syscall.SIGTERM))
	awaitOutput(t, node, "Stopping")
	return s, node, run
}

func TestSIGTERMLetsCallsInFlightFinish(t *testing.T) {
	t.Parallel()
	answer := make(chan struct{})
	s, node, run := busyNode(t, func(sim.Request) sim.Reply {
		<-answer
		return sim.Say("Done.")
	})
	apptest.Eventually(t, "the node takes no more requests", func() bool {
		_, err := node.Try("GET", "/healthz", nil)
		return err != nil
	})
	close(answer)
	<-node.Exited()
	require.Zero(t, node.Cmd.ProcessState.ExitCode())
	require.Equal(t, "succeeded", s.ok("runs", "show", run, "--json").json("status").Str)
}

func TestASecondSignalCutsCallsInFlight(t *testing.T) {
	t.Parallel()
	s, node, run := busyNode(t, sim.Turns(sim.Reply{Delay: time.Hour}))
	require.NoError(t, node.Cmd.Process.Signal(os.Interrupt))
	select {
	case <-node.Exited():
	case <-time.After(20 * time.Second):
		t.Fatal("the node waited out its whole drain")
	}
	require.Zero(t, s.ok("runs", "show", run, "--json").json("usage.reserved_micros").Int())
	require.Contains(t, s.ok("runs", "events", run).stdout, "call_failed")
}

// finishIn serves another database, and sees the waiting run through to its end without a further call.
func finishIn(s shell, database, run string) {
	s.t.Helper()
	calls := s.Provider.Calls()
	s.Database = database
	s.Configure("")
	node := s.Serve()
	approveOnly(s.t, node.Client, run)
	require.Len(s.t, s.at(node.Client).ok("runs", "wait", run).json("records").Array(), 3)
	s.at(node.Client).ok("replay", run)
	require.Equal(s.t, calls, s.Provider.Calls())
	node.Kill()
}

func TestABackupOfARunningServerRestores(t *testing.T) {
	t.Parallel()
	s := labelShell(t, reviewedWorkflow)
	remote := s.at(s.Serve().Client)
	run := remote.exits(3, "run", "workflow.yaml", "--input", "clean.csv").run()
	for name, from := range map[string]shell{"direct.db": s, "fetched.db": remote} {
		from.ok("backup", name)
		require.Contains(t, from.exits(1, "backup", name).stderr, "never replaces")
	}
	finishIn(s, filepath.Join(s.dir, "direct.db"), run)
	finishIn(s, filepath.Join(s.dir, "fetched.db"), run)
}

func TestMoveCarriesAWaitingRunToPostgreSQL(t *testing.T) {
	t.Parallel()
	target := dbtest.Postgres(t)
	s := labelShell(t, reviewedWorkflow)
	node := s.Serve()
	run := s.at(node.Client).exits(3, "run", "workflow.yaml", "--input", "clean.csv").run()
	require.Contains(t, s.exits(1, "move", target).stderr, "Stop it first")
	node.Kill()
	require.Contains(t, s.exits(1, "move", "copy.db").stderr, "postgres://")
	require.Positive(t, s.ok("move", target, "--json").json("rows").Int())
	require.Contains(t, s.exits(1, "move", target).stderr, "Copy into a new one")
	finishIn(s, target, run)
}
