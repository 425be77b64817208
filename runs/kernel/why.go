package kernel

import "github.com/dizgin/dizgin/runs/guard"

// Why explains a status.
type Why struct {
	Reason string `json:"reason"`
	// Message is a sentence with the figures. Text from records, models and tools goes in Detail,
	// which only roles that may read payloads see.
	Message string `json:"message"`
	Detail  string `json:"detail,omitempty"`
	On      Wait   `json:"on,omitempty"`
	// Switch is the id of the kill switch that paused or stopped the run.
	Switch string `json:"switch,omitempty"`
}

// Wait is what a waiting run waits on.
type Wait string

// What a run can wait on.
const (
	OnPerson Wait = "person"
	OnSwitch Wait = "switch"
	OnEffect Wait = "effect" // another run's call with the same business key
	OnBudget Wait = "budget" // other calls' reservations
	OnRetry  Wait = "retry"
)

// The reasons that are not the guard's.
const (
	ReasonKillSwitch      = "kill_switch"
	ReasonCancelled       = "cancelled"
	ReasonContract        = "contract_violation"
	ReasonMergeMismatch   = "merge_mismatch"
	ReasonInvalidInput    = "invalid_input"
	ReasonExpression      = "expression_failed"
	ReasonModelFailed     = "model_failed"
	ReasonToolFailed      = "tool_failed"
	ReasonApproval        = "approval"
	ReasonRuleFailed      = "rule_failed"
	ReasonContractChanged = "tool_contract_changed"
	ReasonKeyConflict     = "business_key_conflict"
	ReasonKeyInUse        = "business_key_in_use"
	ReasonEffectUnknown   = "effect_unknown"
	ReasonRestored        = "restored_backup"
	ReasonRejected        = "rejected"
	ReasonReview          = "review"
	ReasonReviewExpired   = "review_expired"
	ReasonQueueFull       = "review_queue_full"
	ReasonUnreviewed      = "unreviewed"
	ReasonRetry           = "retry"
	ReasonReservations    = "open_reservations"
)

// FailsAgain reports whether a run that ended for that reason must not be resumed. Resuming would redo the step,
// which may have written, only to fail in the same place.
func FailsAgain(reason string) bool { return reason == ReasonExpression }

func whyOf(trip *guard.Trip) *Why { return &Why{Reason: string(trip.Reason), Message: trip.Message} }
