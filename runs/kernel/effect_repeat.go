package kernel

import (
	"fmt"
	"slices"
)

// A write is not made twice by accident. A run remembers its agent's latest writes, for a model that asks
// again, and all the writes since its latest agent step began, for when that work is done over.

// PastWrite is a write that happened. Step is the workflow's tool step that made it, if no agent did,
// and Turn the latest of the run's steps to ask for it.
type PastWrite struct {
	Outcome
	Step string `json:"step,omitempty"`
	Turn int    `json:"turn,omitempty"`
}

// waitsForTwin holds a call back while the same call, earlier in the turn, is under way. That result may answer it too.
func (r *Run) waitsForTwin(op *Op, tool ToolFacts) bool {
	return (tool.Cache || tool.Writes && !tool.Repeatable) && slices.ContainsFunc(r.Ops[:slices.Index(r.Ops, op)], func(twin *Op) bool {
		return twin.Kind == ToolOp && twin.Phase != Done && !twin.isGated() && !twin.awaitsClient() && twin.Name == op.Name && twin.Args == op.Args
	})
}

// answerFromMemory answers a cached read, or a write that is not to be repeated.
func (d *decider) answerFromMemory(r *Run, op *Op, tool ToolFacts) bool {
	if tool.Cache && !tool.Writes {
		result, ok := lookUp(r.CachedReads, op.signature())
		if ok {
			d.countTool(r, op, tool, false)
			d.openCall(op)
			d.charge(r, op, Charge{Tool: op.Name, Duplicate: op.Duplicate, Cached: true})
			d.answerLocally(r, op, AnsweredByCache, result, false)
		}
		return ok
	}
	if !tool.Writes || tool.Repeatable || op.Intent != nil {
		return false
	}
	result, ok := r.takeKeptWrite(op)
	if ok {
		d.addStepWrite(r, op, result)
	} else if !op.isStep() {
		result, ok = r.recentWrite(op)
	}
	if ok {
		r.addRecentWrite(op, result)
		d.answerFromEarlierCall(r, op, tool, result)
	}
	return ok
}

// answerFromEarlierCall gives a write the result that it had before. An agent is told so.
func (d *decider) answerFromEarlierCall(r *Run, op *Op, tool ToolFacts, result Ref) {
	d.countTool(r, op, tool, false)
	if !op.isStep() {
		result = d.payloads.Put(fmt.Appendf(nil,
			`{"note":"This call was already made, and was not repeated. This is its recorded result.","result":%s}`, AsJSON(d.payloads.Get(result))))
	}
	op.AlreadyMade = true
	d.answerLocally(r, op, AnsweredByEarlierCall, result, false)
}

func (r *Run) recentWrite(op *Op) (Ref, bool) {
	call := op.signature()
	if i := slices.IndexFunc(r.RecentWrites, func(m PastWrite) bool { return m.Call == call }); i >= 0 {
		return r.RecentWrites[i].Result, true
	}
	return "", false
}

// rememberWrite notes a write that has happened. It displaces those that this turn has not
// asked for, since an older write may be made again on purpose, to undo a later one.
func (d *decider) rememberWrite(r *Run, op *Op) {
	d.addStepWrite(r, op, op.Result)
	if op.isStep() {
		return
	}
	r.RecentWrites = slices.DeleteFunc(r.RecentWrites, func(m PastWrite) bool {
		return m.Turn != r.Steps && !slices.ContainsFunc(r.Ops, func(asked *Op) bool { return asked.signature() == m.Call })
	})
	r.addRecentWrite(op, op.Result)
}

func (r *Run) addRecentWrite(op *Op, result Ref) {
	if op.isStep() {
		return
	}
	call := op.signature()
	others := slices.DeleteFunc(r.RecentWrites, func(m PastWrite) bool { return m.Call == call })
	r.RecentWrites = appendBounded(others, maxCallsPerTurn, PastWrite{Outcome: Outcome{call, result}, Turn: r.Steps})
}

// addStepWrite adds a write to the StepWrites of the run and of each ancestor that could start its work over.
func (d *decider) addStepWrite(r *Run, op *Op, result Ref) {
	for owner := r; owner != nil; owner = owner.parent {
		if owner.Conversation == nil && owner.AgentStep == "" {
			continue
		}
		made := PastWrite{Outcome: Outcome{op.signature(), result}}
		if op.isStep() {
			made.Step = r.Step
		}
		owner.StepWrites = pushChain(d.payloads, owner.StepWrites, made)
	}
}

// keepWrites hands one run's writes to the run that will start its work over, so that they are not made again.
func (d *decider) keepWrites(from, to *Run) {
	to.KeptWrites, from.StepWrites = append(to.KeptWrites, readChain[PastWrite](d, from.StepWrites)...), ""
}

// takeKeptWrite gives the result that a write had before its work was started over. Each is given once.
// A tool step is compared with its own last write alone, which a write with other arguments replaces.
func (r *Run) takeKeptWrite(op *Op) (Ref, bool) {
	for owner := r; owner != nil; owner = owner.parent {
		i := slices.IndexFunc(owner.KeptWrites, func(m PastWrite) bool {
			if op.isStep() {
				return m.Step == r.Step
			}
			return m.Step == "" && m.Call == op.signature()
		})
		if i >= 0 {
			kept := owner.KeptWrites[i]
			owner.KeptWrites = slices.Delete(owner.KeptWrites, i, i+1)
			return kept.Result, kept.Call == op.signature()
		}
	}
	return "", false
}
