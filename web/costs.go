package web

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/cost"
	"github.com/dizgin/dizgin/runs/cost/finding"
	"github.com/dizgin/dizgin/web/ui"
)

func (s *site) costRoutes() {
	s.get("/costs", s.showCosts)
	s.get("/costs/export", s.exportCosts)
	s.get("/costs/versions", s.showCostVersions)
	s.get("/compare", s.listComparisons)
	s.get("/compare/{id}", s.showComparison)
	s.get("/limits", s.showLimits)
}

const (
	usualCostDays = 30
	// mostCostDays bounds the chart, which has a point for each.
	mostCostDays = 3660
	mostCostRows = 100
	mostDrivers  = 4
)

// costScope is what the address asks about. Its range has no open end.
type costScope struct {
	cost.Query
	page  *url.URL
	today cost.Day
}

func (s *site) costScope(v *visit) (costScope, error) {
	days, err := cost.ParseDays(v.query("from"), v.query("to"))
	today := cost.DayOf(s.Runs.Now())
	length, _ := strconv.Atoi(v.query("days")) // Anything else is the usual length.
	days.To = cmp.Or(days.To, max(today, days.From))
	days.From = cmp.Or(days.From, max(1, days.To+1-cost.Day(cmp.Or(max(length, 0), usualCostDays))))
	if err == nil && days.Length() > mostCostDays {
		err = problem.New(problem.Invalid, "invalid_query", "This page shows ten years at most. Choose a later first day.")
	}
	return costScope{page: v.r.URL, today: today, Query: cost.Query{
		Source: cost.Source{Tenant: v.query("tenant"), Workflow: v.query("workflow"), Version: v.query("version")},
		Part:   cost.Part{Step: v.query("step"), Model: v.query("model"), Tool: v.query("tool")}, Days: days,
	}}, err
}

// runs links to the runs behind a figure. The pairs narrow them further.
func (c costScope) runs(pairs ...string) string {
	return pathWith("/runs", append(pairs, "tenant", c.Tenant, "workflow", c.Workflow, "version", c.Version, "from", c.From.String(), "to", (c.To+1).String())...)
}

func (c costScope) wasteful(w runs.Waste) string { return c.runs("waste", string(w)) }

// within narrows the scope to one item of a breakdown.
func (c costScope) within(item cost.Item) costScope {
	c.Tenant, c.Workflow, c.Version = cmp.Or(item.Name(cost.Tenant), c.Tenant), cmp.Or(item.Name(cost.Workflow), c.Workflow), cmp.Or(item.Name(cost.Version), c.Version)
	c.Step, c.Model, c.Tool = cmp.Or(item.Name(cost.Step), c.Step), cmp.Or(item.Name(cost.Model), c.Model), cmp.Or(item.Name(cost.Tool), c.Tool)
	return c
}

// at links to a page with the same tenant and range, and with the pairs.
func (c costScope) at(path string, pairs ...string) string {
	asked := c.page.Query()
	return pathWith(path, append(pairs, "tenant", c.Tenant, "days", asked.Get("days"), "from", asked.Get("from"), "to", asked.Get("to"))...)
}

// narrowed is at with every name of the scope.
func (c costScope) narrowed(path string, pairs ...string) string {
	return c.at(path, append(pairs, "workflow", c.Workflow, "version", c.Version, "step", c.Step, "model", c.Model, "tool", c.Tool)...)
}

func (c costScope) period() string {
	if c.To == c.today && c.Length() > 1 {
		return fmt.Sprintf("in the last %d days", c.Length())
	} else if c.Length() == 1 {
		return "on " + c.From.String()
	}
	return fmt.Sprintf("from %s to %s", c.From, c.To)
}

func (c costScope) ranges() (tabs []ui.Tab) {
	for _, days := range []int{7, usualCostDays, 90, 365} {
		query := c.page.Query()
		query.Del("from")
		query.Del("to")
		query.Set("days", strconv.Itoa(days))
		tabs = append(tabs, ui.Tab{Label: fmt.Sprintf("%d days", days), URL: c.page.Path + "?" + query.Encode(), Current: c.To == c.today && c.Length() == days})
	}
	return tabs
}

