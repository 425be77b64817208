package web

import (
	"github.com/dizgin/dizgin/runs/analyze/compare"
	"github.com/dizgin/dizgin/web/ui"
)

func (s costPages) listComparisons(v *visit) error {
	page, err := s.analyst.Comparisons(v.ctx, v.who, v.paging())
	if err != nil {
		return err
	}
	return v.page(ui.Frame{Title: "Comparisons", Section: ui.Costs}, comparisonsPage(page.Items, v.r.URL, nextOf(page)))
}

func (s costPages) showComparison(v *visit) error {
	report, err := s.analyst.Comparison(v.ctx, v.who, v.param("id"))
	if err != nil {
		return err
	}
	return v.page(ui.Frame{Title: comparisonTitle(report), Section: ui.Costs}, comparisonPage(report))
}

func comparisonTitle(r compare.Report) string {
	if r.A.Workflow == r.B.Workflow {
		return r.B.Workflow + " " + r.B.Version + " (B) against " + r.A.Version + " (A)"
	}
	return r.B.Workflow + " (B) against " + r.A.Workflow + " (A)"
}

func comparisonSize(r compare.Report) string {
	return ui.Plural(r.Tasks, "task") + ", " + ui.Plural(r.Repeats, "repeat")
}

// mostComparedRuns is how many of a side's runs the page lists.
const mostComparedRuns = 600

func comparedPairs(r compare.Report) []compare.Pair {
	return r.Pairs[:min(len(r.Pairs), max(1, mostComparedRuns/r.Repeats))]
}

func comparisonTone(m compare.Measure) ui.Tone {
	if m.Better() {
		return ui.Good
	}
	return ui.Warn
}

func trialText(t compare.Trial) string {
	text := ui.Words(string(t.Status))
	if t.Score != nil {
		text += ", " + ui.Percent(*t.Score) + " right"
	}
	return text + " · " + t.Cost.String() + " · " + ui.Millis(t.ElapsedMs)
}
