package analyze

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/format/stored"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/store"
	"github.com/dizgin/dizgin/runs/view"
)

// Replay is the result of deciding a task's transitions again.
type Replay struct {
	Identical   bool   `json:"identical"`
	Transitions int    `json:"transitions" doc:"How many were decided again."`
	Events      int64  `json:"events"`
	Message     string `json:"message"`
	// Incomparable is set instead of a Difference for a task that these rules cannot judge.
	Incomparable bool        `json:"incomparable,omitempty"`
	Difference   *Difference `json:"difference,omitempty"`
}

// Difference is the first event at which a replay differed from what is stored. Either side is absent if it has no such event.
type Difference struct {
	Seq      int64       `json:"seq"`
	Recorded *view.Event `json:"recorded,omitempty"`
	Replayed *view.Event `json:"replayed,omitempty"`
}

// Replay folds the kernel over the recorded inputs of a run's task. It calls nothing and stores nothing.
func (a *Analyst) Replay(ctx context.Context, who auth.Principal, id string) (Replay, error) {
	run, err := a.reader.Summary(ctx, who, id)
	if err != nil {
		return Replay{}, err
	}
	// Read first: the task may go on meanwhile, and the replay stops at this version.
	stored, err := a.store.Task(ctx, run.Task)
	if err != nil {
		return Replay{}, err
	}
	payloads := a.store.Payloads(ctx, run.Task)
	env, task, result := kernel.Env{Payloads: payloads}, &kernel.Task{}, Replay{}
	err = a.store.EachInput(ctx, run.Task, func(t store.Transition, in *kernel.Input) (more bool, err error) {
		if in.Start != nil && in.Start.Policy == nil {
			if env.Workflow, err = a.versions.Get(ctx, run.Workflow, run.Version); err != nil {
				return false, err
			}
		}
		if obstacle := kernel.Unreplayable(in); obstacle != "" {
			result.Incomparable, result.Message = true, obstacle
			return false, nil
		}
		decision, refusal := kernel.Decide(task, in, env)
		if refusal != nil {
			decision = &kernel.Decision{}
		}
		payloads.Stored()
		if result.Difference, err = firstDifference(run.Task, t, decision.Events, run.Owner.Grant(who)); result.Difference != nil {
			result.Message = fmt.Sprintf("The replay differs from the record at event %d.", result.Difference.Seq)
			return false, nil
		}
		result.Transitions, result.Events = result.Transitions+1, t.LastSeq
		return t.StateVersion != stored.StateVersion && payloads.Err == nil, err
	})
	if err := cmp.Or(payloads.Err, err); err != nil {
		return Replay{}, err
	} else if result.Message != "" {
		return result, nil
	}
	replayed, err := task.Encode()
	if err != nil {
		return Replay{}, err
	}
	recorded, err := stored.Encode()
	result.Identical, result.Message = bytes.Equal(replayed, recorded), "The replay gave the same events but ended in another state."
	if result.Identical {
		result.Message = fmt.Sprintf("%d transitions gave the same %d events and the same state.", result.Transitions, result.Events)
	}
	return result, err
}

func firstDifference(task string, t store.Transition, replayed []kernel.Event, grant view.Grant) (*Difference, error) {
	encoded, err := stored.Encode(replayed)
	if err != nil || bytes.Equal(encoded, t.Events) {
		return nil, err
	}
	var recorded []kernel.Event
	if err := stored.Decode(t.Events, &recorded); err != nil {
		return nil, err
	}
	before := t.LastSeq - int64(len(recorded))
	at := func(events []kernel.Event, i int) (*view.Event, []byte) {
		if i >= len(events) {
			return nil, nil
		}
		encoded, _ := stored.Encode(events[i]) // Both lists have been through JSON already.
		return new(view.Numbered(task, events[i:i+1], before+int64(i)+1, t.At)[0].For(grant)), encoded
	}
	for i := range max(len(recorded), len(replayed)) {
		was, wasJSON := at(recorded, i)
		if now, nowJSON := at(replayed, i); !bytes.Equal(wasJSON, nowJSON) {
			return &Difference{Seq: before + int64(i) + 1, Recorded: was, Replayed: now}, nil
		}
	}
	return nil, nil
}
