package web

import (
	"net/url"
	"strconv"

	"github.com/a-h/templ"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/analyze"
	"github.com/dizgin/dizgin/runs/analyze/trace"
	"github.com/dizgin/dizgin/runs/catalog"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/observe/alerts"
	"github.com/dizgin/dizgin/runs/query"
	"github.com/dizgin/dizgin/runs/view"
	"github.com/dizgin/dizgin/web/ui"
)

// runPages list runs, and show and control one.
type runPages struct {
	*site
	workflows *catalog.Workflows
	commands  *runs.Commands
	analyst   *analyze.Analyst
	alerts    *alerts.Board
}

func (s runPages) routes() {
	s.get("/runs", s.listRuns)
	for _, command := range bulkCommands() {
		s.get(command.path(), func(v *visit) error { return s.previewBulk(v, command) })
		s.post(command.path(), withForm(func(v *visit, form url.Values) error { return s.runBulk(v, form, command) }))
	}
	s.get("/runs/{id}", func(v *visit) error { return s.showRun(v, nil) })
	s.get("/runs/{id}/rows/{span}", s.showRows)
	s.get("/runs/{id}/spans/{span}", s.showSpan)
	s.get("/runs/{id}/output.json", s.downloadJSON)
	s.get("/runs/{id}/output.csv", s.downloadCSV)
	s.post("/runs/{id}/cancel", s.cancelRun)
	s.post("/runs/{id}/resume", s.resumeRun)
	s.post("/runs/{id}/replay", s.replayRun)
}

// runView is all that the page of a run shows.
type runView struct {
	query.Inspection
	who auth.Principal
	url *url.URL
	// notice is the outcome of a command, if the page answers one.
	notice templ.Component

	diagnosis runDiagnosis
	graph     runGraph
	handoffs  int
	tab       string
	content   templ.Component
}

func (s runPages) showRun(v *visit, notice templ.Component) error {
	inspection, err := s.reader.Inspect(v.ctx, v.who, v.param("id"))
	if err != nil {
		return err
	}
	shown := runView{
		Inspection: inspection, who: v.who, notice: notice, tab: v.query("tab"),
		url: &url.URL{Path: runURL(inspection.ID), RawQuery: v.r.URL.RawQuery},
	}
	live := ui.Live{Run: inspection.Task, URL: shown.url.String()}
	var rows timeline
	if err := s.readTrace(v, func(t *trace.Trace, run *trace.Span) error {
		live.After = t.Seq
		shown.diagnosis, shown.graph = newRunDiagnosis(t, run), newRunGraph(shown.url, run)
		handoffs := handoffsOf(t, run)
		switch shown.handoffs = len(handoffs); shown.tab {
		case "handoffs":
			shown.content = handoffTable(shown.url, newHandoffPage(shown.url, t, handoffs))
		case "input", "output", "effects":
		default:
			rows = s.newTimeline(shown.url, t, run).page()
			shown.tab = ""
		}
		return nil
	}); err != nil {
		return err
	}
	switch shown.tab {
	case "":
		shown.content, err = timelineCard(rows), s.fillPreviews(v, inspection.ID, rows.rows)
	case "effects":
		shown.content, err = s.effectsTab(v, shown)
	case "input":
		shown.content, err = s.inputTab(v, shown)
	case "output":
		shown.content, err = s.outputTab(v, shown)
	}
	if err != nil {
		return err
	}
	frame := ui.Frame{Title: runTitle(inspection.Run) + " " + inspection.ID, Section: ui.Runs, Live: live, Scripts: []string{"js/pages/trace.js"}}
	return v.page(frame, runPage(shown))
}

// readTrace calls look with the task's trace and the span of the run that the address names.
func (s runPages) readTrace(v *visit, look func(t *trace.Trace, run *trace.Span) error) error {
	id := v.param("id")
	if _, err := s.reader.Summary(v.ctx, v.who, id); err != nil {
		return err
	}
	return s.traces.read(v.ctx, v.who, view.TaskOf(id), func(t *trace.Trace) error {
		run := t.Run(id)
		if run == nil {
			return problem.New(problem.NotFound, "trace_not_found", "Run %s has no trace.", id)
		}
		return look(t, run)
	})
}

// readSpan is readTrace for an address that also names a span.
func (s runPages) readSpan(v *visit, look func(t *trace.Trace, run, span *trace.Span)) error {
	return s.readTrace(v, func(t *trace.Trace, run *trace.Span) error {
		id, _ := strconv.ParseInt(v.param("span"), 10, 64) // No span is numbered zero.
		span := t.Span(id)
		if span == nil || !span.Within(run) {
			return problem.New(problem.NotFound, "span_not_found", "Run %s has no such line.", v.param("id"))
		}
		look(t, run, span)
		return nil
	})
}

func (r runView) isTask() bool { return r.ID == r.Task }

// kindName says what sort of run it is.
func (r runView) kindName() string {
	if r.Guarded && !r.isTask() {
		return "Sub-agent"
	}
	return ui.Words(string(r.Kind)) + " run"
}

func (r runView) crumbs() []ui.Link {
	crumbs := []ui.Link{{Label: "Runs", URL: string(ui.Runs)}}
	if !r.isTask() {
		crumbs = append(crumbs, ui.Link{Label: r.Workflow, URL: runURL(r.Task)})
	}
	if r.Parent != "" && r.Parent != r.Task {
		crumbs = append(crumbs, ui.Link{Label: r.Parent, URL: runURL(r.Parent)})
	}
	return crumbs
}

func (r runView) mayCancel() bool {
	return r.isTask() && r.who.Can(auth.ControlRuns) && cancelling().suits(r.Run)
}

func (r runView) mayResume() bool {
	return r.isTask() && r.who.Can(auth.ControlRuns) && resuming().suits(r.Run) && !kernel.FailsAgain(r.Reason)
}

// workflowLink leads to the version's page, or for a guarded run, whose workflow is only a name, to its other runs.
func (r runView) workflowLink() string {
	if r.Guarded {
		return pathWith(string(ui.Runs), "workflow", r.Workflow, "version", r.Version)
	}
	return versionURL(r.Workflow, r.Version)
}

func (r runView) tabs() []ui.Tab {
	tab := func(label, name string, count int) ui.Tab {
		return ui.Tab{Label: label, URL: pathWith(r.url.Path, "tab", name, "graph", r.url.Query().Get("graph")) + "#views", Current: r.tab == name, Count: count}
	}
	tabs := []ui.Tab{tab("Timeline", "", 0), tab("Handoffs", "handoffs", r.handoffs), tab("Effects", "effects", r.Usage.Effects)}
	if r.InputRef != "" {
		tabs = append(tabs, tab("Input", "input", 0))
	}
	return append(tabs, tab("Output", "output", 0))
}

// rowsPerPage is the length of every list on a run's page.
const rowsPerPage = 100

// pageOf cuts a page from a list, and gives the offset of the next as a cursor.
func pageOf[T any](all []T, offset int) (page []T, next string) {
	offset = min(offset, len(all))
	if end := offset + rowsPerPage; end < len(all) {
		return all[offset:end], strconv.Itoa(end)
	}
	return all[offset:], ""
}
