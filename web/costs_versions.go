package web

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/cost"
	"github.com/dizgin/dizgin/runs/workflow"
	"github.com/dizgin/dizgin/web/ui"
)

type costVersionsView struct {
	costScope
	// versions are the workflow's, in the order of their first day in the range.
	versions []string
	a, b     cost.Item
	// models are what each version spent on each, and diff is how their texts differ, if the reader may see those.
	models []cost.Item
	diff   string
}

func (s costPages) showCostVersions(v *visit) error {
	scope, err := s.costScope(v)
	if err != nil {
		return err
	}
	scope.Version, scope.Part = "", cost.Part{}
	every := scope.By(cost.Workflow, cost.Version)
	every.Workflow = ""
	all, err := s.costs.Breakdown(v.ctx, v.who, every)
	if err != nil {
		return err
	}
	scope.Workflow, scope.SkipUpdate = cmp.Or(scope.Workflow, dearestWithVersions(all.Items)), true
	days, err := s.costs.Breakdown(v.ctx, v.who, scope.By(cost.Version, cost.Date))
	if err != nil {
		return err
	}
	scope.workflows = costNames(all.Items, cost.Workflow, scope.Workflow)
	shown := costVersionsView{costScope: scope}
	items := map[string]cost.Item{}
	for _, item := range all.Items {
		if item.Name(cost.Workflow) == scope.Workflow {
			items[*item.Version] = item
		}
	}
	for _, day := range days.Items {
		if _, known := items[*day.Version]; known && len(shown.versions) < 10*mostCostRows && !slices.Contains(shown.versions, *day.Version) {
			shown.versions = append(shown.versions, *day.Version)
		}
	}
	if last := len(shown.versions) - 1; last > 0 {
		// A guarded program may name no version, so an empty one can be asked for.
		chosen := func(field, usual string) cost.Item {
			if item, known := items[v.query(field)]; known && v.r.URL.Query().Has(field) {
				return item
			}
			return items[usual]
		}
		shown.a, shown.b = chosen("a", shown.versions[last-1]), chosen("b", shown.versions[last])
		if err := s.explainVersions(v, &shown); err != nil {
			return err
		}
	}
	return v.page(ui.Frame{Title: "Versions", Section: ui.Costs}, costVersionsPage(shown))
}

func (s costPages) explainVersions(v *visit, shown *costVersionsView) error {
	models, err := s.costs.Breakdown(v.ctx, v.who, shown.By(cost.Version, cost.Model))
	if err != nil {
		return err
	}
	shown.models = slices.DeleteFunc(models.Items, func(item cost.Item) bool {
		return *item.Version != *shown.a.Version && *item.Version != *shown.b.Version
	})
	var texts []*workflow.Workflow
	for _, version := range []string{*shown.a.Version, *shown.b.Version} {
		text, err := s.workflows.Definition(v.ctx, v.who, shown.Workflow, version)
		// A guarded program's versions are only names.
		if version == "" || problem.Is(err, problem.NotFound) || problem.Is(err, problem.Forbidden) {
			return nil
		} else if err != nil {
			return err
		}
		texts = append(texts, text)
	}
	shown.diff = workflow.Diff(texts[0], texts[1])
	return nil
}

// modelNames lists the models of the two versions, the dearest first. The empty one is the tool calls.
func (c costVersionsView) modelNames() (names []string) {
	for _, item := range c.models {
		if !slices.Contains(names, *item.Model) {
			names = append(names, *item.Model)
		}
	}
	return names
}

// perTaskOn is the part of a task's cost that went to one model.
func (c costVersionsView) perTaskOn(model string, version cost.Item) money.Micros {
	at := slices.IndexFunc(c.models, func(item cost.Item) bool { return *item.Model == model && *item.Version == *version.Version })
	if at < 0 {
		return 0
	}
	return c.models[at].Cost / money.Micros(max(version.Tasks, 1))
}

// dearestWithVersions picks the workflow to open with.
func dearestWithVersions(items []cost.Item) (dearest string) {
	seen := map[string]bool{}
	for _, item := range items {
		name := item.Name(cost.Workflow)
		if seen[name] {
			return name
		}
		seen[name], dearest = true, cmp.Or(dearest, name)
	}
	return dearest
}

