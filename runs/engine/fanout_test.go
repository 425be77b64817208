package engine_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/llm/sim"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/query"
	"github.com/dizgin/dizgin/tests/apptest"
)

func labelling(limits, step string) string {
	return `
name: labelling
on_trip: stop
limits: {` + limits + `}
agents:
  labeller:
    model: main/m
    prompt: Label each record.
    max_output_tokens: 1000
    output:
      type: object
      required: [label]
      properties: {label: {enum: [odd, even]}, sure: {type: boolean}}
steps:
  - id: label
    fan_out: {over: input.records, id: id, shard_by: customer, fields: [text], batch: 4, concurrency: 4, agent: labeller}
    ` + step
}

func records(n int) string {
	var rows []string
	for i := n; i >= 1; i-- {
		rows = append(rows, fmt.Sprintf(`{"id":%d,"customer":"c%d","text":"record %d","secret":"hidden-column"}`, i, i%7, i))
	}
	return `{"records":[` + strings.Join(rows, ",") + `]}`
}

type label struct {
	ID    int64  `json:"id"`
	Label string `json:"label"`
	Sure  bool   `json:"sure"`
}

func labels(r sim.Request) []label {
	var answer []label
	for _, id := range gjson.Get(r.Input(), "records.#.id").Array() {
		answer = append(answer, label{id.Int(), []string{"even", "odd"}[id.Int()%2], id.Int()%5 != 0})
	}
	return answer
}

func sayLabels(answer []label) sim.Reply { return sim.Say(map[string]any{"records": answer}) }

func without(id int64, answer []label) []label {
	return slices.DeleteFunc(answer, func(l label) bool { return l.ID == id })
}

func TestFanOutGivesEveryRecordOnceInOrderAndTheSameBytesAgain(t *testing.T) {
	var leaked atomic.Bool
	model := func(r sim.Request) sim.Reply {
		if strings.Contains(string(r.Body), "hidden-column") {
			leaked.Store(true)
		}
		answer := labels(r)
		rand.Shuffle(len(answer), func(i, j int) { answer[i], answer[j] = answer[j], answer[i] })
		reply := sayLabels(answer)
		reply.Delay = rand.N(5 * time.Millisecond)
		return reply
	}
	apptest.Each(t, apptest.Options{Model: model}, func(t *testing.T, app *apptest.App) {
		first, second := app.Run(labelling("", ""), records(25)), app.Run(labelling("", ""), records(25))
		require.Equal(t, kernel.Succeeded, first.Status, first.Message)
		require.Equal(t, string(first.Output), string(second.Output))
		got := gjson.GetBytes(first.Output, "records").Array()
		require.Len(t, got, 25)
		for i, record := range got {
			require.EqualValues(t, i+1, record.Get("id").Int())
			require.Equal(t, []string{"odd", "even"}[i%2], record.Get("label").Str)
		}
		require.False(t, leaked.Load(), "a column outside fields reached the model")

		children, err := app.Runs.Reader.List(context.Background(), apptest.Admin, query.Filter{Task: first.ID})
		require.NoError(t, err)
		require.Len(t, children.Items, 7, "one shard for each customer")
		var tokens int64
		for _, child := range children.Items {
			tokens += child.Usage.Tokens()
			for i, e := range app.Events(child.ID) {
				require.EqualValues(t, i+1, e.Seq)
				require.Equal(t, child.ID, e.Run)
			}
		}
		require.Equal(t, first.Usage.Tokens(), tokens)
	})
}

func TestAWithheldRecordGetsOneRepairThenNoReportAndResumeKeepsTheOtherShards(t *testing.T) {
	var withhold atomic.Bool
	withhold.Store(true)
	app := apptest.Start(t, apptest.Options{Model: func(r sim.Request) sim.Reply {
		if withhold.Load() {
			return sayLabels(without(13, labels(r)))
		}
		return sayLabels(labels(r))
	}})
	run := app.Run(labelling("", ""), records(25))
	require.Equal(t, kernel.Failed, run.Status)
	require.Equal(t, kernel.ReasonMergeMismatch, run.Reason)
	require.Contains(t, run.Detail, "13")
	require.Nil(t, run.Output)
	require.Len(t, run.FailedChildren, 1)
	require.Len(t, app.Events(run.ID, kernel.AnswerRejected), 2)

	withhold.Store(false)
	_, err := app.Runs.Commands.Resume(context.Background(), apptest.Admin, run.ID, "", nil)
	require.NoError(t, err)
	run = app.Await(run.ID)
	require.Equal(t, kernel.Succeeded, run.Status, run.Message)
	require.EqualValues(t, 25, gjson.GetBytes(run.Output, "records.#").Int())
	require.Equal(t, 7+2, app.Provider.Calls(), "only the failed shard is asked again")
	app.RequireReplay(run.ID)
}

func TestARepairTurnFixesAnUnknownLabel(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: func(r sim.Request) sim.Reply {
		answer := labels(r)
		if r.Turn() == 0 {
			answer[0].Label = "prime"
		}
		return sayLabels(answer)
	}})
	run := app.Run(labelling("", ""), records(1))
	require.JSONEq(t, `"odd"`, gjson.GetBytes(run.Output, "records.0.label").Raw)
	require.Equal(t, 2, app.Provider.Calls())
}

func TestDuplicateRecordIDsAreRefusedBeforeAnyCall(t *testing.T) {
	app := apptest.Start(t, apptest.Options{})
	app.Publish(labelling("", ""))
	_, err := app.Runs.Commands.Start(context.Background(), apptest.Admin, runs.StartRequest{
		Workflow: "labelling", Input: json.RawMessage(`{"records":[{"id":"007","customer":"a","text":"x"},{"id":"007","customer":"b","text":"y"}]}`),
	})
	require.ErrorContains(t, err, "007")
	require.Zero(t, app.Provider.Calls())
}

func TestAFanOutThatCannotFitSaysSoBeforeItsFirstCall(t *testing.T) {
	app := apptest.Start(t, apptest.Options{})
	run := app.Run(labelling("cost_usd: 0.05", ""), records(2000))
	require.Equal(t, "cost_budget", run.Reason)
	require.Regexp(t, `needs at least \$0\.\d+.* Set it to about \$`, run.Message)
	require.Zero(t, app.Provider.Calls())
}

func TestDefaultLimitsApplyToEachShardAndDeclaredOnesToTheTask(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: func(r sim.Request) sim.Reply {
		return costing(50_000, 100, sayLabels(labels(r)))
	}})
	run := app.Run(labelling("", ""), records(25))
	require.Equal(t, kernel.Succeeded, run.Status, run.Message)
	require.Greater(t, run.Usage.Tokens(), int64(180_000))

	run = app.Run(labelling("tokens: 100000", ""), records(25))
	require.Equal(t, "token_budget", run.Reason)
	require.NotZero(t, gjson.GetBytes(run.Output, "records.#").Int(), "the shards that finished are the partial output")
	require.Zero(t, run.Usage.Reserved)
}

func TestDoubtfulRecordsMakeTheReportProvisional(t *testing.T) {
	app := apptest.Start(t, apptest.Options{Model: func(r sim.Request) sim.Reply { return sayLabels(labels(r)) }})
	run := app.Run(labelling("", `review_when: "!item.sure"`), records(25))
	require.Equal(t, kernel.OnPerson, run.WaitsOn)
	require.True(t, run.Provisional)
	require.JSONEq(t, `[5,10,15,20,25]`, gjson.GetBytes(run.Output, `records.#(review=="pending")#.id`).Raw)
}