// costCut is one tab of the breakdown.
type costCut struct {
	name string
	by   []cost.Dimension
}

func costCuts() []costCut {
	return []costCut{
		{"workflow", []cost.Dimension{cost.Workflow}}, {"version", []cost.Dimension{cost.Workflow, cost.Version}}, {"tenant", []cost.Dimension{cost.Tenant}},
		{"model", []cost.Dimension{cost.Model}}, {"step", []cost.Dimension{cost.Workflow, cost.Step}}, {"tool", []cost.Dimension{cost.Tool}},
	}
}

func costCutNamed(name string) costCut {
	return costCuts()[max(0, slices.IndexFunc(costCuts(), func(c costCut) bool { return c.name == name }))]
}

// ofCalls reports whether the rows are parts of tasks, which no list of runs can be narrowed to.
func (c costCut) ofCalls() bool { return c.name == "model" || c.name == "step" || c.name == "tool" }

type costsView struct {
	costScope
	total, before      cost.Figures
	days, rows         []cost.Item
	cut                costCut
	drivers            []cost.Driver
	findings           []finding.Finding
	burns              []cost.Burn
	tenants, workflows []string
}

func (s *site) showCosts(v *visit) error {
	scope, err := s.costScope(v)
	if err != nil {
		return err
	}
	read := func(q cost.Query) (b cost.Breakdown) {
		if err == nil {
			b, err = s.Runs.Costs(v.ctx, v.who, q)
		}
		return b
	}
	now := read(scope.By(cost.Workflow, cost.Version))
	scope.SkipFold = true
	earlier := scope.By(cost.Workflow, cost.Version)
	earlier.Days = scope.Before()
	before := read(earlier)
	view := costsView{costScope: scope, total: now.Total, before: before.Total, cut: costCutNamed(v.query("by")), days: read(scope.By(cost.Date)).Items}
	view.rows = slices.DeleteFunc(read(scope.By(view.cut.by...)).Items, func(item cost.Item) bool {
		return item.Model != nil && *item.Model == "" || item.Tool != nil && *item.Tool == ""
	})
	if err != nil {
		return err
	}
	if view.before.Tasks > 0 {
		view.drivers = cost.Explain(before.Items, now.Items)
	}
	view.tenants, view.workflows = s.costTenants(v), costNames(now.Items, cost.Workflow, scope.Workflow)
	var findingsErr error
	view.findings, findingsErr = s.Runs.Findings(v.ctx, v.who, scope.Query)
	view.burns, err = s.Runs.Burns(v.ctx, v.who, scope.Tenant)
	if err := errors.Join(findingsErr, err); err != nil {
		return err
	}
	view.burns = slices.DeleteFunc(view.burns, func(b cost.Burn) bool { return b.Projected == 0 })
	return v.page(ui.Frame{Title: "Costs", Section: ui.Costs}, costsPage(view))
}

func (s *site) costTenants(v *visit) []string {
	return slices.DeleteFunc(slices.Clone(s.Runs.Config.TenantNames()), func(name string) bool { return !v.who.Sees(name) })
}

