package costs_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/cmd/dizgin/demo"
	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/tests/apptest"
)

func findings(c apptest.Client, query string) map[string]gjson.Result {
	byKind := map[string]gjson.Result{}
	for _, f := range c.Do(http.MethodGet, "/api/v1/costs/findings?"+query, nil).OK().JSON("items").Array() {
		byKind[f.Get("kind").Str] = f
	}
	return byKind
}

func TestShardingByPositionIsFoundAndAViewerSeesNoRecord(t *testing.T) {
	world := httptest.NewServer(demo.World(0))
	t.Cleanup(world.Close)
	apptest.Each(t, apptest.Options{Config: string(demo.Config(world.URL))}, func(t *testing.T, app *apptest.App) {
		var input []byte
		for _, story := range demo.Stories() {
			if story.Name == "by-position" || story.Name == "withdrawals" {
				input = story.Input(0)
				app.Await(app.BeginFor(story.Tenant, app.Publish(string(story.Source)).Name, string(input)))
			}
		}
		viewer := app.As(auth.Viewer, "payments")
		byPosition, byCustomer := costs(viewer, "workflow=withdrawals-by-position").JSON("total"), costs(viewer, "workflow=withdrawals").JSON("total")
		require.Positive(t, byPosition.Get("duplicate_calls").Int())
		require.Equal(t, []int64{0, 1}, []int64{byCustomer.Get("duplicate_calls").Int(), byCustomer.Get("reviewed").Int()})
		require.Empty(t, findings(viewer, "workflow=withdrawals"))
		found := findings(viewer, "")["duplicate_calls"]
		require.Contains(t, found.Get("change").Str, "`shard_by: customer`")
		require.Contains(t, found.Get("evidence").Str, fmt.Sprintf("%d of the shards' %d tool calls", byPosition.Get("duplicate_calls").Int(), byPosition.Get("tool_calls").Int()))

		secrets := []string{"You explain rejected", "months_open", "the history does not contradict"}
		for _, cell := range slices.Concat(gjson.GetBytes(input, "records.#.customer").Array(), gjson.GetBytes(input, "records.#.message").Array()) {
			secrets = append(secrets, cell.Str)
		}
		stranger := app.As(auth.Viewer, "support")
		for _, path := range []string{
			"/api/v1/costs?group_by=tenant,workflow,version,model,step,tool,day", "/api/v1/costs?group_by=workflow&format=csv", "/api/v1/costs/findings",
			"/api/v1/backtest?limits=steps:+1", "/costs", "/costs?by=step", "/costs/export", "/costs/versions", "/limits?steps=1",
		} {
			seen := string(viewer.Do(http.MethodGet, path, nil).OK().Body)
			require.Contains(t, seen, "withdrawals-by-position", path)
			for _, secret := range secrets {
				require.NotContains(t, seen, secret, path)
			}
			require.NotContains(t, string(stranger.Do(http.MethodGet, path, nil).OK().Body), "withdrawals", path)
		}
		require.Equal(t, costs(app.Client, "group_by=step,model").Body, costs(viewer, "group_by=step,model").Body)
		require.Equal(t, http.StatusForbidden, stranger.Do(http.MethodGet, "/api/v1/costs?tenant=payments", nil).Status)
		require.Equal(t, `["support"]`, stranger.Do(http.MethodGet, "/api/v1/costs/budgets", nil).OK().JSON("items.#.tenant").Raw)
	})
}

const labeller = `
name: label
agents:
  labeller:
    model: main/m
    prompt: Label.
    max_output_tokens: 500
    output: {type: object, required: [confidence], properties: {confidence: {enum: [high, low]}}}
steps:
  - {id: label, fan_out: {over: input.records, id: id, batch: 2, agent: labeller}}
`

// obliging does to each record what its text says.
func obliging(r sim.Request) sim.Reply {
	var records []map[string]string
	usage := &money.Tokens{Input: 1000, Output: 100}
	for _, record := range gjson.Get(r.Input(), "records").Array() {
		answer := map[string]string{"id": record.Get("id").Str, "confidence": "high"}
		switch record.Get("text").Str {
		case "doubt":
			answer["confidence"] = "low"
		case "long":
			usage.Input = 3200
		case "lose":
			if r.Turn() == 0 {
				continue
			}
		}
		records = append(records, answer)
	}
	reply := sim.Say(map[string]any{"records": records})
	reply.Usage = usage
	return reply
}

func records(texts ...string) string {
	rows := make([]string, 8)
	for i := range rows {
		rows[i] = fmt.Sprintf(`{"id":"r%d","text":%q}`, i, append(texts, make([]string, len(rows))...)[i])
	}
	return `{"records":[` + strings.Join(rows, ",") + `]}`
}

