package review

import (
	"fmt"
	"slices"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/runs/kernel"
)

// Option is a command that an item takes, with a label that names its outcome.
type Option struct {
	Action kernel.Action `json:"action" enum:"approve,edit,reject,retry"`
	Label  string        `json:"label"`
}

func options(a *kernel.Item) []Option {
	var approve, edit, reject, retry string
	switch {
	case a.Kind == kernel.RecordItem:
		approve, edit, reject, retry = "Keep this answer", "Use my answer", "Mark it rejected", "Label it again"
	case a.Kind == kernel.BreakerItem:
		approve, edit = "Go on"+extension(a.Extension), "Go on with my changes"
		reject, retry = "Stop the run", "Redo the step afresh"+extension(a.Extension)
	case a.Why.Reason == kernel.ReasonRestored:
		approve, edit = "It was made", "It was made, with this result"
		reject, retry = "It was not made; do not make it", "It was not made; make it now"
	case a.Kind == kernel.EffectItem:
		approve, edit = "It went through", "It went through, with this result"
		reject, retry = "It did not go through", "Send it again, with the same key"
	case a.InCode:
		approve, edit, reject = "Run this code as shown", "Run my code", "Do not run this code"
	case a.Tool != "":
		approve, edit = "Call "+a.Tool+" as shown", "Call "+a.Tool+" with my arguments"
		reject, retry = "Do not call "+a.Tool, "Ask the agent again"
	default:
		approve, edit, reject, retry = "Go on with this value", "Go on with my value", "Refuse this value", "Ask the agent again"
	}
	all := []Option{{kernel.Approve, approve}, {kernel.Edit, edit}, {kernel.Reject, reject}, {kernel.Retry, retry}}
	if a.NoRetry {
		return all[:3]
	}
	return all
}

func (i *Item) takes(action kernel.Action) bool {
	return slices.ContainsFunc(options(&i.asked), func(o Option) bool { return o.Action == action })
}

// extension states the limit that going on raises. A loop rule raises none: its count starts again.
func extension(to limits.Limits) string {
	switch {
	case to.CostUSD != 0:
		return " with " + money.FromUSD(to.CostUSD).String()
	case to.Deadline != 0:
		return " with " + shortDuration(to.Deadline)
	case to.Tokens != 0:
		return fmt.Sprintf(" with %d tokens", to.Tokens)
	case to.Steps != 0:
		return fmt.Sprintf(" with %d steps", to.Steps)
	case to.ToolCalls != 0:
		return fmt.Sprintf(" with %d tool calls", to.ToolCalls)
	case to.Effects != 0:
		return fmt.Sprintf(" with %d writes", to.Effects)
	case to.Handoffs != 0:
		return fmt.Sprintf(" with %d handoffs", to.Handoffs)
	case to.Depth != 0:
		return fmt.Sprintf(" with a depth of %d", to.Depth)
	}
	return " with the same limits"
}

func statusAfter(action kernel.Action) Status {
	return map[kernel.Action]Status{
		kernel.Approve: Approved, kernel.Edit: Edited, kernel.Reject: Rejected, kernel.Retry: Retried, kernel.Expire: Expired,
	}[action]
}

func (i *Item) outcomeLabel(status Status) string {
	for _, option := range options(&i.asked) {
		if statusAfter(option.Action) == status {
			return option.Label
		}
	}
	if status == Expired {
		return "Nobody decided in time"
	}
	return "The run stopped waiting"
}
