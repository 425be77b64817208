// Package killswitch owns the kill switches: what one covers, who may set and lift it, its
// history, and the board from which each node checks every call without touching the database.
package killswitch

import (
	"strings"
	"time"

	"github.com/dizgin/dizgin/internal/tools"
)

// Action is what a switch does to the runs that it covers.
type Action string

// The actions.
const (
	Pause Action = "pause"
	Stop  Action = "stop"
)

// Status follows from a switch's times.
type Status string

// The statuses of a switch.
const (
	Active  Status = "active"
	Lifted  Status = "lifted"
	Expired Status = "expired"
)

// Scope is what a switch covers. Tenant, workflow and version narrow it to some runs; a model or a
// tool narrows it to those calls of theirs. No call has both, so naming both covers the calls to either.
type Scope struct {
	Tenant     string `query:"tenant" json:"tenant,omitempty" doc:"Only this tenant's runs."`
	Workflow   string `query:"workflow" json:"workflow,omitempty" doc:"Only this workflow's runs."`
	Version    string `query:"version" json:"version,omitempty" doc:"Only this version of the workflow."`
	Model      string `query:"model" json:"model,omitempty" doc:"Only calls to this model, under any of its names."`
	Tool       string `query:"tool" json:"tool,omitempty" doc:"Only calls to this tool."`
	Everything bool   `query:"everything" json:"everything,omitempty" doc:"Every run. Needed when no other field is set."`
}

// Target is a call, or with neither a model nor a tool, a task as a whole.
type Target struct{ Tenant, Workflow, Version, Model, Tool string }

// Switch is one kill switch. Those in a View are shared and must not be changed.
type Switch struct {
	ID string `json:"id"`
	Scope
	Action     Action    `json:"action" enum:"pause,stop"`
	Reason     string    `json:"reason"`
	Status     Status    `json:"status" enum:"active,lifted,expired"`
	SetAt      time.Time `json:"set_at"`
	SetBy      string    `json:"set_by,omitempty"`
	ExpiresAt  time.Time `json:"expires_at,omitzero" required:"false"`
	LiftedAt   time.Time `json:"lifted_at,omitzero" required:"false"`
	LiftedBy   string    `json:"lifted_by,omitempty"`
	LiftReason string    `json:"lift_reason,omitempty"`
	// CanLift says whether whoever asked for the switch may lift it.
	CanLift bool `json:"can_lift,omitempty"`
	// Warnings is filled in by the service, for whoever sets the switch.
	Warnings []string `json:"warnings,omitempty" doc:"Only when it is set: names that this server does not know, and that may be misspelt."`

	setByTenant bool
}

// Stops reports whether the switch ends runs rather than parking them.
func (s *Switch) Stops() bool { return s.Action == Stop }

func (s *Switch) expired(now time.Time) bool {
	return !s.ExpiresAt.IsZero() && !now.Before(s.ExpiresAt)
}

// WholeRuns reports whether the scope covers runs whatever they call.
func (s Scope) WholeRuns() bool { return s.Model == "" && s.Tool == "" }

// Describe gives the scope as a phrase, such as "calls to refund by tenant acme".
func (s Scope) Describe() string {
	var calls, runs []string
	if s.Model != "" {
		calls = append(calls, "model "+s.Model)
	}
	if s.Tool != "" {
		calls = append(calls, "tool "+s.Tool)
	}
	if s.Version != "" {
		runs = append(runs, "version "+s.Version)
	}
	if s.Workflow != "" {
		runs = append(runs, "workflow "+s.Workflow)
	}
	if s.Tenant != "" {
		runs = append(runs, "tenant "+s.Tenant)
	}
	switch what, whose := strings.Join(calls, " or "), strings.Join(runs, " of "); {
	case what == "" && whose == "":
		return "everything"
	case what == "":
		return whose
	case whose == "":
		return what
	default:
		return what + " in " + whose
	}
}

// covers is the one matcher, for previews and enforcement alike.
func (s Scope) covers(t Target, sameModel func(switchName, model string) bool) bool {
	if !within(s.Tenant, t.Tenant) || !within(s.Workflow, t.Workflow) || !within(s.Version, t.Version) {
		return false
	}
	return s.WholeRuns() ||
		s.Tool != "" && tools.IsCalled(s.Tool, t.Tool) ||
		s.Model != "" && t.Model != "" && sameModel(s.Model, t.Model)
}

func within(named, value string) bool { return named == "" || named == value }