// costNames lists a dimension's values for a drop-down, the chosen one among them.
func costNames(items []cost.Item, d cost.Dimension, chosen string) []string {
	names := []string{chosen}
	for _, item := range items[:min(len(items), 10*mostCostRows)] {
		names = append(names, item.Name(d))
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

func (s *site) exportCosts(v *visit) error {
	scope, err := s.costScope(v)
	if err != nil {
		return err
	}
	by := costCutNamed(v.query("by")).by
	if v.query("daily") != "" {
		by = append(by, cost.Date)
	}
	breakdown, err := s.Runs.Costs(v.ctx, v.who, scope.By(by...))
	if err != nil {
		return err
	}
	rows, err := breakdown.CSV(by)
	if err != nil {
		return err
	}
	return v.download(fmt.Sprintf("costs-%s-%s.csv", scope.From, scope.To), "text/csv; charset=utf-8", rows)
}

func (c costsView) answer() string {
	t := c.total
	if t.PerTask == nil {
		return "No task began " + c.period() + "."
	}
	sentence := fmt.Sprintf("A task cost %s %s", t.PerTask.Mean, c.period())
	if t.PerSuccess != nil {
		sentence += fmt.Sprintf(", and each success %s", t.PerSuccess.Mean)
	}
	if t.Waste() == 0 {
		return sentence + fmt.Sprintf(". None of the %s spent was wasted.", t.Cost)
	}
	return sentence + fmt.Sprintf(". Of %s spent, %s (%s) was wasted.", t.Cost, t.Waste(), ui.Percent(t.WasteShare()))
}

func (c costsView) stats() []ui.Stat {
	t := c.total
	spend := ui.Stat{Label: "Spend", Value: t.Cost.String(), Note: ui.Plural(t.Tasks, "task"), URL: c.runs()}
	if c.before.Cost > 0 {
		spend.Note += " · " + costChange(float64(c.before.Cost), float64(t.Cost))
	}
	success := ui.Stat{Label: "Succeeded", Value: ui.Percent(t.SuccessRate()), Note: "of " + ui.Count(t.Succeeded+t.Unsuccessful) + " with an outcome", URL: c.runs("status", "succeeded")}
	if t.Unknown > 0 {
		success.Note += fmt.Sprintf("; %s unknown", ui.Count(t.Unknown))
	}
	return []ui.Stat{
		spend, costStat("Per task", t.PerTask, c.runs()), costStat("Per success", t.PerSuccess, success.URL), success,
		{Label: "Estimated", Value: ui.Percent(t.EstimatedShare()), Note: t.Estimated.String() + " had no reported usage", URL: c.wasteful(runs.EstimatedSpend)},
	}
}

func costStat(label string, a *cost.Amounts, link string) ui.Stat {
	if a == nil {
		return ui.Stat{Label: label, Value: ui.None}
	}
	return ui.Stat{Label: label, Value: a.Mean.String(), Note: fmt.Sprintf("p50 %s · p95 %s", a.P50, a.P95), URL: link}
}

// costChange writes how a figure moved: "up 12%", "3.1×".
func costChange(was, is float64) string {
	switch ratio := is / was; {
	case math.IsNaN(ratio) || math.IsInf(ratio, 0):
		return ui.None
	case ratio >= 2:
		return fmt.Sprintf("%.1f×", ratio)
	case ratio > 1:
		return "up " + ui.Percent(ratio-1)
	case ratio < 1:
		return "down " + ui.Percent(1-ratio)
	}
	return "no change"
}

func costSigned(m money.Micros) string {
	if m > 0 {
		return "+" + m.String()
	}
	return m.String()
}

func costMean(a *cost.Amounts) string {
	if a == nil {
		return ui.None
	}
	return a.Mean.String()
}

func costTimes(f cost.Figures) []string {
	times := cmp.Or(f.RunTime, f.CallTime)
	if times == nil {
		return []string{ui.None, ui.None, ui.None}
	}
	return []string{ui.Millis(times.P50), ui.Millis(times.P95), ui.Millis(times.P99)}
}

func (c costsView) charts() (spend, perTask ui.TimeSeries) {
	spend = ui.TimeSeries{ID: "spend", Label: "Spend by day", Unit: ui.InUSD, Bars: true, Series: []ui.Series{{Name: "Useful"}, {Name: "Wasted", Tone: ui.Warn}}}
	perTask = ui.TimeSeries{ID: "per-task", Label: "Cost per task by day", Unit: ui.InUSD, Series: []ui.Series{{Name: "Per task"}, {Name: "Per success"}}}
	byDay := map[string]cost.Figures{}
	for _, item := range c.days {
		byDay[*item.Day] = item.Figures
	}
	for day := c.From; day <= c.To; day++ {
		f, oneDay := byDay[day.String()], c.costScope
		oneDay.Days = cost.Days{From: day, To: day}
		spend.Points = append(spend.Points, ui.Point{At: day.Start(), URL: oneDay.runs()})
		for i, amount := range []money.Micros{f.Cost - f.Waste(), f.Waste()} {
			spend.Series[i].Values = append(spend.Series[i].Values, amount.USD())
		}
		for i, amounts := range []*cost.Amounts{f.PerTask, f.PerSuccess} {
			mean := math.NaN()
			if amounts != nil {
				mean = amounts.Mean.USD()
			}
			perTask.Series[i].Values = append(perTask.Series[i].Values, mean)
		}
	}
	perTask.Points = spend.Points
	return spend, perTask
}

type costCause struct {
	ui.Link
	detail string
	amount money.Micros
}

func (c costsView) causes() []costCause {
	t := c.total
	cause := func(label string, w runs.Waste, amount money.Micros, detail string) costCause {
		return costCause{ui.Link{Label: label, URL: c.wasteful(w)}, detail, amount}
	}
	return []costCause{
		cause("Loops", runs.LoopWaste, t.Wasted, ui.Tokens(t.WastedTokens)+" tokens after the last progress"),
		cause("Retries", runs.RetryWaste, t.RetryCost, ui.Plural(t.FailedCalls, "attempt")+" brought no answer"),
		cause("Duplicate calls", runs.DuplicateWaste, t.DuplicateCost, fmt.Sprintf("%s of %s", ui.Count(t.DuplicateCalls), ui.Plural(t.ToolCalls, "tool call"))),
		cause("Tasks that did not succeed", runs.UnsuccessfulWaste, t.UnsuccessfulCost, "the rest of what "+ui.Plural(t.Unsuccessful, "task")+" spent"),
	}
}

func (c costsView) driverURL(d cost.Driver) string {
	if d.Version != "" {
		return c.at("/costs/versions", "workflow", d.Workflow, "a", d.Against, "b", d.Version)
	}
	return c.at("/costs", "workflow", d.Workflow, "by", "version")
}

func (c costsView) cutTabs() (tabs []ui.Tab) {
	for _, cut := range costCuts() {
		tabs = append(tabs, ui.Tab{Label: ui.Words(cut.name), URL: ui.With(c.page, "by", cut.name) + "#breakdown", Current: cut.name == c.cut.name})
	}
	return tabs
}

func (c costsView) columns() []ui.Column {
	number := func(label string, optional bool) ui.Column {
		return ui.Column{Label: label, Numeric: true, Optional: optional}
	}
	columns := []ui.Column{
		{Label: ui.Words(c.cut.name), Grow: true}, {Label: "Cost", Numeric: true, Sorted: true}, number("Tasks", false), number("Per task", false), number("Waste", false),
	}
	if c.cut.ofCalls() {
		return append(columns, number("Calls", true), number("Duplicates", true), number("Call p50", true), number("p95", true), number("p99", true))
	}
	return append(columns, number("Per success", true), number("Succeeded", true), number("Duplicates", true), number("Reviewed", true), number("Time p99", true))
}

// rowLink leads to the runs, or for a part of tasks, to the versions that have it, whose rows do.
func (c costsView) rowLink(item cost.Item) (link ui.Link, detail string) {
	link = ui.Link{Label: cmp.Or(item.Name(c.cut.by[len(c.cut.by)-1]), "(unnamed)"), URL: c.within(item).runs()}
	if c.cut.ofCalls() {
		link.URL = c.within(item).narrowed("/costs", "by", "version")
	}
	if len(c.cut.by) > 1 {
		detail = item.Name(cost.Workflow)
	}
	return link, detail
}

func (c costsView) cells(f cost.Figures) []string {
	cells := []string{f.Cost.String(), ui.Count(f.Tasks), costMean(f.PerTask), ui.Percent(f.WasteShare())}
	if c.cut.ofCalls() {
		return slices.Concat(cells, []string{ui.Count(f.ModelCalls + f.ToolCalls), ui.Percent(f.DuplicateRate())}, costTimes(f))
	}
	took := costTimes(cost.Figures{RunTime: f.RunTime})[2]
	return append(cells, costMean(f.PerSuccess), ui.Percent(f.SuccessRate()), ui.Percent(f.DuplicateRate()), ui.Percent(f.ReviewRate()), took)
}

// narrowing lists the filters that have no field of their own, as name and value.
func (c costScope) narrowing() (pairs [][2]string) {
	for _, name := range []string{"version", "step", "model", "tool"} {
		if value := c.page.Query().Get(name); value != "" {
			pairs = append(pairs, [2]string{name, value})
		}
	}
	return pairs
}

// costProse splits a sentence so that every second piece is what stood between backticks.
func costProse(sentence string) []string { return strings.Split(sentence, "`") }
