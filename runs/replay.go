package runs

import (
	"bytes"
	"context"
	"fmt"

	json "github.com/goccy/go-json"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/runs/kernel"
)

// Replay is the result of deciding a task's record again.
type Replay struct {
	Identical   bool   `json:"identical"`
	Transitions int    `json:"transitions" doc:"How many were decided again."`
	Events      int64  `json:"events"`
	Message     string `json:"message"`
	// Incomparable is set instead of a Difference for a record that these rules cannot judge.
	Incomparable bool        `json:"incomparable,omitempty"`
	Difference   *Difference `json:"difference,omitempty"`
}

// Difference is the first event at which a replay left the record. Either side is absent if it has no such event.
type Difference struct {
	Seq      int64  `json:"seq"`
	Recorded *Event `json:"recorded,omitempty"`
	Replayed *Event `json:"replayed,omitempty"`
}

// Replay folds the kernel over the recorded inputs of a run's task. It calls nothing and stores nothing.
func (s *Service) Replay(ctx context.Context, who auth.Principal, id string) (Replay, error) {
	run, err := s.Summary(ctx, who, id)
	if err != nil {
		return Replay{}, err
	}
	// Read first: the record may grow meanwhile, and the replay stops at this version.
	stored, err := s.readTask(ctx, run.Task)
	if err != nil {
		return Replay{}, err
	}
	payloads := s.payloadsOf(ctx, run.Task)
	env, task, result := kernel.Env{Payloads: payloads}, &kernel.Task{}, Replay{}
	for r, err := range s.records(ctx, run.Task, 0, true) {
		var in kernel.Input
		if err == nil {
			err = json.Unmarshal(r.input, &in)
		}
		if err == nil && in.Start != nil && in.Start.Policy == nil {
			env.Workflow, err = s.version(ctx, run.Workflow, run.Version)
		}
		if err != nil {
			return Replay{}, err
		}
		if obstacle := kernel.Unreplayable(&in); obstacle != "" {
			result.Incomparable, result.Message = true, obstacle
			return result, nil
		}
		decision, refusal := kernel.Decide(task, &in, env)
		if payloads.err != nil {
			return Replay{}, payloads.err
		}
		if refusal != nil {
			decision = &kernel.Decision{}
		}
		payloads.stored()
		if result.Difference, err = firstDifference(run.Task, r, decision.Events, run.owner.grant(who)); err != nil {
			return Replay{}, err
		} else if result.Difference != nil {
			result.Message = fmt.Sprintf("The replay differs from the record at event %d.", result.Difference.Seq)
			return result, nil
		}
		result.Transitions, result.Events = result.Transitions+1, r.lastSeq
		if r.version == stored.version {
			break
		}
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

func firstDifference(task string, r record, replayed []kernel.Event, grant Grant) (*Difference, error) {
	encoded, err := json.Marshal(replayed)
	if err != nil || bytes.Equal(encoded, r.events) {
		return nil, err
	}
	var recorded []kernel.Event
	if err := json.Unmarshal(r.events, &recorded); err != nil {
		return nil, err
	}
	before := r.lastSeq - int64(len(recorded))
	at := func(events []kernel.Event, i int) (*Event, []byte) {
		if i >= len(events) {
			return nil, nil
		}
		encoded, _ := json.Marshal(events[i]) // Both lists have been through JSON already.
		return new(numbered(task, events[i:i+1], before+int64(i)+1, r.at)[0].For(grant)), encoded
	}
	for i := range max(len(recorded), len(replayed)) {
		was, wasJSON := at(recorded, i)
		if now, nowJSON := at(replayed, i); !bytes.Equal(wasJSON, nowJSON) {
			return &Difference{Seq: before + int64(i) + 1, Recorded: was, Replayed: now}, nil
		}
	}
	return nil, nil
}
