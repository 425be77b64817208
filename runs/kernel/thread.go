package kernel

import (
	"iter"
	"slices"

	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/guard"
)

// Thread is one line of a guarded run's history: a chat, a sub-agent or one sample. The loop rules and the default
// step limit apply to each thread by itself. A sub-agent's threads have a child run, and all others share the root.
type Thread struct {
	Loop LoopState `json:"loop"`
	// Steps counts from its start, or from a person's last new message after a finished turn.
	Steps int `json:"steps,omitempty"`
	// Exchanges are its latest requests. It always has one.
	Exchanges []*Exchange `json:"exchanges"`
	// Opening is the History of its first request, and Name the id that the program gives a sub-agent, if it does.
	Opening string `json:"opening,omitempty"`
	Name    string `json:"name,omitempty"`
	// Recounts is set on a thread that was asked to sum up another. It is an Exchange of that one.
	Recounts int `json:"recounts,omitempty"`
	// Context is how its history last began afresh, and Worked is set once it has called a tool since.
	Context Context `json:"context,omitzero"`
	Worked  bool    `json:"worked,omitempty"`
	// Converses is set once it has been shown an answer, so that it is more than a single call.
	Converses bool `json:"converses,omitempty"`
	// Rerun is set when it began like an earlier thread.
	Rerun bool `json:"rerun,omitempty"`
	// StalledAction is the action of the latest turn, if a loop rule tripped on it.
	StalledAction Ref `json:"stalled,omitempty"`
	// Stop is the trip that stopped it, and Lifts counts the stops that were lifted since it last made progress.
	Stop  *Why `json:"stop,omitempty"`
	Lifts int  `json:"lifts,omitempty"`
}

// Context describes a history that begins afresh.
type Context struct {
	// Role is the same for the system prompts of one agent, and Task is a line of what it was asked.
	Role string  `json:"role,omitempty"`
	Task Passage `json:"task,omitzero"`
	// Quotes is set when it opened with an answer.
	Quotes bool `json:"quotes,omitempty"`
}

// Exchange is what a thread remembers of one request, to tell a new one from a retry and from a repeat.
type Exchange struct {
	ID      int    `json:"id"`
	Model   string `json:"model"`
	Prompt  string `json:"prompt,omitempty"`
	History string `json:"history"`
	Agent   string `json:"agent,omitempty"`
	// Role is set if its system prompt may be another agent's than the one before.
	Role string `json:"role,omitempty"`
	// Call is its latest attempt, Attempts how many have failed, and Number its step.
	Call     int `json:"call,omitempty"`
	Attempts int `json:"attempts,omitempty"`
	Number   int `json:"number,omitempty"`
	// Branches counts the further requests that followed its answer, and Cut its own answers that repeated themselves.
	Branches int `json:"branches,omitempty"`
	Cut      int `json:"cut,omitempty"`
	// ByPerson is set when a person said something new in it.
	ByPerson bool `json:"by_person,omitempty"`
	// Interrupts is set when it put a question to an agent that was in the middle of its tool calls.
	Interrupts bool `json:"interrupts,omitempty"`
	// Basis is its own usage, or until that is reported, that of the request which it carries on from.
	Basis *guard.Basis `json:"basis,omitempty"`

	// Answer is the latest one, given At that time. Action sums up its calls, and AskID is the first one's.
	Answer Ref    `json:"answer,omitempty"`
	At     int64  `json:"at,omitempty"`
	Action Ref    `json:"action,omitempty"`
	AskID  string `json:"ask_id,omitempty"`
	// CallDigests stands in for the Answer where that is not stored: its calls, with digests for arguments.
	CallDigests []chat.ToolCall `json:"asked,omitempty"`
	Marks       Marks           `json:"marks,omitzero"`
	// Judged is set once a request has followed the answer, and Passed once such a request was admitted too.
	Judged bool `json:"judged,omitempty"`
	Passed bool `json:"passed,omitempty"`
}

// Marks are hashes by which later requests are known to follow an answer. The gateway makes and compares them.
type Marks struct {
	// Said stands for the answer, and Signs for the history that it answered.
	Said  string `json:"said,omitempty"`
	Signs string `json:"signs,omitempty"`
	// Passages are the parts of it that a fresh context may open with.
	Passages []Passage `json:"passages,omitempty"`
	// Result is a line of the tool's result that the request brought.
	Result Passage `json:"result,omitzero"`
	// Opening is the request's text if it was a fresh context. A program may send that again with more added.
	Opening Passage `json:"opening,omitzero"`
}

