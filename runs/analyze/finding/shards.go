package finding

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/stats"
	"github.com/dizgin/dizgin/runs/kernel"
)

// shards gives the event that started each shard, by the shard's id.
func (t Trace) shards() map[string]kernel.Event {
	shards := map[string]kernel.Event{}
	for _, e := range t.Events {
		if e.Type == kernel.RunStarted && e.Kind == string(kernel.Shard) {
			shards[e.Run] = e
		}
	}
	return shards
}

// call is the same for two calls with the same arguments.
type call struct {
	tool string
	args kernel.Ref
}

func isFirstRead(e kernel.Event) bool {
	return e.Type == kernel.ToolCalled && e.Attempt == 0 && e.Effect == 0
}

// polls gives the calls that some step made only to wait. Their answer is meant to change, so asking again is no waste.
func (t Trace) polls() map[call]bool {
	type step struct {
		run    string
		number int
	}
	made, polls := map[step][]call{}, map[call]bool{}
	for _, e := range t.Events {
		switch at := (step{e.Run, e.Number}); e.Type {
		case kernel.ToolCalled:
			made[at] = append(made[at], call{e.Tool, e.Input})
		case kernel.Polled:
			for _, c := range made[at] {
				polls[c] = true
			}
		}
	}
	return polls
}

// tracedCalls is how many duplicates have their arguments looked for in the records.
const tracedCalls = 12

func (s Sample) duplicateCalls() (f Finding) {
	var calls, repeats int
	tools, steps, columns := map[string]int{}, map[string]int{}, map[string]int{}
	for _, t := range s.Traces {
		shards, polls, firstBy := t.shards(), t.polls(), map[call]string{}
		for _, e := range t.Events {
			shard, inShard := shards[e.Run]
			if !inShard || !isFirstRead(e) || polls[call{e.Tool, e.Input}] {
				continue
			}
			calls++
			if first, seen := firstBy[call{e.Tool, e.Input}]; !seen {
				firstBy[call{e.Tool, e.Input}] = e.Run
			} else if first != e.Run {
				tools[e.Tool]++
				steps[shard.Step]++
				f.addExample(t.ID)
				if repeats++; repeats <= tracedCalls {
					countColumns(columns, t.Payload(e.Input), t.Payload(shard.Input))
				}
			}
		}
	}
	if repeats == 0 || repeats*20 < calls {
		return Finding{}
	}
	tool, step, column := commonest(tools), commonest(steps), commonest(columns)
	f.Kind, f.Title = DuplicateCalls, fmt.Sprintf("Shards repeat each other's calls to %s", tool)
	f.Evidence = fmt.Sprintf("In %s, %d of the shards' %d tool calls (%s) were duplicates: another shard had already made them.",
		s.phrase(), repeats, calls, percent(repeats, calls))
	switch {
	case 2*columns[column] < min(repeats, tracedCalls):
		f.Change = fmt.Sprintf("Their arguments come from no column. Call %s once, in a step before %s, and pass the result on.", tool, step)
	case column == s.ShardedBy(step):
		f.Change = fmt.Sprintf("Records with the same `%s` do not fit one shard. Raise `batch` on step %s.", column, step)
	default:
		f.Change = fmt.Sprintf("Their arguments come from the column `%s`. Set `shard_by: %[1]s` on step %s, so that records which share one stay together.", column, step)
	}
	return f
}

// countColumns counts once each column that holds one of the arguments' values.
func countColumns(counts map[string]int, args, shardInput []byte) {
	values := map[string]bool{}
	var collect func(gjson.Result)
	collect = func(value gjson.Result) {
		if value.Type == gjson.JSON {
			for _, member := range value.ForEach {
				collect(member)
			}
		} else if value.Type == gjson.String || value.Type == gjson.Number {
			values[value.String()] = value.String() != ""
		}
	}
	collect(gjson.ParseBytes(args))
	counted := map[string]bool{}
	for _, record := range gjson.GetBytes(shardInput, "records").ForEach {
		for column, cell := range record.ForEach {
			if values[cell.String()] && !counted[column.Str] {
				counted[column.Str] = true
				counts[column.Str]++
			}
		}
	}
}

