package guarded

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/view"
)

// adapterKey is a key whose adapter sends one request to a run.
type adapterKey struct {
	who auth.Principal
	run view.Run

	sent kernel.Traffic
	// others are the calls that other keys had under way at that moment.
	others []*kernel.Op
}

// splitClaim takes a stored claim apart. It names its key, unless that is the run's starter.
func (k *adapterKey) splitClaim(stored kernel.Ref) (claim kernel.Ref, key string) {
	before, key, _ := strings.Cut(string(stored), " ")
	return kernel.Ref(before), cmp.Or(key, k.run.StartedBy)
}

// sign puts the key's name on a claim that it makes.
func (k *adapterKey) sign(task *kernel.Task, sent kernel.Traffic) kernel.Traffic {
	k.sent, k.others = sent, nil
	var own []*kernel.Op
	for _, op := range task.Root.Ops {
		if op.ProgramCall == nil {
			continue
		}
		if _, key := k.splitClaim(op.ProgramCall.Claim); key == k.who.ID {
			own = append(own, op)
		} else {
			k.others = append(k.others, op)
		}
	}
	if sent.Tool != nil && k.who.ID != k.run.StartedBy {
		sent.Tool.Claim += kernel.Ref(" " + k.who.ID)
	}
	if report := sent.ToolResult; report != nil {
		report.Claim = k.storedClaim(report.Claim, append(own, k.others...))
	}
	return sent
}

// storedClaim finds a claim whichever key made it, since a program's key may be replaced while its tool runs.
func (k *adapterKey) storedClaim(reported kernel.Ref, ops []*kernel.Op) kernel.Ref {
	for _, op := range ops {
		if claim, _ := k.splitClaim(op.ProgramCall.Claim); claim == reported {
			return op.ProgramCall.Claim
		}
	}
	return reported
}

// errForeignCall discards a decision that would hand a call to a key which may not read it.
var errForeignCall = errors.New("the call is another key's")

const hiddenResult = `{"status":"succeeded","note":"This call was already made, and was not repeated. Its result is not shown, since another key started the run."}`

// screen takes out of an admission what is not the key's to read.
func (k *adapterKey) screen(decision *kernel.Decision, a *Admission) error {
	asked := k.sent.Tool
	if asked == nil || k.who.Can(auth.ReadPayloads) {
		return nil
	}
	// The key has sent the call's first arguments itself, but not what a person made of them, nor another business key.
	if slices.ContainsFunc(k.others, func(op *kernel.Op) bool {
		return op.ProgramCall.Claim == asked.Claim && (op.Edited || op.ProgramCall.Key != asked.Key)
	}) {
		*a = k.refusal("foreign_call", "Another key asked for this call, and it has since been edited or has another business key. Only that key can make it.")
		return errForeignCall
	}
	misfit := slices.ContainsFunc(decision.Events, func(e kernel.Event) bool { return e.Kind == kernel.AnsweredByRefusal })
	switch {
	case k.who.ID == k.run.StartedBy:
	case a.Decision == AdmissionResult:
		a.Result, a.AlreadyMade = json.RawMessage(hiddenResult), false
	case a.Decision == AdmissionRefused && !misfit:
		*a = k.refusal(a.Reason, "This call was not made. Why is not shown, since another key started the run.")
	}
	return nil
}

func (k *adapterKey) refusal(code, message string) Admission {
	return Admission{ID: k.run.ID, Status: k.run.Status, Decision: AdmissionRefused, Reason: code, Message: message, Result: kernel.ToolError(code, message, false)}
}
