// Package sdks_test runs the official Go and JavaScript SDKs against the gateway. Their programs are in go/ and js/.
package sdks_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/internal/testkit/testenv"
	"github.com/dizgin/dizgin/runs/query"
	"github.com/dizgin/dizgin/runs/view"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestGoSDKs(t *testing.T) {
	inModule := func(args ...string) *exec.Cmd {
		cmd := exec.Command("go", args...)
		cmd.Dir, cmd.Env = "go", append(os.Environ(), "GOPROXY=off")
		return cmd
	}
	if inModule("list", "-deps").Run() != nil {
		testenv.Missing(t, "the Go SDKs' module (go mod download, in tests/sdks/go)")
	}
	program := filepath.Join(t.TempDir(), "client.exe")
	output, err := inModule("build", "-o", program).CombinedOutput()
	require.NoError(t, err, "%s", output)
	check(t, program)
}

func TestJavaScriptSDKs(t *testing.T) {
	node := testenv.Program(t, "Node.js", "node")
	if _, err := os.Stat("js/node_modules/openai"); err != nil {
		testenv.Missing(t, "the JavaScript SDKs' package (npm ci, in tests/sdks/js)")
	}
	check(t, node, "js/client.js")
}

type outcome struct {
	Parsed json.RawMessage
	Raised string
}

// random matches what the simulated provider makes anew for each answer.
var random = regexp.MustCompile(`[A-Z2-7]{26}|"created(_at)?":\d+`)

func check(t *testing.T, program string, args ...string) {
	app := apptest.Start(t, apptest.Options{
		Config: "tenants: {plain: {}, broke: {budget_usd_per_day: 0.000001}, switched: {}}",
		Model: sim.Turns(
			sim.Reply{Thinking: "They want the weather.", Text: "Let me look it up, one moment."}.And("lookup", `{"city":"İzmir"}`),
			sim.Say("It is sunny in İzmir ☀."),
		),
	})
	run := func(openaiURL, anthropicURL, key string) (outcomes map[string]outcome) {
		cmd := exec.CommandContext(t.Context(), program, append(args, openaiURL, anthropicURL, key)...)
		cmd.Stderr = t.Output()
		output, err := cmd.Output()
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(output, &outcomes))
		require.Len(t, outcomes, 9)
		return outcomes
	}
	through := func(tenant string) map[string]outcome {
		return run(app.URL+"/gateway/main/v1", app.URL+"/gateway/claude", app.As(auth.Runner, tenant).Key)
	}
	runsOf := func(tenant string) []view.Run {
		page, err := app.Runs.Reader.List(context.Background(), apptest.Admin, query.Filter{Tenant: tenant})
		require.NoError(t, err)
		return page.Items
	}
	conversations := []string{"chat", "responses", "messages", "chat_stream", "responses_stream", "messages_stream"}

	t.Run("they parse what they would directly", func(t *testing.T) {
		direct, guarded := run(app.Provider.URL+"/v1", app.Provider.URL, "any"), through("plain")
		for name, want := range direct {
			require.Empty(t, want.Raised+guarded[name].Raised, name)
			require.Equal(t, random.ReplaceAllString(string(want.Parsed), "*"), random.ReplaceAllString(string(guarded[name].Parsed), "*"), name)
		}
		for _, name := range conversations {
			require.Contains(t, string(guarded[name].Parsed), "one moment", name)
			require.Equal(t, !strings.HasPrefix(name, "chat"), strings.Contains(string(guarded[name].Parsed), "They want the weather."), name)
		}
		var steps []int
		for _, run := range runsOf("plain") {
			steps = append(steps, run.Usage.Steps)
			require.Zero(t, run.Usage.EstimatedCost)
		}
		require.ElementsMatch(t, []int{2, 2, 2, 2, 2, 2, 0}, steps, "each conversation is one run, and so is the embedding, which is no step")
	})

	t.Run("a spent budget raises after one request", func(t *testing.T) {
		outcomes := through("broke")
		for _, name := range append(conversations, "embeddings") {
			require.Regexp(t, `(?s)403.*tenant_budget`, outcomes[name].Raised, name)
		}
		require.Len(t, runsOf("broke"), 7, "each request that names no run starts one")
	})

	t.Run("a stream that is cut raises", func(t *testing.T) {
		app.Do("POST", "/api/v1/killswitches", map[string]string{"tenant": "switched", "tool": "lookup", "action": "stop", "reason": "an incident"}).OK()
		outcomes := through("switched")
		for _, name := range conversations {
			require.Contains(t, outcomes[name].Raised, "kill_switch", name)
			require.Equal(t, strings.HasSuffix(name, "_stream"), !strings.Contains(outcomes[name].Raised, "403"), "%s: %s", name, outcomes[name].Raised)
		}
		require.Len(t, runsOf("switched"), 7)
	})
}
