package web

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/guard"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/web/ui"
)

func (s *site) runListRoutes() {
	s.get("/runs", s.listRuns)
	s.post("/runs/cancel", s.cancelRuns)
}

type runList struct {
	listing.Page[runs.Run]
	url                *url.URL
	tenants, workflows []string
	mayCancel          bool
	failure            string
}

func (s *site) listRuns(v *visit) error {
	list := runList{url: v.r.URL, mayCancel: v.who.Can(auth.ControlRuns)}
	if name := strings.TrimSpace(v.query("name")); name != "" && !v.background() {
		if run, err := s.Runs.Summary(v.ctx, v.who, name); err == nil {
			return v.redirect(runURL(run.ID), "")
		}
	}
	filter, err := s.runFilter(v)
	if err == nil {
		list.Page, err = s.Runs.List(v.ctx, v.who, filter)
	}
	if list.failure = v.refused(err); err != nil && list.failure == "" {
		return err
	}
	workflows, err := s.Runs.Workflows(v.ctx, v.who)
	if err != nil {
		return err
	}
	for _, w := range workflows {
		list.workflows = append(list.workflows, w.Name)
	}
	if v.who.Tenant == "" {
		list.tenants = s.Runs.Config.TenantNames()
	}
	return v.page(ui.Frame{Title: "Runs", Section: ui.Runs, Scripts: []string{"js/pages/runs.js"}}, runListPage(list))
}

func (s *site) runFilter(v *visit) (f runs.Filter, err error) {
	text := func(name string) string { return strings.TrimSpace(v.query(name)) }
	f = runs.Filter{
		Tenant: text("tenant"), Workflow: text("workflow"), Version: text("version"), Reason: text("reason"), Name: text("name"),
		StartedBy: text("started_by"), Status: kernel.Status(text("status")), Kind: kernel.Kind(text("kind")),
		WaitsOn: kernel.Wait(text("waits_on")), Waste: runs.Waste(text("waste")), Paging: v.paging(),
	}
	if f.From, err = runTime("from", text("from")); err != nil {
		return f, err
	}
	if since := text("since"); since != "" {
		i := slices.IndexFunc(runPeriods(), func(p runPeriod) bool { return p.Value == since })
		if i < 0 {
			return f, problem.New(problem.Invalid, "invalid_filter", "since is %q. Choose a period from the list, or use from and to.", since)
		}
		if from := s.Runs.Now().Add(-runPeriods()[i].length); from.After(f.From) {
			f.From = from
		}
	}
	f.To, err = runTime("to", text("to"))
	return f, err
}

func runTime(name, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, nil
		}
	}
	return time.Time{}, problem.New(problem.Invalid, "invalid_filter", "%s is %q. Write a day like 2027-01-31, or a time like 2027-01-31T09:00:00Z.", name, text)
}

type runPeriod struct {
	ui.Option
	length time.Duration
}

func runPeriods() []runPeriod {
	const day = 24 * time.Hour
	return []runPeriod{
		{ui.Option{Value: "15m", Label: "Last 15 minutes"}, 15 * time.Minute},
		{ui.Option{Value: "1h", Label: "Last hour"}, time.Hour},
		{ui.Option{Value: "24h", Label: "Last 24 hours"}, day},
		{ui.Option{Value: "7d", Label: "Last 7 days"}, 7 * day},
		{ui.Option{Value: "30d", Label: "Last 30 days"}, 30 * day},
	}
}

func (l runList) periods() []ui.Option {
	options := ui.Options("Any time")
	for _, p := range runPeriods() {
		options = append(options, p.Option)
	}
	return options
}

func (l runList) field(label, name string) ui.Field {
	return ui.Field{Label: label, Name: name, Value: l.url.Query().Get(name)}
}

// choices lists a filter's usual values, and the one in the address if that is another.
func (l runList) choices(name string, label func(string) string, values ...string) []ui.Option {
	if current := l.url.Query().Get(name); current != "" && !slices.Contains(values, current) {
		values = append(slices.Clip(values), current)
	}
	options := ui.Options("Any", values...)
	for i := 1; i < len(options) && label != nil; i++ {
		options[i].Label = label(options[i].Value)
	}
	return options
}