func (s Sample) heavyShard() (f Finding) {
	var worst float64
	for _, t := range s.Traces {
		shards, tokens := t.shards(), map[string]int64{}
		byStep, heaviest := map[string][]int64{}, map[string]string{}
		for _, e := range t.Events {
			shard, inShard := shards[e.Run]
			if inShard && e.Type == kernel.ModelAnswered && e.Tokens != nil {
				tokens[e.Run] += e.Tokens.Total()
			} else if inShard && e.Type == kernel.RunEnded && e.Status == string(kernel.Succeeded) {
				byStep[shard.Step] = append(byStep[shard.Step], tokens[e.Run])
				if tokens[e.Run] > tokens[heaviest[shard.Step]] {
					heaviest[shard.Step] = e.Run
				}
			}
		}
		for step, run := range heaviest {
			usual := stats.Percentile(byStep[step], 50)
			ratio := float64(tokens[run]) / float64(max(1, usual))
			if len(byStep[step]) < 3 || ratio < 2 {
				continue
			}
			if f.addExample(run); ratio > worst {
				worst, f.Kind, f.Title = ratio, HeavyShard, fmt.Sprintf("One shard of step %s takes %.1f times the others' tokens", step, ratio)
				f.Evidence = fmt.Sprintf("The shard of %s took %s tokens, and the median of its %d shards %s.",
					shards[run].Label, humanize.Comma(tokens[run]), len(byStep[step]), humanize.Comma(usual))
				f.Change = "Open it. If its records are long, show the model fewer `fields` or lower `batch`. If it took more turns, the prompt is missing a case."
			}
		}
	}
	return f
}

func (s Sample) mergeRejections() (f Finding) {
	shards, rejected, steps := 0, map[string]bool{}, map[string]int{}
	for _, t := range s.Traces {
		shards += len(t.shards())
		for _, e := range t.Events {
			if e.Type == kernel.AnswerRejected && e.Reason == kernel.ReasonMergeMismatch {
				rejected[e.Run] = true
				steps[e.Step]++
				f.addExample(e.Run)
			}
		}
	}
	if len(rejected) == 0 || len(rejected)*50 < shards {
		return Finding{}
	}
	f.Kind, f.Title = MergeRejections, fmt.Sprintf("Shards of step %s lose or invent records", commonest(steps))
	f.Evidence = fmt.Sprintf("In %s, %d of %d shards (%s) answered with ids missing, unknown or repeated, and were paid for twice.",
		s.phrase(), len(rejected), shards, percent(len(rejected), shards))
	f.Change = "Lower `batch`, or use shorter ids. Models drop records from long lists."
	return f
}

// judgedShards is how many answers of one task are read for their confidence.
const judgedShards = 8

// countLowConfidence counts the records whose `confidence` is "low" or under a half, and those that have one at all.
func countLowConfidence(traces []Trace) (low, all int) {
	for _, t := range traces {
		shards, read := t.shards(), 0
		for _, e := range t.Events {
			if _, inShard := shards[e.Run]; !inShard || e.Type != kernel.RunEnded || e.Status != string(kernel.Succeeded) {
				continue
			}
			for _, confidence := range gjson.GetBytes(t.Payload(e.Output), "records.#.confidence").ForEach {
				if all++; confidence.Str == "low" || confidence.Type == gjson.Number && confidence.Num < 0.5 {
					low++
				}
			}
			if read++; read == judgedShards || all == 0 {
				break
			}
		}
	}
	return low, all
}

// RisingDoubt compares the share of low confidence in a workflow's latest tasks with that in its earliest,
// which it asks for only if the latest have any.
func RisingDoubt(workflow string, latest []Trace, earliest func() []Trace) []Finding {
	low, all := countLowConfidence(latest)
	if low == 0 {
		return nil
	}
	lowThen, allThen := countLowConfidence(earliest())
	now, then, pooled := float64(low)/float64(all), float64(lowThen)/float64(allThen), float64(low+lowThen)/float64(all+allThen)
	noise := math.Sqrt(pooled * (1 - pooled) * (1/float64(all) + 1/float64(allThen)))
	if allThen == 0 || now < 1.5*then || now-then <= 2.5*noise {
		return nil
	}
	f := Finding{
		Kind: LowConfidence, Workflow: workflow, Title: "The share of low-confidence answers is rising",
		Evidence: fmt.Sprintf("It was %s (%d of %d records) in the first tasks of this range, and is %s (%d of %d) in the latest.",
			percent(lowThen, allThen), lowThen, allThen, percent(low, all), low, all),
		Change: "Read the doubtful records. A new kind of case needs a label and a line in the prompt; if a version changed, compare the two.",
	}
	for _, t := range latest {
		f.addExample(t.ID)
	}
	return []Finding{f}
}
