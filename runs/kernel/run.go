package kernel

import (
	"iter"
	"slices"
)

// Status is where a run stands.
type Status string

const (
	Queued    Status = "queued"
	Running   Status = "running"
	Waiting   Status = "waiting"
	Succeeded Status = "succeeded"
	Stopped   Status = "stopped"
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
	Ended     Status = "ended"
)

// Open reports whether the run is still under way.
func (s Status) Open() bool { return s == Queued || s == Running || s == Waiting }

// Over reports whether the run does nothing more unless it is resumed or reopened.
func (s Status) Over() bool { return !s.Open() }

// Resumable reports whether the run ended short of its result, and may be taken up again.
func (s Status) Resumable() bool { return s == Stopped || s == Failed }

// Unsuccessful reports whether the run is known to have ended without its result.
func (s Status) Unsuccessful() bool { return s.Resumable() || s == Cancelled }

// AllStatuses lists the statuses in the order of a run's life.
var AllStatuses = []Status{Queued, Running, Waiting, Succeeded, Stopped, Failed, Cancelled, Ended}

// Statuses lists those for which a rule holds, such as Status.Open.
func Statuses(holds func(Status) bool) []Status {
	return slices.DeleteFunc(slices.Clone(AllStatuses), func(s Status) bool { return !holds(s) })
}

// Kind says how a run came to be.
type Kind string

// The kinds of run. Hosted and Guarded are roots.
const (
	Hosted   Kind = "hosted"
	Guarded  Kind = "guarded"
	Branch   Kind = "branch"
	Shard    Kind = "shard"
	Delegate Kind = "delegate"
)

// Run is the root of a task or one of its children. The step limit and the loop rules apply to each run by itself.
type Run struct {
	ID     string `json:"id"`
	Kind   Kind   `json:"kind"`
	Label  string `json:"label,omitempty"`
	Depth  int    `json:"depth,omitempty"`
	Status Status `json:"status"`
	Why    *Why   `json:"why,omitempty"`
	// ChangedAt is when Status last changed.
	CreatedAt int64 `json:"created_at"`
	ChangedAt int64 `json:"changed_at"`
	Input     Ref   `json:"input,omitempty"`
	// Output is the result, or until there is one, the latest answer or step output.
	Output Ref `json:"output,omitempty"`

	// Usage covers the run's children; Steps is its own count.
	Usage     Usage `json:"usage"`
	Steps     int   `json:"steps,omitempty"`
	ElapsedMs int64 `json:"elapsed_ms,omitempty"`

	Step         string        `json:"step,omitempty"`
	Ops          []*Op         `json:"ops,omitempty"`
	Conversation *Conversation `json:"talk,omitempty"`
	FanOut       *FanOut       `json:"fan,omitempty"`
	// CameBy is the edge by which the run reached Step; it is reported once the target's context is known.
	CameBy *Edge `json:"came,omitempty"`
	// AgentStep is the latest step with an agent, which "ask again" returns to. TaskRecordBefore is the task record as that step found it.
	AgentStep        string         `json:"asked,omitempty"`
	TaskRecordBefore map[string]Ref `json:"before,omitempty"`
	Visits           map[string]int `json:"visits,omitempty"`
	// FieldWrites holds a child's changes to the task record until its parent joins it.
	FieldWrites []FieldWrite `json:"written,omitempty"`

	// In a guarded task each of the Threads has its own LoopState, and the root's follows only projections.
	Loop    LoopState `json:"watch"`
	Threads []*Thread `json:"threads,omitempty"`
	// Speaker is the agent of a guarded run's latest request. PendingHandoff is a handoff that a model asked for,
	// which is reported once the target's context is known.
	Speaker        string `json:"speaker,omitempty"`
	PendingHandoff *Event `json:"handed,omitempty"`
	// These answer a repeated read, write or failed delegation without making the call again.
	CachedReads       []Outcome   `json:"cached,omitempty"`
	RecentWrites      []PastWrite `json:"wrote,omitempty"`
	FailedDelegations []Outcome   `json:"declined,omitempty"`
	// StepWrites is a chain of the writes that the run and its descendants made since AgentStep or the delegation began.
	// When that work starts over they move to KeptWrites, so that they are not made again.
	StepWrites Ref         `json:"made,omitempty"`
	KeptWrites []PastWrite `json:"kept,omitempty"`

	// Hold is a trip that a person has yet to decide on. Ending is an end that waits for open calls,
	// whose results are already paid for. Either keeps the run and its descendants from starting anything.
	Hold   *Hold   `json:"hold,omitempty"`
	Ending *Ending `json:"ending,omitempty"`

	parent *Run
}

// Outcome pairs the exact signature of a call with what came of it.
type Outcome struct {
	Call   Ref `json:"call"`
	Result Ref `json:"result,omitempty"`
}

func lookUp(outcomes []Outcome, call Ref) (Ref, bool) {
	for i := len(outcomes) - 1; i >= 0; i-- {
		if outcomes[i].Call == call {
			return outcomes[i].Result, true
		}
	}
	return "", false
}

// Ending is a status that a run is about to take.
type Ending struct {
	Status Status `json:"status"`
	Why    *Why   `json:"why"`
}

// Parent is nil for a root.
func (r *Run) Parent() *Run { return r.parent }

// Tree yields the run and then its open descendants. A task that has not started has a nil root, and no runs.
func (r *Run) Tree() iter.Seq[*Run] {
	return func(yield func(*Run) bool) {
		if r != nil {
			r.walk(yield)
		}
	}
}

func (r *Run) walk(yield func(*Run) bool) bool {
	if !yield(r) {
		return false
	}
	for _, op := range r.Ops {
		if op.Child != nil && !op.Child.walk(yield) {
			return false
		}
	}
	return true
}

// has reports whether any op of the run or its descendants matches.
func (r *Run) has(match func(*Op) bool) bool {
	for _, op := range r.Ops {
		if match(op) || op.Child != nil && op.Child.has(match) {
			return true
		}
	}
	return false
}

// halted reports whether the run or an ancestor is held, ending or over, so that it may start nothing.
func (r *Run) halted() bool {
	for ; r != nil; r = r.parent {
		if r.Hold != nil || r.Ending != nil || r.Status.Over() {
			return true
		}
	}
	return false
}
