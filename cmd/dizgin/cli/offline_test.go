package cli_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/tests/apptest"
)

func TestCheckNeedsNoSecretDatabaseOrMCPServer(t *testing.T) {
	t.Parallel()
	s := labelShell(t, strings.Replace(labelWorkflow, "max_output_tokens: 2000", "tools: [lookup, files.read]", 1))
	s.write("dizgin.yaml", `
database_env: UNSET_DATABASE
providers: {main: {base_url: "`+s.Provider.URL+`/v1", api_key_env: UNSET_KEY}}
prices: {main/m: {input: 3, output: 15}}
tools: {lookup: {description: Look., url: "`+s.Tools.URL+`", effect: read, token_env: UNSET_TOKEN}}
mcp: {files: {command: [no-such-program]}}
`)
	estimate := s.ok("check", "workflow.yaml", "--input", "clean.csv", "--json").json("estimates.0")
	require.EqualValues(t, 3, estimate.Get("records").Int())
	require.EqualValues(t, 2, estimate.Get("shards").Int())
	require.Greater(t, estimate.Get("cost_micros").Int(), 3*estimate.Get("tokens").Int())
	require.True(t, strings.HasPrefix(s.ok("check", "workflow.yaml", "--diagram").stdout, "flowchart"))

	bare := s.elsewhere()
	bare.write("workflow.yaml", labelWorkflow)
	require.Contains(t, bare.ok("check", "workflow.yaml").stderr, "models and tools are not checked")
}

func TestCheckAndRunAgreeOnWhatCannotFit(t *testing.T) {
	t.Parallel()
	for _, limit := range []string{"cost_usd: 0.0001", "tokens: 50"} {
		s := labelShell(t, labelWorkflow+"limits: {"+limit+"}\n")
		refusal := s.exits(1, "check", "workflow.yaml", "--input", "clean.csv").stderr
		_, advice, found := strings.Cut(refusal, "Set it to about")
		require.True(t, found, refusal)
		require.Contains(t, s.exits(1, "run", "workflow.yaml", "--input", "clean.csv").stderr, "Set it to about"+advice)
		require.Zero(t, s.Provider.Calls())
	}
}

func TestInitLeadsToALabelledTable(t *testing.T) {
	t.Parallel()
	s := newShell(t, apptest.Options{Model: labelling(func(gjson.Result) map[string]any {
		return map[string]any{"label": "other", "confidence": "high"}
	})}).elsewhere()
	next := s.ok("init", "--base-url", s.Provider.URL+"/v1", "--model", "tiny:1b").stdout
	require.Contains(t, next, "dizgin run workflow.yaml --input simulated.csv --format csv")
	rows := s.ok("run", "workflow.yaml", "--input", "simulated.csv", "--format", "csv").stdout
	require.Contains(t, rows, "0071,I was charged twice for one order.,other,high\r\n")

	s.write("workflow.yaml", askWorkflow)
	require.Contains(t, s.ok("init").stdout, "Kept workflow.yaml")
	require.Equal(t, askWorkflow, s.read("workflow.yaml"))
}

func TestInitPicksAPricedModelOfTheProviderWhoseKeyIsSet(t *testing.T) {
	t.Parallel()
	s := newShell(t, apptest.Options{})
	require.Contains(t, s.elsewhere().ok("init").stdout, "export OPENAI_API_KEY=")
	proxied := s.elsewhere().with("OPENAI_BASE_URL=" + s.Provider.URL + "/v1")
	proxied.ok("init")
	require.Contains(t, proxied.read("dizgin.yaml"), s.Provider.URL, "the key is for that address")
	for _, name := range strings.Fields("OPENAI ANTHROPIC GEMINI OPENROUTER GROQ MISTRAL DEEPSEEK XAI TOGETHER FIREWORKS CEREBRAS") {
		fresh := s.elsewhere().with(name + "_API_KEY=a-secret")
		require.NotContains(t, fresh.ok("init").stdout, "First put this right", name)
		require.Contains(t, fresh.read("dizgin.yaml"), "api_key_env: "+name+"_API_KEY\n")
		require.NotContains(t, fresh.read("dizgin.yaml"), "a-secret")
	}
}

func TestBacktestOfTranscripts(t *testing.T) {
	t.Parallel()
	transcript := func(id string, turns int) string {
		messages := `{"role":"user","content":"Find it."}`
		for i := range turns {
			messages += fmt.Sprintf(`,{"role":"assistant","tool_calls":[{"id":"c%d","function":{"name":"search","arguments":"{}"}}]},`+
				`{"role":"tool","tool_call_id":"c%[1]d","content":"nothing"}`, i)
		}
		return `{"id":"` + id + `","messages":[` + messages + "]}\n"
	}
	s := newShell(t, apptest.Options{}).elsewhere()
	s.write("runs.jsonl", transcript("loop", 8)+transcript("short", 2))
	lines := s.ok("backtest", "runs.jsonl", "--json")
	require.JSONEq(t, `[["loop",7,"repeated_action"],["short",null,null]]`, lines.json("..#.[id,stopped_at,reason]").Raw)
	require.Regexp(t, `Runs stopped +1 of 2`, s.ok("backtest", "runs.jsonl").stdout)

	for _, limits := range []string{"steps: 1", "limits: {steps: 1}"} {
		s.write("limits.yaml", limits)
		require.Equal(t, `["step_limit","step_limit"]`, s.ok("backtest", "runs.jsonl", "--limits", "limits.yaml", "--json").json("..#.reason").Raw)
	}
	s.write("empty", "")
	require.Equal(t, "empty sets no limit.\nempty holds no transcript.\n", s.ok("backtest", "empty", "--limits", "empty").stderr)
	s.write("limits.yaml", "\nsteps: 0")
	require.Contains(t, s.exits(1, "backtest", "runs.jsonl", "--limits", "limits.yaml").stderr, "limits.yaml:2: ")
	s.stdin = transcript("fine", 1) + "{broken\n"
	require.Contains(t, s.exits(1, "backtest", "-").stderr, "stdin:2")
}

func TestSchemaVersionAndCompletion(t *testing.T) {
	t.Parallel()
	s := newShell(t, apptest.Options{})
	for _, kind := range []string{"workflow", "config"} {
		published, err := os.ReadFile("../../../docs/schemas/" + kind + ".json")
		require.NoError(t, err)
		require.JSONEq(t, string(published), s.ok("schema", kind).stdout)
	}
	require.Regexp(t, `^dizgin \S+ \(go1`, s.ok("version").stdout)
	require.Contains(t, s.ok("completion", "bash").stdout, "__start_dizgin")
	require.Contains(t, s.ok("__complete", "keys", "create", "x", "--role", "").stdout, "reviewer\n")
}
