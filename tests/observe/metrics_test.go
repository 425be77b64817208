package observe_test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/testkit/testenv"
	"github.com/dizgin/dizgin/tests/apptest"
)

// scrape gives each series' value, by its name and labels as they are written.
func scrape(t *testing.T, app *apptest.App) map[string]float64 {
	t.Helper()
	series := map[string]float64{}
	for line := range strings.Lines(string(app.Do("GET", "/metrics", nil).OK().Body)) {
		if cut := strings.LastIndex(line, " "); !strings.HasPrefix(line, "#") {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[cut:]), 64)
			require.NoError(t, err)
			series[line[:cut]] = value
		}
	}
	return series
}

// busy is a node that has done some of everything.
func busy(t *testing.T) *apptest.App {
	options, c := world("otlp: {endpoint: '" + newReceiver(t).URL + "'}\n")
	app := apptest.Start(t, options)
	app.Publish(research)
	play(t, app, "acme", "loop", 5)
	finish(t, app, app.Run(team, teamInput).ID)
	finish(t, app, app.Run("name: strict\nagents: {a: {model: main/m2, prompt: a, output: {type: object}}}\nsteps: [{id: a, agent: a}]\n", `{}`).ID)
	finish(t, app, app.Run(payment, `{}`).ID)
	decide(t, app, app.Run(signOff, `{}`).ID, "approve")
	c.advance(time.Minute)
	firing(t, app)
	return app
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	app := busy(t)
	series, text := scrape(t, app), app.Do("GET", "/metrics", nil).OK().Body
	metricName := regexp.MustCompile(`dizgin_[a-z_]+`)
	dashboard, err := os.ReadFile("../../deploy/grafana.json")
	require.NoError(t, err)
	queries := gjson.GetBytes(dashboard, "panels.#.targets.#.expr|@flatten").Array()
	require.Greater(t, len(queries), 20)

	t.Run("agree with the runs", func(t *testing.T) {
		const loops = `{tenant="acme",workflow="research"}`
		// Each looping run makes three calls of 1,000 tokens in, 400 of them cached, and 10 out. Two of them are waste.
		const call = (600*3 + 400*0.3 + 10*15) / 1e6
		for name, want := range map[string]float64{
			"runs_started_total" + loops: 5, "steps_total" + loops: 15, "stalled_steps_total" + loops: 10, "duplicate_calls_total" + loops: 10,
			"run_steps_sum" + loops: 15, "run_duration_seconds_count" + loops: 5, "wasted_tokens_total" + loops: 10 * 1010,
			"cost_usd_total" + loops: 15 * call, "wasted_cost_usd_total" + loops: 10 * call,
			`tokens_total{tenant="acme",type="input",workflow="research"}`:                           15_000,
			`trips_total{mode="enforce",reason="repeated_action",tenant="acme",workflow="research"}`: 5,
			`runs_ended_total{status="stopped",tenant="acme",workflow="research"}`:                   5,
			`step_call_duration_seconds_count{step="work",workflow="research"}`:                      30,
			`tenant_spent_usd{period="day",tenant="acme"}`:                                           15 * call,
			`steps_total{tenant="default",workflow="payment"}`:                                       1,
			`handoffs_total{tenant="default",workflow="team"}`:                                       2,
			`tool_calls_total{outcome="failed",tool="broken"}`:                                       1,
			`model_calls_total{model="claude/m",outcome="answered"}`:                                 2,
			`review_items_open{risk="high",tenant="default"}`:                                        1,
			`review_oldest_age_seconds{risk="high",tenant="default"}`:                                60,
			`effects_oldest_age_seconds{status="unknown"}`:                                           60,
			`runs_open{status="waiting"}`:                                                            1,
			`alerts_firing{alert="no_progress"}`:                                                     1,
			"delegation_depth_sum":                                                                   1 + 2,
			"fan_out_shards_sum":                                                                     2,
			"join_wait_seconds_count":                                                                1,
		} {
			require.InDelta(t, want, series["dizgin_"+name], 1e-9, name)
		}
		require.Positive(t, series["dizgin_reserved_cost_usd_total"+loops])
		require.Positive(t, series["dizgin_commit_duration_seconds_count"])
		require.Positive(t, series["go_goroutines"])
	})

	t.Run("pass promtool", func(t *testing.T) {
		check := exec.Command(testenv.Program(t, "promtool", "promtool"), "check", "metrics")
		check.Stdin = bytes.NewReader(text)
		out, err := check.CombinedOutput()
		require.NoError(t, err, string(out))
	})

	t.Run("include all that the dashboard queries", func(t *testing.T) {
		exported := metricName.FindAllString(strings.Join(slices.Collect(maps.Keys(series)), " "), -1)
		for _, name := range metricName.FindAllString(string(dashboard), -1) {
			require.True(t, slices.Contains(exported, name), name)
		}
	})

	t.Run("are queried in valid PromQL", func(t *testing.T) {
		rules := "groups:\n- name: dashboard\n  rules:\n"
		for i, query := range queries {
			rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", i, strings.ReplaceAll(query.String(), "$__rate_interval", "5m"))
		}
		file := filepath.Join(t.TempDir(), "rules.yaml")
		require.NoError(t, os.WriteFile(file, []byte(rules), 0o600))
		out, err := exec.Command(testenv.Program(t, "promtool", "promtool"), "check", "rules", file).CombinedOutput()
		require.NoError(t, err, string(out))
	})

	t.Run("are all in the docs", func(t *testing.T) {
		docs, err := os.ReadFile("../../docs/metrics.md")
		require.NoError(t, err)
		families := regexp.MustCompile(`# TYPE dizgin_(\w+)`).FindAllSubmatch(text, -1)
		require.NotEmpty(t, families)
		for _, family := range families {
			require.True(t, bytes.Contains(docs, []byte("`"+string(family[1])+"`")), string(family[1]))
		}
	})
}

func TestNamesThatGatewayCallersChooseAreBounded(t *testing.T) {
	t.Parallel()
	options, _ := world("")
	app := apptest.Start(t, options)
	call := func(from, to int) {
		for i := from; i < to; i++ {
			chat(app, "X-Dizgin-Workflow", fmt.Sprint("flow-", i), "X-Dizgin-Agent", fmt.Sprint("agent-", i))
		}
	}
	call(0, 110)
	before := len(scrape(t, app))
	call(110, 150)
	require.Len(t, scrape(t, app), before)
	require.EqualValues(t, 50, scrape(t, app)[`dizgin_runs_started_total{tenant="default",workflow="other"}`])

	app.Publish(research)
	play(t, app, "acme", "answer", 1)
	require.EqualValues(t, 1, scrape(t, app)[`dizgin_runs_started_total{tenant="acme",workflow="research"}`], "a published workflow keeps its name")

	firing(t, app)
	var rows int
	require.NoError(t, app.DB.QueryRow(t.Context(), `SELECT count(*) FROM alert_counts`).Scan(&rows))
	require.Equal(t, 100+1+1, rows, "the named ones, the others and research")
}