func (c costVersionsView) answer() string {
	if c.a.PerTask == nil || c.b.PerTask == nil {
		return "Two versions of one workflow, side by side."
	}
	return fmt.Sprintf("A task of %s costs %s on version %s, against %s on %s (%s). It succeeds %s of the time, against %s.",
		c.Workflow, c.b.PerTask.Mean, *c.b.Version, c.a.PerTask.Mean, *c.a.Version, costChange(float64(c.a.PerTask.Mean), float64(c.b.PerTask.Mean)),
		ui.Percent(c.b.SuccessRate()), ui.Percent(c.a.SuccessRate()))
}

// costMeasure is one row of the two versions' table.
type costMeasure struct {
	label string
	value func(cost.Figures) float64
	text  func(float64) string
	// filter narrows the runs behind it.
	filter []string
	isRate bool
}

func costMeasures() []costMeasure {
	dollars := func(micros float64) string { return money.Micros(math.Round(micros)).String() }
	millis := func(ms float64) string { return ui.Millis(int64(ms)) }
	count := func(n float64) string { return ui.Count(int64(math.Round(n))) }
	amount := func(label string, pick func(cost.Figures) *cost.Amounts, field func(*cost.Amounts) money.Micros, filter ...string) costMeasure {
		return costMeasure{label: label, text: dollars, filter: filter, value: func(f cost.Figures) float64 { return costField(pick(f), field) }}
	}
	perTask, mean := func(f cost.Figures) *cost.Amounts { return f.PerTask }, func(a *cost.Amounts) money.Micros { return a.Mean }
	took := func(label string, field func(*cost.Times) int64) costMeasure {
		return costMeasure{label: label, text: millis, value: func(f cost.Figures) float64 { return costField(f.RunTime, field) }}
	}
	rate := func(label string, value func(cost.Figures) float64, filter ...string) costMeasure {
		return costMeasure{label: label, value: value, text: ui.Percent, filter: filter, isRate: true}
	}
	return []costMeasure{
		{label: "Tasks", text: count, value: func(f cost.Figures) float64 { return float64(f.Tasks) }},
		amount("Cost per task", perTask, mean),
		amount("Cost per task, p95", perTask, func(a *cost.Amounts) money.Micros { return a.P95 }),
		amount("Cost per success", func(f cost.Figures) *cost.Amounts { return f.PerSuccess }, mean, "status", "succeeded"),
		{label: "Tokens per task", text: count, value: func(f cost.Figures) float64 { return float64(f.InputTokens+f.OutputTokens) / float64(f.Tasks) }},
		rate("Succeeded", cost.Figures.SuccessRate, "status", "succeeded"),
		rate("Waste", cost.Figures.WasteShare),
		rate("Duplicate calls", cost.Figures.DuplicateRate, "waste", "duplicate"),
		rate("Asked a person", cost.Figures.ReviewRate),
		took("Time, p50", func(t *cost.Times) int64 { return t.P50 }),
		took("Time, p99", func(t *cost.Times) int64 { return t.P99 }),
	}
}

// costField is NaN for figures that are absent.
func costField[T any, N ~int64](of *T, field func(*T) N) float64 {
	if of == nil {
		return math.NaN()
	}
	return float64(field(of))
}

func (m costMeasure) of(item cost.Item) string {
	if value := m.value(item.Figures); !math.IsNaN(value) && !math.IsInf(value, 0) {
		return m.text(value)
	}
	return ui.None
}

func (m costMeasure) change(a, b cost.Item) string {
	was, is := m.value(a.Figures), m.value(b.Figures)
	switch {
	case was == is:
		return "no change"
	case m.isRate && !math.IsNaN(is-was):
		return fmt.Sprintf("%+.1f points", 100*(is-was))
	}
	return costChange(was, is)
}

func (c costVersionsView) options() (options []ui.Option) {
	for _, version := range c.versions {
		options = append(options, ui.Option{Value: version, Label: cmp.Or(version, "(unnamed)")})
	}
	return options
}

func versionColumns(first string) []ui.Column {
	return []ui.Column{{Label: first, Grow: true}, {Label: "Before", Numeric: true}, {Label: "After", Numeric: true}, {Label: "Change", Numeric: true, Optional: true}}
}
