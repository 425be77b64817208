package workflow_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/expr"
	"github.com/dizgin/dizgin/runs/workflow"
)

const cycle = `name: cycle
limits: {steps: 40}
record:
  open: {initial: []}
agents:
  critic:
    model: main/a
    prompt: Criticise.
    writes: [open]
    output: {type: object, properties: {open: {type: array}, sources: {type: array}}}
  helper:
    model: main/b
    prompt: Help.
    tools: [search]
steps:
  - {id: help, agent: helper}
  - {id: check, agent: critic, next: [{when: input.n > 0, to: help}]}
  - {id: pay, tool: refund}
`

func parse(t *testing.T, source string, edits ...string) *workflow.Workflow {
	t.Helper()
	w, err := workflow.Parse("w", []byte(strings.NewReplacer(edits...).Replace(source)))
	require.NoError(t, err)
	return w
}

func TestEachFaultIsReportedOnceAtItsLine(t *testing.T) {
	const first, search = "{id: help, agent: helper}", "tools: [search]"
	for _, c := range [][]string{
		{"w:2: limits.steps must be above zero", "steps: 40", "steps: 0"},
		{"w:2: limits.cost_usd must be above zero", "steps: 40", "cost_usd: -1"},
		{"w:2: limits.repeated_action of 1 would trip", "steps: 40", "repeated_action: 1"},
		{"w:4: the reducer sum takes numbers", "initial: []", "initial: [], reducer: sum", "type: array}, s", "type: number}, s"},
		{`w:9: the output schema of agent critic has no field "open"; did you mean "opens"?`, "{open:", "{opens:"},
		{"w:10: agents.critic.output.properties.open.type: must be one of", "open: {type: array}", "open: {type: list}"},
		{`w:10: agents.critic.output.requird: JSON Schema has no such keyword; did you mean "required"?`, "type: object", "requird: [open]"},
		{`w:11: "my helper" cannot be a name`, "helper", "my helper"},
		{`w:14: agent helper answers in plain text, which has no field "ids"`, search, "cites: [ids]"},
		{`w:14: the record has no field "opne"; did you mean "open"?`, search, "reads: [opne]"},
		{"w:14: delegates of helper run at once, and agent critic among them writes open", search, "delegates: [critic]"},
		{"w:14: max_rounds counts", search, "max_rounds: 5"},
		{`w:16: there is no agent "helpr"; did you mean "helper"?`, "agent: helper", "agent: helpr"},
		{"w:16: step help has agent and tool", first, "{id: help, agent: helper, tool: x}"},
		{"w:16: args belongs to a step with tool", first, "{id: help, agent: helper, args: input}"},
		{"w:16: branches a and b run at once, and both write open", first, "{id: help, parallel: [{id: a, agent: critic}, {id: b, agent: helper}]}", search, "handoffs: [critic]"},
		{"w:16: agent helper needs an output schema", first, "{id: help, fan_out: {over: input.records, agent: helper}}"},
		{"w:9: agent critic works in a fan-out", first, "{id: help, fan_out: {over: input.records, agent: critic}}"},
		{`w:17: there is no step "hlep"; did you mean "help"?`, "to: help", "to: hlep"},
		{`w:17: there is no step "chek"`, "input.n", "steps.chek"},
		{`w:17: the record has no field "opn"`, "input.n", "size(record.opn)"},
		{`w:17: the output schema of agent critic has no field "opn"`, "input.n", "size(steps.check.opn)"},
		{"w:17: steps[1].next[0].when must give true or false", "input.n > 0", "size(input)"},
		{"w:18: nothing leads to step pay", "when: input.n > 0, ", ""},
		{`w:18: an earlier step has the id "check"`, "id: pay", "id: check"},
	} {
		_, err := workflow.Parse("w", []byte(strings.NewReplacer(c[1:]...).Replace(cycle)))
		require.ErrorContains(t, err, c[0])
		require.NotContains(t, err.Error(), "\n")
	}
}

type catalog map[string]workflow.ToolFacts

