package cli_test

import (
	"net"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/cmd/dizgin/demo"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestTheDemoShowsItsStoriesAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	if usual, err := net.Listen("tcp", "127.0.0.1:7420"); err == nil { // If it fails, the port is taken already.
		defer usual.Close()
	}
	temporary := t.TempDir()
	s := newShell(t, apptest.Options{Env: map[string]string{"DIZGIN_ADMIN_KEY": "", "TMPDIR": temporary}}).elsewhere()
	running := s.start("demo", "--pace", "0", "--json")
	running.await("are simulated")
	apptest.Eventually(t, "the demo has printed its key", func() bool { return strings.HasSuffix(running.stdout.String(), "\n}\n") })
	welcome := printed{stdout: running.stdout.String()}
	require.Contains(t, welcome.json("sign_in").Str, "/signin/link?token=")
	require.Len(t, welcome.json("stories").Array(), len(demo.Stories())+4)

	visitor := s.with("DIZGIN_URL="+welcome.json("url").Str, "DIZGIN_KEY="+welcome.json("key").Str)
	ending := func(story string, status int) printed {
		return visitor.exits(status, "runs", "wait", welcome.json(`stories.#(story=="`+story+`").run`).Str)
	}
	withdrawals := ending("withdrawals", 3)
	require.Len(t, withdrawals.json("records").Array(), 34)
	require.Len(t, withdrawals.json(`records.#(confidence=="low")#`).Array(), 5)
	require.Contains(t, ending("approval", 3).stderr, "(approval)")
	require.Contains(t, ending("lost-reply", 3).stderr, "(effect_unknown)")
	require.Contains(t, ending("reworded-loop", 1).stderr, "(repeated_action)")
	require.Contains(t, ending("bad-rollout", 1).stderr, "(repeated_action)")
	require.Contains(t, ending("guarded-loop", 1).stderr, "(repeated_handoff)")
	require.Contains(t, ending("guarded-refund", 3).stderr, "(approval)")
	for _, healthy := range []string{"briefing", "review", "suppliers", "credit", "guarded"} {
		ending(healthy, 0)
	}
	ending("guarded-sub-agent", 0)
	parcel := welcome.json(`stories.#(story=="guarded-sub-agent").run`).Str
	events := visitor.ok("runs", "events", parcel).stdout
	require.Regexp(t, `(?s)sub-agent, tracer\n.*orders → tracer, delegate.* 1 +waited +4 checks, steps 2 to 5, wait_for_depot, .*tracer → orders, return.*model_called +compaction, orders`, events)
	require.NotRegexp(t, `polled|compacted|stalled`, events)
	require.Equal(t, 2, strings.Count(events, "tool_called     tracer, wait_for_depot"), events)
	require.Contains(t, visitor.ok("runs", "events", parcel, "--after", "1").stdout, "step 5 only waited")
	require.Len(t, visitor.ok("runs", "events", parcel, "--json").json(`items.#(type=="polled")#`).Array(), 4)

	require.NoError(t, running.Process.Signal(os.Interrupt))
	running.exit(0)
	for _, folder := range []string{temporary, s.dir} {
		left, err := os.ReadDir(folder)
		require.NoError(t, err)
		require.Empty(t, left)
	}
}
