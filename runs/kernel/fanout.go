package kernel

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/dizgin/dizgin/internal/format/stored"
	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/runs/guard"
	"github.com/dizgin/dizgin/runs/workflow"
)

// FanOut is a fan-out under way. Its size does not depend on the number of records.
type FanOut struct {
	Over   Ref `json:"over"`
	Shards int `json:"shards"`
	// Next is the first shard that has no child yet, and Answers the chain of those that are back.
	Next    int `json:"next,omitempty"`
	Answers Ref `json:"answers,omitempty"`
	// DrainingSince is when a shard first came back with no other left to start.
	DrainingSince int64 `json:"draining_since,omitempty"`

	// ForReview lists, once the answers are merged, the records that match review_when.
	ForReview Ref `json:"doubtful,omitempty"`
	// Queued is set once they are in the review queue. Open counts those still there, and Verdicts is a chain of what was decided.
	Queued   bool `json:"asked,omitempty"`
	Open     int  `json:"open,omitempty"`
	Verdicts Ref  `json:"rulings,omitempty"`
	// FinishNow is set by "finish now", after which no more records are queued.
	FinishNow bool `json:"hurried,omitempty"`

	plan *workflow.Plan
}

func (d *decider) beginFanOut(r *Run, step *workflow.Step) {
	over, ok := d.eval(r, "over", step.FanOut.Over)
	if !ok {
		return
	}
	plan, err := step.FanOut.Plan(over)
	if err != nil {
		d.fail(r, ReasonInvalidInput, err.Error(), "The records of step %s cannot be split.", step.ID)
		return
	}
	if !d.fanOutFits(r, step.FanOut, plan) {
		return
	}
	if d.task.Sharded == nil {
		d.task.Sharded = &Usage{}
	}
	r.FanOut = &FanOut{Over: d.payloads.Put(over), Shards: plan.Shards(), plan: plan}
	d.emit(r, Event{Type: StepStarted, Step: step.ID})
	d.visit(r, step.ID)
	d.emitArrival(r, step.FanOut.Agent.Name, 0, "")
	size := english.Plural(plan.Records(), "record", "") + " in " + english.Plural(plan.Shards(), "shard", "") + "."
	d.emit(r, Event{Type: FannedOut, Step: step.ID, Count: plan.Shards(), Message: size})
}

// Estimate gives the least that a fan-out will take: one call a shard, and a short answer for each record.
func Estimate(f *workflow.FanOut, plan *workflow.Plan, rates money.Rates) (total money.Tokens, cost money.Micros) {
	const bytesPerToken, leastPerAnswer = 4, 8
	prompt := len(instructions(f.Agent, f.Schema(), true))
	for shard := range plan.Shards() {
		records, size := plan.Size(shard)
		call := money.Tokens{Input: int64(prompt+size) / bytesPerToken, Output: int64(records) * leastPerAnswer}
		total.Input, total.Output, cost = total.Input+call.Input, total.Output+call.Output, cost+rates.Cost(call)
	}
	return total, cost
}

// fanOutFits trips before the first call if the task's own budgets cannot cover the estimate.
func (d *decider) fanOutFits(r *Run, f *workflow.FanOut, plan *workflow.Plan) bool {
	tokens, cost := Estimate(f, plan, d.model(f.Agent.Models[0]).Rates)
	what := fmt.Sprintf("the fan-out of %d records needs at least", plan.Records())
	for _, b := range d.budgets(r) {
		var need int64
		var more limits.Limits
		var advice string
		switch {
		case b.Reason == guard.CostBudget:
			need, more.CostUSD = int64(cost), (money.Micros(b.Spent) + 2*cost).USD()
			advice = fmt.Sprintf(" Set it to about %s.", money.FromUSD(more.CostUSD))
		case b.Reason == guard.TokenBudget && d.task.Declared.Tokens != 0:
			need, more.Tokens = tokens.Total(), b.Spent+2*tokens.Total()
			advice = fmt.Sprintf(" Set it to about %d.", more.Tokens)
		}
		if need > 0 && b.Spent+need > b.Limit {
			trip := b.Trip(what, need)
			trip.Message += advice
			return !d.tripWith(d.task.Root, trip, more)
		}
	}
	return true
}

