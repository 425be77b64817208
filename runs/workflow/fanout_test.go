package workflow_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/format/schema"
	"github.com/dizgin/dizgin/runs/workflow"
)

const labelling = `name: labelling
agents:
  labeller:
    model: main/a
    prompt: Label.
    output: {type: object, required: [label], properties: {label: {$ref: "#/$defs/label"}}, $defs: {label: {enum: [a, b]}}}
steps:
  - id: label
    fan_out: {over: input.records, id: id, shard_by: who, batch: 3, agent: labeller}
    review_when: item.label == "b"
`

func labelAll(t *testing.T, fan *workflow.FanOut, input []byte) []byte {
	t.Helper()
	var answers []string
	for _, id := range gjson.GetBytes(input, "records.#.id").Array() {
		answers = append(answers, `{"label":"a","id":`+id.Raw+`}`)
	}
	checked, err := fan.Check(input, `{"records":[`+strings.Join(answers, ",")+`]}`)
	require.NoError(t, err)
	return checked
}

func TestShardsKeepKeysTogetherAndMergeInAnyOrder(t *testing.T) {
	fan := parse(t, labelling).Steps[0].FanOut
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		var records, ids []string
		for i, id := range random.Perm(2 + random.IntN(40)) {
			records, ids = append(records, fmt.Sprintf(`{"id":"%d","who":"c%d"}`, id, random.IntN(15))), append(ids, strconv.Itoa(i))
		}
		plan, err := fan.Plan([]byte("[" + strings.Join(records, ",") + "]"))
		require.NoError(t, err)
		var checked [][]byte
		shardOf := map[string]int{}
		for shard := range plan.Shards() {
			keys := gjson.GetBytes(plan.Input(shard), "records.#.who").Array()
			for _, key := range keys {
				earlier, seen := shardOf[key.Str]
				require.True(t, !seen || earlier == shard, "seed %d: a key is in two shards", seed)
				require.True(t, len(keys) <= fan.Batch || key.Str == keys[0].Str, "seed %d: a shard is too large", seed)
				shardOf[key.Str] = shard
			}
			checked = append(checked, labelAll(t, fan, plan.Input(shard)))
		}
		first, err := plan.Merge(checked)
		require.NoError(t, err)
		require.Equal(t, ids, first.IDs())
		random.Shuffle(len(checked), func(i, j int) { checked[i], checked[j] = checked[j], checked[i] })
		second, err := plan.Merge(checked)
		require.NoError(t, err)
		require.Equal(t, first.JSON(), second.JSON())

		var mismatch *workflow.Mismatch
		_, err = plan.Merge(checked[1:])
		require.ErrorAs(t, err, &mismatch)
		require.Contains(t, mismatch.Missing, gjson.GetBytes(checked[0], "records.0.id").Str)
		_, err = plan.Merge(append(checked, checked[0]))
		require.ErrorContains(t, err, "more than one answer")
	}
}

func TestCheckOfAShard(t *testing.T) {
	fan := parse(t, labelling).Steps[0].FanOut
	input := []byte(`{"records":[{"id":"7"},{"id":"007"}]}`)
	checked, err := fan.Check(input, "```json\n"+`{"records":[{"label":"b","id":"007","who":"echo"},{"id":7,"label":"a"}]}`+"\n```")
	require.NoError(t, err)
	require.Equal(t, `{"records":[{"id":"7","label":"a"},{"id":"007","label":"b"}]}`, string(checked))
	whole, err := schema.Compile(fan.Schema())
	require.NoError(t, err)
	require.NoError(t, whole.Check(checked))

	for text, want := range map[string]string{
		`{"records":[{"id":7},{"id":7},{"id":8}]}`:        `no answer for id "007"; no record has the id "8"; more than one answer for id "7"`,
		`[{"id":7,"label":"a"},{"id":"007","label":"c"}]`: `record "007": label: must be one of ["a","b"]`,
		`{"label":"a"}`: `the answer must be {"records": [...]}, with one object for each record`,
	} {
		_, err := fan.Check(input, text)
		require.EqualError(t, err, want)
	}
}

func TestPlanRefusesBadRecords(t *testing.T) {
	fan := parse(t, labelling, "item.label", "item.lable").Steps[0].FanOut
	for records, want := range map[string]string{
		`{}`:                    "input.records is not a list",
		`[{"id":7},{"id":"7"}]`: `records 1 and 2 have the same id, "7"`,
		`[{"id":1},{"ID":2}]`:   `record 2 has no field "id"`,
		`[{"id":" "}]`:          "record 1 needs an id",
		`[{"id":1}]`:            `no record has the field "who"`,
		`[{"id":1,"who":"a"}]`:  `no record has the field "lable"; did you mean "label"?`,
	} {
		_, err := fan.Plan([]byte(records))
		require.ErrorContains(t, err, want)
	}
}

func TestReportHidesNothingOfTheInput(t *testing.T) {
	w := parse(t, labelling, "id: id, shard_by: who", "fields: [text]")
	require.Equal(t, []string{"text"}, w.Columns())
	fan := w.Steps[0].FanOut
	plan, err := fan.Plan([]byte(`[ {"id": "x", "text": "one", "label": "gold"}, {"text": "two"} ]`))
	require.NoError(t, err)
	require.Equal(t, "records 1-2", plan.Label(0))
	require.Equal(t, `{"records":[{"id":1,"text":"one"},{"id":2,"text":"two"}]}`, string(plan.Input(0)))

	report := plan.Partial([][]byte{labelAll(t, fan, plan.InputOf("1"))})
	report.Replace("1", []byte(`{"id": 9, "label": "b"}`))
	report.Replace("2", []byte(`{"label":"b"}`))
	report.Mark("1", "edited")
	require.Equal(t, `{"label":"b"}`, string(report.Answer("1")))
	require.Equal(t, `{"records":[{"id":1,"input_id":"x","text":"one","input_label":"gold","label":"b","review":"edited"}]}`, string(report.JSON()))
}