func (catalog) CheckModel(name string) error {
	if name == "main/free" {
		return errors.New("unpriced")
	}
	return nil
}

func (c catalog) Tool(name string) (workflow.ToolFacts, error) {
	if facts, ok := c[name]; ok {
		return facts, nil
	}
	return workflow.ToolFacts{}, errors.New("unknown tool")
}

func TestCheckAgainstAServer(t *testing.T) {
	server := catalog{"search": {Untrusted: true}, "refund": {Irreversible: true}}
	require.NoError(t, parse(t, cycle).Check(server))
	err := parse(t, cycle, "[search]", "[search, refund]", "main/a", "main/free", "tool: refund", "tool: gone").Check(server)
	require.Regexp(t, "^w:7: unpriced\nw:14: agent helper has the untrusted tool search and the irreversible tool refund.*\nw:18: unknown tool$", err.Error())
}

func TestAfterFollowsTheFirstJumpThatHolds(t *testing.T) {
	w := parse(t, cycle)
	for input, want := range map[string][2]string{`{"n":1}`: {"help", "input.n > 0"}, `{"n":0}`: {"pay", ""}} {
		next, when, err := w.After(w.Step("check"), expr.Vars{Input: func() []byte { return []byte(input) }})
		require.NoError(t, err)
		require.Equal(t, want, [2]string{next.ID, when})
	}
}

func TestAnswersAndCitations(t *testing.T) {
	critic := parse(t, cycle, "writes: [open]", "cites: [sources]").Agents["critic"]
	answer, err := critic.Answer("Here:\n```json\n{\"sources\": [\"b\", 7, {\"id\": \"a\"}]}\n```")
	require.NoError(t, err)
	require.Equal(t, []string{"7", "a", "b"}, critic.Cited(answer))
	for _, text := range []string{"", "```", "``````", `{"open": 1}`} {
		_, err = critic.Answer(text)
		require.Error(t, err)
	}
}

func TestReducers(t *testing.T) {
	for _, c := range [][4]string{
		{"", `[1]`, `[2]`, `[2]`},
		{"append", `[1]`, `1`, `[1,1]`},
		{"append", `null`, `[{"a":1}]`, `[{"a":1}]`},
		{"union", `[{"a":1,"b":2}]`, `[{"b":2.0,"a":1},"1",1]`, `[{"a":1,"b":2},"1",1]`},
		{"sum", `0.1`, `0.2`, `0.3`},
		{"min", `null`, `4`, `4`},
		{"max", `9007199254740992`, `9007199254740993`, `9007199254740993`},
	} {
		got, err := (&workflow.Field{Reducer: c[0]}).Reduce([]byte(c[1]), []byte(c[2]))
		require.NoError(t, err)
		require.Equal(t, c[3], string(got))
	}
	_, err := (&workflow.Field{Reducer: "sum"}).Reduce([]byte(`1`), []byte(`"2"`))
	require.ErrorContains(t, err, "only numbers")
}

func TestTwoVersions(t *testing.T) {
	before := parse(t, cycle)
	require.Empty(t, workflow.Diff(before, parse(t, cycle, "\n", "\r\n")))
	require.Empty(t, workflow.ChangeWarnings(before, parse(t, cycle, "Help.", "Assist.")))

	after := parse(t, cycle, "Help.", "Assist.", "steps: 40", "steps: 80")
	require.Len(t, workflow.ChangeWarnings(before, after), 1)
	require.Contains(t, workflow.Diff(before, after), "\n-limits: {steps: 40}\n+limits: {steps: 80}\n")
}

func TestMermaid(t *testing.T) {
	require.Equal(t, `flowchart TD
  start(["start"])
  step1["help<br>helper"]
  step2["check<br>critic"]
  step3[/"pay<br>refund"/]
  agent1("critic<br>main/a")
  finish(["end"])
  start --> step1
  step1 --> step2
  step1 -.->|"handoff"| agent1
  step2 -->|"input.n #62; 0"| step1
  step2 --> step3
  step3 --> finish
`, parse(t, cycle, "tools: [search]", "handoffs: [critic]").Diagram().Mermaid())
}