func (l runList) reasons() []ui.Option {
	var reasons []string
	for _, reason := range guard.Reasons() {
		reasons = append(reasons, string(reason))
	}
	return l.choices("reason", ui.Words, append(reasons,
		kernel.ReasonKillSwitch, kernel.ReasonApproval, kernel.ReasonReview, kernel.ReasonEffectUnknown, kernel.ReasonRejected,
		kernel.ReasonReviewExpired, kernel.ReasonQueueFull, kernel.ReasonUnreviewed, kernel.ReasonContract, kernel.ReasonMergeMismatch,
		kernel.ReasonExpression, kernel.ReasonModelFailed, kernel.ReasonToolFailed)...)
}

func (l runList) waits() []ui.Option {
	return l.choices("waits_on", func(on string) string { return ui.Words(waitPhrase(kernel.Wait(on))) },
		string(kernel.OnPerson), string(kernel.OnSwitch), string(kernel.OnRetry), string(kernel.OnBudget), string(kernel.OnEffect))
}

// waitPhrase completes "Waiting on".
func waitPhrase(on kernel.Wait) string {
	return cmp.Or(map[kernel.Wait]string{
		kernel.OnPerson: "a person", kernel.OnSwitch: "a kill switch", kernel.OnRetry: "a retry",
		kernel.OnBudget: "reserved budget", kernel.OnEffect: "another run's effect",
	}[on], string(on))
}

func (l runList) statusTabs() []ui.Tab {
	current := l.url.Query().Get("status")
	tabs := []ui.Tab{{Label: "All", URL: ui.With(l.url, "status", ""), Current: current == ""}}
	for _, status := range []kernel.Status{
		kernel.Running, kernel.Waiting, kernel.Stopped, kernel.Failed, kernel.Succeeded, kernel.Cancelled, kernel.Ended, kernel.Queued,
	} {
		tabs = append(tabs, ui.Tab{Label: ui.Words(string(status)), URL: ui.With(l.url, "status", string(status)), Current: current == string(status)})
	}
	return tabs
}

// linkedFilters are those that other pages' links set, and that have no field here.
func (l runList) linkedFilters() (set []ui.Field) {
	for _, f := range []ui.Field{l.field("From", "from"), l.field("Before", "to"), l.field("Started by", "started_by"), l.field("Waste", "waste")} {
		if f.Value != "" {
			set = append(set, f)
		}
	}
	return set
}

func (l runList) columns() []ui.Column {
	columns := []ui.Column{
		{Label: "Run"}, {Label: "Status"}, {Label: "Why", Grow: true}, {Label: "Tenant", Optional: true},
		{Label: "Steps", Numeric: true, Optional: true}, {Label: "Tokens", Numeric: true, Optional: true}, {Label: "Cost", Numeric: true},
		{Label: "Took", Numeric: true, Optional: true}, {Label: "Started", Numeric: true},
	}
	if l.mayCancel {
		return slices.Insert(columns, 0, ui.Column{Label: "Choose", Unnamed: true})
	}
	return columns
}

// runTitle is a run's workflow. Gateway traffic need not name one.
func runTitle(run runs.Run) string { return cmp.Or(run.Label, run.Workflow, run.Name, "Guarded run") }

// runCause is the reason of a run in a few words, or "".
func runCause(run runs.Run) string {
	switch {
	case run.Status == kernel.Waiting && run.WaitsOn == kernel.OnPerson:
		return "Waiting on a person: " + strings.ToLower(ui.Words(run.Reason))
	case run.Status == kernel.Waiting:
		return "Waiting on " + waitPhrase(run.WaitsOn)
	case run.Reason == "" && run.Streak > 0 && !run.Status.Over():
		return ui.Plural(run.Streak, "step") + " without progress"
	}
	return ui.Words(run.Reason)
}

// cancelRuns goes on past a run that has ended since it was chosen.
func (s *site) cancelRuns(v *visit) error {
	form, err := v.form()
	if err != nil {
		return err
	}
	ids := form["run"]
	if len(ids) > listing.MaxLimit {
		return problem.New(problem.TooLarge, "too_many_runs", "At most %d runs can be cancelled at once. A kill switch stops any number.", listing.MaxLimit)
	}
	over := 0
	for _, id := range ids {
		if _, err := s.Runs.Cancel(v.ctx, v.who, id, form.Get("reason")); problem.Is(err, problem.Conflict) {
			over++
		} else if err != nil {
			return err
		}
	}
	flash := fmt.Sprintf("Cancelled %s.", ui.Plural(len(ids)-over, "run"))
	if over > 0 {
		flash += fmt.Sprintf(" %s had already ended.", ui.Count(over))
	}
	return v.redirect(localPath(cmp.Or(form.Get("next"), "/runs")), flash)
}
