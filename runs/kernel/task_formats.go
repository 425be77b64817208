package kernel

import (
	"regexp"

	"github.com/dizgin/dizgin/internal/format/stored"
	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/runs/guard"
)

// This file brings the states that earlier versions stored up to the present Format.

// fromFormat1 gives each open model call an Estimate, since a reservation is no longer what a lost call is charged.
func (t *Task) fromFormat1() {
	t.Format, t.KeyedByNumber = 2, true
	for _, op := range t.OpenCalls() {
		if held := op.Reserve; op.Kind == ModelOp {
			held.Estimate = &guard.Estimate{Input: money.Tokens{Input: held.Tokens.Input}, Answers: 1}
		}
	}
}

// findSwitch migrates a Why from the time when only its message had the switch's id.
func (w *Why) findSwitch() {
	if w != nil && w.Reason == ReasonKillSwitch && w.Switch == "" {
		w.Switch = switchID.FindString(w.Message)
	}
}

var switchID = regexp.MustCompile(`ks_\w+`)

// fromFormat2 makes one thread of all that a guarded task knew of its program's conversation.
func (t *Task) fromFormat2(state []byte) error {
	if t.Format = 3; t.Session == nil {
		return nil
	}
	var old struct {
		Session struct {
			Agent     string      `json:"agent"`
			Exchanges []*Exchange `json:"exchanges"`
			Handed    *Event      `json:"handed"`
			Stalled   Ref         `json:"stalled"`
		} `json:"session"`
	}
	if err := stored.Decode(state, &old); err != nil {
		return err
	}
	// The limits were stored with the defaults filled in, so only one that differs is known to be the config's.
	defaults := limits.Guarded()
	if t.Declared = t.Limits; t.Limits.Steps == defaults.Steps {
		t.Declared.Steps = 0
	}
	if t.Limits.CostUSD == defaults.CostUSD {
		t.Declared.CostUSD = 0
	}
	t.Limits = t.Limits.Or(defaults)
	root, was := t.Root, old.Session
	root.Speaker, root.PendingHandoff = was.Agent, was.Handed
	if len(was.Exchanges) == 0 {
		return nil
	}
	for i, x := range was.Exchanges {
		later := was.Exchanges[i+1:]
		x.ID, x.Judged, x.Passed = i+1, len(later) > 0, len(later) > 0 && later[0].Call != 0
	}
	t.Session.Requests = len(was.Exchanges)
	thread := &Thread{Loop: root.Loop, Steps: root.Steps, Exchanges: was.Exchanges, StalledAction: was.Stalled}
	if root.Status == Stopped && guard.Reason(root.Why.Reason).IsLoop() {
		thread.Stop = root.Why
	}
	thread.Loop.Projection = ""
	root.Threads, root.Loop.Suspect, root.Loop.StallFrom, root.Loop.PendingTrip = []*Thread{thread}, nil, 0, nil
	root.Loop.Memory.Forgive()
	return nil
}