// Passage stands for a line of text, whatever its spacing, punctuation and letter case.
type Passage struct {
	Size int    `json:"n"`
	Head uint32 `json:"h"`
	Sum  uint32 `json:"s"`
	// AskID and Tool name the call whose argument has it. Tool is empty for an answer's own text.
	AskID string `json:"ask_id,omitempty"`
	Tool  string `json:"tool,omitempty"`
	// Brief is set on an argument of a word or two, which must stand by itself to count.
	Brief bool `json:"brief,omitempty"`
	// Copied is set when the request had that line too.
	Copied bool `json:"copied,omitempty"`
}

// What the state keeps of threads. One that was dropped begins again from the history in its next request.
const (
	maxExchanges = 4
	// maxThreads bounds a run's threads and, apart from them, the task's sub-agents. maxResting bounds those of each that are done:
	// single calls that have their answer, and sub-agents that are over.
	maxThreads, maxResting = 64, 12
)

// Threads yields a guarded task's threads with their runs. Of each run's, the one that was heard from last comes last.
func (t *Task) Threads() iter.Seq2[*Run, *Thread] {
	return func(yield func(*Run, *Thread) bool) {
		for r := range t.Root.Tree() {
			for _, thread := range r.Threads {
				if !yield(r, thread) {
					return
				}
			}
		}
	}
}

// place is an exchange with its thread and run, or all nil.
type place struct {
	run    *Run
	thread *Thread
	*Exchange
}

// findExchange finds the latest one that matches.
func (t *Task) findExchange(match func(*Exchange) bool) (latest place) {
	for r, thread := range t.Threads() {
		for _, x := range thread.Exchanges {
			if (latest.Exchange == nil || x.ID > latest.ID) && match(x) {
				latest = place{r, thread, x}
			}
		}
	}
	return latest
}

// Thread is the thread that the run last heard from, or nil.
func (r *Run) Thread() *Thread {
	if len(r.Threads) == 0 {
		return nil
	}
	return r.Threads[len(r.Threads)-1]
}

// turnTo makes a thread, new or not, the one that the run last heard from.
func (r *Run) turnTo(t *Thread) {
	r.Threads = append(slices.DeleteFunc(r.Threads, func(other *Thread) bool { return other == t }), t)
}

func (t *Thread) latest() *Exchange { return t.Exchanges[len(t.Exchanges)-1] }

// finishedTurn reports whether an answer came, and asked for no tool.
func (x *Exchange) finishedTurn() bool { return x.Answer != "" && x.Action == "" }

// hadFinishedTurn reports whether the thread's latest answer asked for no tool.
func (t *Thread) hadFinishedTurn() bool {
	for _, x := range slices.Backward(t.Exchanges) {
		if x.Answer != "" {
			return x.finishedTurn()
		}
	}
	return false
}

// fork begins a thread that shares this one's past.
func (t *Thread) fork() *Thread {
	return &Thread{Loop: LoopState{Memory: t.Loop.Memory}, Steps: t.Steps, Opening: t.Opening, Name: t.Name, Context: t.Context, Worked: t.Worked, Rerun: t.Rerun, Lifts: t.Lifts}
}

// beginAfresh notes that the thread's history has begun again from an answer.
func (t *Thread) beginAfresh(q *ModelRequest) {
	t.Context, t.Worked = q.Context, false
	t.Context.Quotes = true
}

// isCalling reports whether a thread of the run has a model call in flight.
func (r *Run) isCalling(t *Thread) bool {
	return slices.ContainsFunc(r.Ops, func(op *Op) bool {
		return isOpenModelCall(op) && slices.ContainsFunc(t.Exchanges, func(x *Exchange) bool { return x.Call == op.Call })
	})
}

// dropOldThreads keeps a run's threads within their bounds.
func (r *Run) dropOldThreads() {
	finished := func(t *Thread) bool {
		return t.Stop == nil && (t.latest().finishedTurn() || t.latest().Passed) && !r.isCalling(t)
	}
	others := r.Threads[:len(r.Threads)-1]
	old := oldest(others, func(t *Thread) bool { return finished(t) && (!t.Converses || t.latest().Interrupts) }, func(t *Thread) bool { return !r.isCalling(t) })
	// A chat's memory is large, and every commit writes it.
	if chats := slices.DeleteFunc(slices.Clone(others), func(t *Thread) bool { return !finished(t) }); old == nil && len(chats) >= 3*maxResting {
		old = chats[0]
	}
	r.Threads = slices.DeleteFunc(r.Threads, func(t *Thread) bool { return t == old })
}

// oldest picks what to drop from a list that has grown too long: one that rests if there is any, or else one that is idle.
func oldest[T any](list []*T, rests, idle func(*T) bool) *T {
	var resting []*T
	for _, item := range list {
		if rests(item) && idle(item) {
			resting = append(resting, item)
		}
	}
	switch {
	case len(resting) >= maxResting, len(resting) > 0 && len(list) >= maxThreads:
		return resting[0]
	case len(list) >= maxThreads && slices.ContainsFunc(list, idle):
		return list[slices.IndexFunc(list, idle)]
	}
	return nil
}