func (d *decider) planOf(r *Run) *workflow.Plan {
	if r.FanOut.plan == nil {
		plan, err := d.workflow.Step(r.Step).FanOut.Plan(d.payloads.Get(r.FanOut.Over))
		if err != nil {
			panic(fmt.Errorf("plan the fan-out again: %w", err))
		}
		r.FanOut.plan = plan
	}
	return r.FanOut.plan
}

// moveFanOut takes in the shards that are back, starts those whose turn has come, and when none is left, merges.
func (d *decider) moveFanOut(r *Run) bool {
	fan, step := r.FanOut, d.workflow.Step(r.Step)
	d.collectShards(r)
	switch {
	case d.giveUpOnChildren(r):
		return false
	case fan.Next < fan.Shards && len(r.Ops) < step.FanOut.Concurrency:
		for ; fan.Next < fan.Shards && len(r.Ops) < step.FanOut.Concurrency; fan.Next++ {
			d.startShard(r, &Op{}, d.planOf(r).Label(fan.Next), d.planOf(r).Input(fan.Next))
		}
	case len(r.Ops) > 0 || fan.Open > 0:
		return false
	case fan.ForReview == "":
		d.merge(r, step)
	case !fan.Queued:
		d.askAboutRecords(r, d.report(r, markUnreviewed))
	default:
		d.finishFanOut(r, step)
	}
	return true
}

func (d *decider) startShard(r *Run, op *Op, label string, input []byte) {
	agent := d.workflow.Step(r.Step).FanOut.Agent
	op.Kind, op.Name = ChildOp, agent.Name
	r.Ops = append(r.Ops, op)
	child := d.startChild(r, op, &Run{Kind: Shard, Label: label, Step: r.Step, Depth: r.Depth, Input: d.payloads.Put(input)})
	d.startConversation(child, agent, child.Input)
}

func (d *decider) collectShards(r *Run) {
	fan := r.FanOut
	for _, op := range r.Ops {
		switch {
		case op.Phase != Done:
		case op.Subject != "":
			d.relabelled(r, op)
		default:
			fan.Answers = pushChain(d.payloads, fan.Answers, op.Result)
			if fan.Next == fan.Shards && fan.DrainingSince == 0 {
				fan.DrainingSince = d.in.At
			}
		}
	}
	r.Ops = slices.DeleteFunc(r.Ops, func(op *Op) bool { return op.Phase == Done })
}

// answers lists the shards' answers so far, those that are back but not yet collected too.
func (d *decider) answers(r *Run) [][]byte {
	var answers [][]byte
	for _, ref := range readChain[Ref](d, r.FanOut.Answers) {
		answers = append(answers, d.payloads.Get(ref))
	}
	for _, op := range r.Ops {
		if op.Phase == Done && op.Subject == "" {
			answers = append(answers, d.payloads.Get(op.Result))
		}
	}
	return answers
}

func (d *decider) merge(r *Run, step *workflow.Step) {
	report, err := d.planOf(r).Merge(d.answers(r))
	if err != nil {
		d.fail(r, ReasonMergeMismatch, err.Error(), "The shards of step %s do not add up, so there is no report.", step.ID)
		return
	}
	forReview := []string{}
	for _, id := range report.IDs() {
		matches, ok := d.needsReview(r, report, id)
		if !ok {
			return
		}
		if matches {
			forReview = append(forReview, id)
		}
	}
	joined := Event{Type: Joined, Step: step.ID, Count: r.FanOut.Shards}
	if r.FanOut.DrainingSince != 0 {
		joined.DurationMs = d.in.At - r.FanOut.DrainingSince
	}
	d.emit(r, joined)
	if len(forReview) == 0 {
		d.closeFanOut(r, step, report)
		return
	}
	r.FanOut.ForReview = d.payloads.Put(stored.MustPayload(forReview))
	d.askAboutRecords(r, report)
}

func (d *decider) finishFanOut(r *Run, step *workflow.Step) {
	if left := len(d.undecided(r.FanOut)); left > 0 {
		d.stop(r, Stopped, &Why{Reason: ReasonUnreviewed, Message: fmt.Sprintf(
			"%d of the %d records were meant for a person and got no decision. The report marks them as unreviewed.", left, d.planOf(r).Records())})
		return
	}
	d.closeFanOut(r, step, d.report(r, markUnreviewed))
}

func (d *decider) closeFanOut(r *Run, step *workflow.Step, report *workflow.Report) {
	r.FanOut = nil
	d.finishStep(r, d.payloads.Put(report.JSON()), &Edge{Source: step.FanOut.Agent.Name})
}
