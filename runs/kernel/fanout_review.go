package kernel

import (
	"fmt"
	"slices"

	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/workflow"
)

// What a report says in the `review` field of a record that matched review_when.
const (
	markPending    = "pending"
	markApproved   = "approved"
	markEdited     = "edited"
	markRejected   = "rejected"
	markRelabelled = "relabelled"
	markUnreviewed = "unreviewed"
)

// recordVerdict is what became of one record that needed review. Without a Mark it is still undecided.
type recordVerdict struct {
	ID     string `json:"id"`
	Mark   string `json:"mark,omitempty"`
	Answer Ref    `json:"answer,omitempty"`
}

func (f *FanOut) waiting() *Why {
	return &Why{Reason: ReasonReview, On: OnPerson, Message: fmt.Sprintf("Records waiting for a person: %d. The report is provisional until then.", f.Open)}
}

func (d *decider) needsReview(r *Run, report *workflow.Report, id string) (matches, ok bool) {
	when := d.workflow.Step(r.Step).ReviewWhen
	if when == nil {
		return false, true
	}
	vars := d.vars(r)
	vars.Item = func() []byte { return report.Item(id) }
	matches, err := when.Holds(vars)
	if err != nil {
		d.failExpression(r, "review_when", fmt.Errorf("record %s: %w", id, err))
	}
	return matches, err == nil
}

func (d *decider) undecided(f *FanOut) []string {
	if f.ForReview == "" {
		return nil
	}
	decided := map[string]bool{}
	for _, verdict := range readChain[recordVerdict](d, f.Verdicts) {
		decided[verdict.ID] = verdict.Mark != ""
	}
	return slices.DeleteFunc(load[[]string](d, f.ForReview), func(id string) bool { return decided[id] })
}

// report is the fan-out's output as it stands, with that mark on the records that still lack a decision.
func (d *decider) report(r *Run, undecided string) *workflow.Report {
	report := d.planOf(r).Partial(d.answers(r))
	for _, verdict := range readChain[recordVerdict](d, r.FanOut.Verdicts) {
		if verdict.Answer != "" {
			report.Replace(verdict.ID, d.payloads.Get(verdict.Answer))
		}
		report.Mark(verdict.ID, verdict.Mark)
	}
	for _, id := range d.undecided(r.FanOut) {
		report.Mark(id, undecided)
	}
	return report
}

func (d *decider) askAboutRecords(r *Run, report *workflow.Report) {
	r.FanOut.Queued = true
	for _, id := range d.undecided(r.FanOut) {
		d.askAboutRecord(r, report, id)
	}
}

func (d *decider) askAboutRecord(r *Run, report *workflow.Report, id string) {
	if !d.hasRoom(Low) {
		return
	}
	step := d.workflow.Step(r.Step)
	r.FanOut.Open++
	d.openItem(r, Item{
		Kind: RecordItem, Agent: step.FanOut.Agent.Name, Subject: id,
		Value: d.payloads.Put(report.Answer(id)), Evidence: d.payloads.Put(report.Item(id)),
	}, &Why{Reason: ReasonReview, On: OnPerson, Message: fmt.Sprintf("The record matches %s.", step.ReviewWhen)})
}

func (d *decider) decideRecord(r *Run, v *Verdict) error {
	if r.FanOut == nil || r.FanOut.Open == 0 {
		return errItemGone
	}
	r.FanOut.Open--
	switch v.Action {
	case Approve:
		d.addVerdict(r, recordVerdict{ID: v.Subject, Mark: markApproved})
	case Reject:
		d.addVerdict(r, recordVerdict{ID: v.Subject, Mark: markRejected})
	case Edit:
		if err := d.workflow.Step(r.Step).FanOut.Agent.Output.Check(d.payloads.Get(v.Value)); err != nil {
			return invalidValue(err)
		}
		d.addVerdict(r, recordVerdict{ID: v.Subject, Mark: markEdited, Answer: v.Value})
	case Retry:
		d.startShard(r, &Op{Subject: v.Subject}, "one record again", d.planOf(r).InputOf(v.Subject))
	case Expire:
	}
	return nil
}

func (d *decider) addVerdict(r *Run, verdict recordVerdict) {
	r.FanOut.Verdicts = pushChain(d.payloads, r.FanOut.Verdicts, verdict)
}

// relabelled takes a record's new answer, which goes back to a person if it still matches review_when.
func (d *decider) relabelled(r *Run, op *Op) {
	id := op.Subject
	report := d.planOf(r).Partial([][]byte{d.payloads.Get(op.Result)})
	result := recordVerdict{ID: id, Answer: d.payloads.Put(report.Answer(id))}
	switch forReview, ok := d.needsReview(r, report, id); {
	case ok && !forReview:
		result.Mark = markRelabelled
	case ok && r.FanOut.Queued && !r.FanOut.FinishNow:
		d.askAboutRecord(r, report, id)
	}
	d.addVerdict(r, result)
}

func (d *decider) closeRecords(r *Run) {
	if r.FanOut != nil && r.FanOut.Open > 0 {
		r.FanOut.Open = 0
		d.Unreviewed = append(d.Unreviewed, r.ID)
	}
}

// finishNow stops waiting for the records that people have not reached.
func (d *decider) finishNow(c *Command) error {
	for r := range d.task.Root.Tree() {
		if r.FanOut != nil && r.FanOut.Open > 0 {
			d.emit(r, Event{Type: ReviewDecided, Kind: string(RecordItem), Label: "finish_now", Count: r.FanOut.Open, By: c.By, Detail: clip(c.Note)})
			r.FanOut.FinishNow = true
			d.closeRecords(r)
		}
	}
	if len(d.Unreviewed) == 0 {
		return problem.New(problem.Conflict, "nothing_to_finish", "No record of this run is waiting for a person.")
	}
	return nil
}

// Provisional is the output of a task that is not over: a fan-out's report so far, or else the latest output.
func Provisional(t *Task, env Env) []byte {
	d := &decider{task: t, in: &Input{}, workflow: env.Workflow, payloads: env.Payloads}
	for r := range t.Root.Tree() {
		if r.FanOut != nil {
			return d.report(r, markPending).JSON()
		}
	}
	if ref := d.partial(t.Root, &Why{}); ref != "" {
		return d.payloads.Get(ref)
	}
	return nil
}
