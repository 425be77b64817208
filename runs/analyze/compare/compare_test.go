package compare_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/runs/analyze/compare"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/workflow"
)

func TestGrade(t *testing.T) {
	for _, c := range []struct {
		expected, output string
		score            float64
	}{
		{`"Paris"`, `" paris "`, 1}, {`"Paris"`, `"Not Paris"`, 0}, {`"7"`, `{"total":7}`, 1}, {`"a"`, `{"label":"a","reason":"b"}`, 1},
		{`"b"`, `{"label":"a","reason":"b"}`, 0}, {`{"a":[1,2]}`, `{"a":[1,2],"b":3}`, 1}, {`{"a":[1,2]}`, `{"a":[1,2,3]}`, 0}, {`{"a":null}`, ``, 0},
		{`"o\u0308deme"`, `"ödeme"`, 1}, {`"KAYIP"`, `"kayıp"`, 1}, {`"1,50"`, `1.5`, 1}, {`"1,6"`, `1.5`, 0},
		{`{"risklevel":"a"}`, `{"riskLevel":"a"}`, 1},
		{`{"records":[{"id":"1","label":"a"},{"id":2,"label":"b"}]}`, `{"records":[{"id":2,"label":"x"},{"id":1,"label":"a"}]}`, 0.5},
		{`{"records":[{"id":1,"expected":"a"},{"id":2,"expected":{"kind":"b"}}]}`, `{"records":[{"id":1,"label":"a"},{"id":2,"kind":"b"}]}`, 1},
	} {
		require.Equal(t, c.score, compare.Grade([]byte(c.expected), []byte(c.output)), c)
	}
}

func TestEveryFormOfATasksFileKeepsTheAnswerOutOfTheInput(t *testing.T) {
	w, err := workflow.Parse("w.yaml", []byte("name: w\ninput: {type: object, properties: {n: {type: integer}}}\nsteps: [{id: s, tool: t}]"))
	require.NoError(t, err)
	for name, text := range map[string]string{
		"wrapped.jsonl": `{"input":{"n":1},"expected":{"label":"a"}}` + "\n" + `{"input":{"n":2}}`,
		"named.jsonl":   `{"id":"a","input":{"n":1},"expected":{"label":"a"}}` + "\n" + `{"id":"b","input":{"n":2}}`,
		"bare.jsonl":    `{"n":1,"expected":{"label":"a"}}` + "\n" + `{"n":2}`,
		"list.json":     `[{"input":{"n":1},"expected":{"label":"a"}},{"n":2}]`,
		"capitals.csv":  "N,EXPECTED.Label\n1,a\n2,\n",
		"table.csv":     "\ufeffn;expected.label\r\n1;a\r\n2;\r\n",
	} {
		tasks, err := compare.ReadTasks(name, []byte(text), w, nil)
		require.NoError(t, err)
		require.Equal(t, []compare.Task{{Input: []byte(`{"n":1}`), Expected: []byte(`{"label":"a"}`)}, {Input: []byte(`{"n":2}`)}}, tasks, name)
	}
	tasks, err := compare.ReadTasks("records.csv", []byte("Key,text,Expected\n007,x,a\n8,y,\n"), w, &workflow.FanOut{ID: "key"})
	require.NoError(t, err)
	require.Equal(t, []compare.Task{{
		Input: []byte(`{"records":[{"key":"007","text":"x"},{"key":"8","text":"y"}]}`), Expected: []byte(`{"records":[{"id":"007","expected":"a"}]}`),
	}}, tasks)
}

// judged takes each task's milliseconds on both sides. A run costs as many micro-dollars, and B has four agents.
func judged(repeats int, times ...[2]int64) compare.Report {
	var r compare.Report
	for _, ms := range times {
		var pair compare.Pair
		for range repeats {
			pair.A = append(pair.A, compare.Trial{Status: kernel.Succeeded, ElapsedMs: ms[0], Cost: money.Micros(ms[0]), Agents: 1})
			pair.B = append(pair.B, compare.Trial{Status: kernel.Succeeded, ElapsedMs: ms[1], Cost: money.Micros(ms[1]), Agents: 4})
		}
		r.Pairs = append(r.Pairs, pair)
	}
	r.Judge()
	return r
}

func TestVerdictTellsADifferenceFromNoise(t *testing.T) {
	clear := judged(1, [2]int64{1000, 700}, [2]int64{3000, 2690}, [2]int64{2000, 1710})
	require.Equal(t, "B costs 15% less and takes 15% less time. The difference in success is within noise.", clear.Verdict)
	require.InDelta(t, 2000.0/(4*1700), clear.Efficiency.Value, 1e-9)
	require.Contains(t, clear.Efficiency.Sentence, "not independent")

	require.Contains(t, judged(500, [2]int64{1000, 700}, [2]int64{1000, 1100}, [2]int64{1000, 900}).Verdict, "Every difference is within noise", "repeats are not more tasks")
	require.Contains(t, judged(1, [2]int64{1000, 10}).Verdict, "cannot tell")
}
