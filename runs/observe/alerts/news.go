package alerts

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/review"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/store"
)

// news is all that a destination learns of a review item, of a run's end, or of a burst of either. It holds ids, names, codes and figures.
// A run's name and message, a subject, a note, and an agent's name, which the gateway may take from a prompt, are left out on purpose.
type news struct {
	// ID is the item's or the run's. A burst of several has none.
	ID       string `json:"id,omitempty"`
	Count    int64  `json:"count"`
	Tenant   string `json:"tenant"`
	Workflow string `json:"workflow,omitempty"`
	Version  string `json:"version,omitempty"`
	Run      string `json:"run,omitempty"`
	Kind     string `json:"kind"`
	Status   string `json:"status,omitempty"`
	// Statuses counts the events of a burst.
	Statuses map[string]int64 `json:"statuses,omitempty"`

	Risk      string    `json:"risk,omitempty"`
	Cause     string    `json:"cause,omitempty"`
	Step      string    `json:"step,omitempty"`
	Tool      string    `json:"tool,omitempty"`
	Question  string    `json:"question,omitempty"`
	DueAt     time.Time `json:"due_at,omitzero"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	By        string    `json:"by,omitempty"`

	Reason string        `json:"reason,omitempty"`
	Usage  *kernel.Usage `json:"usage,omitempty"`

	At time.Time `json:"at"`
}

func newsOfItem(i *review.Item) (config.Event, news) {
	n := news{
		ID: i.ID, Count: 1, Tenant: i.Tenant, Workflow: i.Workflow, Version: i.WorkflowVersion, Run: i.Task, Kind: string(i.Kind), Status: string(i.Status),
		Risk: string(i.Risk), Cause: i.Cause, Step: i.Step, Tool: i.Tool, Question: i.Title,
	}
	if i.Outcome != nil {
		n.At, n.By = i.Outcome.At, i.Outcome.By
		return config.ReviewClosed, n
	}
	n.At, n.DueAt, n.ExpiresAt = i.OpenedAt, i.DueAt, i.ExpiresAt
	return config.ReviewOpened, n
}

func newsOfEnd(c *store.Commit, end *kernel.Event) news {
	return news{
		ID: c.ID, Count: 1, Tenant: c.Tenant, Workflow: c.Workflow, Version: c.Version, Run: c.ID, Kind: string(c.Root.Kind), Status: end.Status,
		Reason: end.Reason, Usage: &c.Root.Usage, At: time.UnixMilli(c.At).UTC(),
	}
}

// wording is how people read a notice. Link is a path.
type wording struct {
	Title   string `json:"title"`
	Message string `json:"message"`
	Link    string `json:"link"`
}

func (n news) wording(event config.Event) wording {
	where := "Tenant " + n.Tenant
	if n.Workflow != "" {
		where += ", workflow " + n.Workflow
	}
	where += "."
	count, queue := humanize.Comma(n.Count), []string{"tenant", n.Tenant, "workflow", n.Workflow, "run", n.Run, "kind", n.Kind, "cause", n.Cause}
	things := "records"
	if n.Kind != string(kernel.RecordItem) {
		things = "writes in doubt"
	}
	switch {
	case event == config.RunEnded && n.Count > 1:
		return wording{fmt.Sprintf("%s runs %s", count, pastTense(n.Status)), where, link("/runs", "tenant", n.Tenant, "workflow", n.Workflow, "kind", n.Kind, "status", n.Status)}
	case event == config.RunEnded:
		title := fmt.Sprintf("A run of %s %s", n.Workflow, pastTense(n.Status))
		if kernel.Status(n.Status).Resumable() {
			title += ": " + strings.ReplaceAll(n.Reason, "_", " ")
		}
		return wording{title, fmt.Sprintf("%s It cost %s.", where, n.Usage.Cost), "/runs/" + n.ID}
	case event == config.ReviewOpened && n.Count > 1:
		return wording{fmt.Sprintf("%s %s wait for review", count, things), fmt.Sprintf("%s The first is due by %s.", where, clockTime(n.DueAt)), link("/reviews", queue...)}
	case event == config.ReviewOpened:
		return wording{"To decide: " + n.Question, fmt.Sprintf("%s It is of %s risk, and due by %s.", where, n.Risk, clockTime(n.DueAt)), "/reviews/" + n.ID}
	case n.Count > 1:
		var outcomes []string
		for _, status := range slices.Sorted(maps.Keys(n.Statuses)) {
			outcomes = append(outcomes, humanize.Comma(n.Statuses[status])+" "+status)
		}
		return wording{fmt.Sprintf("%s %s were closed: %s", count, things, strings.Join(outcomes, ", ")), where, link("/reviews", append(queue, "status", "closed")...)}
	}
	outcome := strings.ToUpper(n.Status[:1]) + n.Status[1:]
	if n.By != "" {
		outcome += " by " + n.By
	}
	return wording{outcome + ": " + n.Question, where, "/reviews/" + n.ID}
}

func pastTense(status string) string {
	return cmp.Or(map[kernel.Status]string{kernel.Cancelled: "got cancelled", kernel.Ended: "went quiet"}[kernel.Status(status)], status)
}