func TestFanOutFindingsAppearOnlyOnceTheirCauseDoes(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: obliging})
	app.Publish(labeller)
	for range 12 {
		app.Await(app.Begin("label", records("doubt")))
	}
	require.Empty(t, findings(app.Client, ""))

	heavy := app.Await(app.Begin("label", records("long")))
	require.Equal(t, "One shard of step label takes 3.0 times the others' tokens", findings(app.Client, "")["heavy_shard"].Get("title").Str)
	require.Equal(t, heavy.ID+"-1", findings(app.Client, "")["heavy_shard"].Get("runs.0").Str)

	app.Await(app.Begin("label", records("lose")))
	require.Contains(t, findings(app.Client, "")["merge_rejections"].Get("evidence").Str, "1 of 24 shards")

	for range 6 {
		app.Await(app.Begin("label", records("doubt", "doubt", "doubt", "doubt")))
	}
	found := findings(app.Client, "")
	require.Len(t, found, 1)
	require.Contains(t, found["low_confidence"].Get("evidence").Str, "(6 of 48 records) in the first tasks of this range, and is 50% (24 of 48)")
}

func TestRepeatedReadsSuggestACacheUnlessThereIsOne(t *testing.T) {
	for setting, suggested := range map[string]bool{"": true, ", cache: true": false} {
		o := loopWorld()
		o.Config = fmt.Sprintf(searchTool, setting)
		app := apptest.Start(t, o)
		app.Run(researcher+"mode: observe\n", `{"repeats":4}`)
		require.Equal(t, suggested, strings.Contains(findings(app.Client, "")["cacheable_tool"].Get("evidence").Str, "4 of its 5 calls"))
	}
}

func TestContextThatGrowsWithEachHandoffIsFound(t *testing.T) {
	const relay = `
name: %s
agents:
  a: {model: main/m, prompt: Add to it., max_output_tokens: 20000}
steps:
  - {id: one, agent: a}
  - {id: two, agent: a, input: steps.one}
  - {id: three, agent: a, input: steps.%s}
  - {id: four, agent: a, input: steps.%s}
`
	app := apptest.Start(t, apptest.Options{Model: func(r sim.Request) sim.Reply { return sim.Say(r.Input() + strings.Repeat(" more notes", 400)) }})
	app.Run(fmt.Sprintf(relay, "flat", "one", "one")+"mode: observe\n", `{}`)
	require.Empty(t, findings(app.Client, ""))
	app.Run(fmt.Sprintf(relay, "growing", "two", "three")+"mode: observe\n", `{}`)
	require.Contains(t, findings(app.Client, "")["growing_context"].Get("evidence").Str, "Over 3 handoffs")
}

func TestKeyWithOneCallRunsIsPointedOut(t *testing.T) {
	o, c := loopWorld(), &clock{}
	o.Now = c.now
	app := apptest.Start(t, o)
	scattered, naming := app.As(auth.Runner, ""), app.As(auth.Operator, "")
	var ids []string
	for n := range 20 {
		ids = append(ids, ask(naming, fmt.Sprint("Named ", n), "X-Dizgin-Run", fmt.Sprint("job-", n)), ask(scattered, fmt.Sprint("Alone ", n)))
	}
	c.ahead.Add(int64(time.Hour))
	for _, id := range ids {
		awaitEnd(t, app, id)
	}
	found := app.Do(http.MethodGet, "/api/v1/costs/findings", nil).OK().JSON("items").Array()
	require.Len(t, found, 1)
	require.Contains(t, found[0].Get("title").Str, scattered.Do(http.MethodGet, "/api/v1/whoami", nil).OK().JSON("id").Str)
}

func TestPollsAreNeitherDuplicatesNorWorthCaching(t *testing.T) {
	for tool, want := range map[string]int{"wait_for_build": 0, "build_status": 2} {
		app := apptest.Start(t, apptest.Options{
			Config: "tools: {" + tool + ": {description: Ask., url: $TOOLS/build, effect: read, input: {type: object}}}",
			Tools:  map[string]http.HandlerFunc{"build": apptest.Answer(`"running"`)},
			Model: func(r sim.Request) sim.Reply {
				if r.Turn() < 2 {
					return sim.Call(tool, map[string]string{"branch": "main"})
				}
				return obliging(r)
			},
		})
		run := app.Run(strings.Replace(labeller, "    prompt: Label.", "    prompt: Label.\n    tools: ["+tool+"]", 1), records())
		require.Equal(t, 8, run.Usage.ToolCalls, run.Message)
		require.Len(t, findings(app.Client, ""), want, tool)
	}
}
