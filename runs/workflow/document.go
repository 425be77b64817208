package workflow

import (
	"time"

	"github.com/dizgin/dizgin/internal/format/yamlfile"
	"github.com/dizgin/dizgin/internal/limits"
)

// Document is a workflow file as it is written. The editors' JSON Schema is generated from it.
type Document struct {
	Name        string                `yaml:"name" required:"true" doc:"The name that runs, versions and kill switches go by."`
	Description string                `yaml:"description" doc:"What the workflow is for."`
	Limits      limits.Limits         `yaml:"limits" doc:"Bounds of one task; those left out keep their defaults."`
	OnTrip      string                `yaml:"on_trip" enum:"review,stop" doc:"Whether a tripped limit asks a person (the default) or stops the run."`
	Mode        string                `yaml:"mode" enum:"enforce,observe" doc:"observe records what would have tripped, and lets the run go on."`
	SLO         SLO                   `yaml:"slo" doc:"The latency that alerts hold the workflow to."`
	Input       yamlfile.JSON         `yaml:"input" doc:"JSON Schema of a run's input."`
	Record      map[string]fieldEntry `yaml:"record" doc:"The task record: the only state that agents share."`
	Progress    string                `yaml:"progress" doc:"CEL: the value that must change on each lap of a cycle."`
	Agents      map[string]agentEntry `yaml:"agents" doc:"The agents, by name."`
	Steps       []stepEntry           `yaml:"steps" required:"true" doc:"The steps, in order."`
	Output      string                `yaml:"output" doc:"CEL: the run's output; the last step's by default."`
}

// SLO is the latency that a workflow promises.
type SLO struct {
	P99 time.Duration `yaml:"p99" doc:"99 of 100 runs end within this time."`
}

type fieldEntry struct {
	Initial yamlfile.JSON `yaml:"initial" doc:"The value before anything is written; null by default."`
	Reducer string        `yaml:"reducer" enum:"append,union,sum,min,max" doc:"How a write joins the value; without one it replaces it."`
}

type agentEntry struct {
	Description     string        `yaml:"description" doc:"What other agents are told about this one."`
	Model           string        `yaml:"model" required:"true" doc:"PROVIDER/MODEL, such as main/gpt-5-mini."`
	Fallback        []string      `yaml:"fallback" doc:"Models to try, in order, when the first keeps failing."`
	Prompt          string        `yaml:"prompt" required:"true" doc:"The agent's instructions."`
	Tools           []string      `yaml:"tools" doc:"The server's tools that it may call."`
	Input           yamlfile.JSON `yaml:"input" doc:"JSON Schema of a handoff or delegation to it; {task: text} by default."`
	Output          yamlfile.JSON `yaml:"output" doc:"JSON Schema of its answer; in a fan-out, of one record's."`
	Reads           []string      `yaml:"reads" doc:"Fields of the task record that it is shown."`
	Writes          []string      `yaml:"writes" doc:"Fields of its answer that are copied into the task record."`
	Cites           []string      `yaml:"cites" doc:"Fields of its answer that must hold ids which it was shown."`
	Handoffs        []string      `yaml:"handoffs" doc:"Agents that it may transfer the step to."`
	Delegates       []string      `yaml:"delegates" doc:"Agents that it may give work to, each call a child run."`
	DoneWhen        string        `yaml:"done_when" doc:"CEL over output: while false, the agent gets another round."`
	MaxRounds       int           `yaml:"max_rounds" doc:"Rounds allowed to meet done_when; 3 by default."`
	MaxOutputTokens int64         `yaml:"max_output_tokens" doc:"The longest answer of one model call."`
}

type stepEntry struct {
	ID         string       `yaml:"id" required:"true" doc:"The name that jumps and steps.ID go by."`
	Agent      string       `yaml:"agent" doc:"Run this agent."`
	Input      string       `yaml:"input" doc:"CEL: the agent's input; the run's by default."`
	Tool       string       `yaml:"tool" doc:"Call this tool."`
	Args       string       `yaml:"args" doc:"CEL: the tool's arguments."`
	FanOut     *fanOutEntry `yaml:"fan_out" doc:"Run an agent over many records, in shards."`
	ReviewWhen string       `yaml:"review_when" doc:"CEL over item: records of the fan-out that go to a person."`
	Parallel   []stepEntry  `yaml:"parallel" doc:"Run these steps at once."`
	Review     string       `yaml:"review" doc:"CEL: a value for a person to approve."`
	OnReject   string       `yaml:"on_reject" doc:"The step to go to when the review is rejected, or end; the run stops by default."`
	Next       []jumpEntry  `yaml:"next" doc:"Jumps; the first that holds is taken, else the following step."`
}

type jumpEntry struct {
	When string `yaml:"when" doc:"CEL condition; left out, the jump is always taken."`
	To   string `yaml:"to" required:"true" doc:"A step's id, or end."`
}

type fanOutEntry struct {
	Over        string   `yaml:"over" required:"true" doc:"CEL: the list of records, such as input.records."`
	Agent       string   `yaml:"agent" required:"true" doc:"The agent that answers for each record."`
	ID          string   `yaml:"id" doc:"The field that identifies a record; without it they are numbered from 1."`
	ShardBy     string   `yaml:"shard_by" doc:"Records with the same value in this field stay in one shard."`
	Fields      []string `yaml:"fields" doc:"The fields that the model sees; all by default."`
	Batch       int      `yaml:"batch" doc:"Records in a shard; 10 by default."`
	Concurrency int      `yaml:"concurrency" doc:"Shards that run at once; 4 by default."`
}
