package web

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/door"
	"github.com/dizgin/dizgin/internal/plaintext"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/table"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/workflow"
	"github.com/dizgin/dizgin/web/ui"
)

func (s *site) workflowRoutes() {
	s.get("/workflows", func(v *visit) error { return s.listWorkflows(v, workflowList{activate: true}) })
	s.post("/workflows", s.publishWorkflow)
	s.get("/workflows/{name}", func(v *visit) error { return s.showWorkflow(v, v.query("version"), startForm{}) })
	s.post("/workflows/{name}/activate", s.activateVersion)
	s.post("/workflows/{name}/start", s.startRun)
}

type workflowList struct {
	items      []listedWorkflow
	mayPublish bool
	// activate and failure are the state of the form that publishes.
	activate bool
	failure  string
}

type listedWorkflow struct {
	runs.Version
	description string
}

func (s *site) listWorkflows(v *visit, list workflowList) error {
	versions, err := s.Runs.Workflows(v.ctx, v.who)
	if err != nil {
		return err
	}
	list.mayPublish = v.who.Can(auth.Publish)
	for _, version := range versions {
		item := listedWorkflow{Version: version}
		// A reader who may not see the text still gets the list.
		if definition, err := s.Runs.Definition(v.ctx, v.who, version.Name, version.Version); err == nil {
			item.description = definition.Description
		}
		list.items = append(list.items, item)
	}
	return v.page(ui.Frame{Title: "Workflows", Section: ui.Workflows}, workflowListPage(list))
}

func (s *site) publishWorkflow(v *visit) error {
	form, file, err := v.formWithFile(door.MaxBodyBytes)
	if err == nil && file.name == "" {
		err = problem.New(problem.Invalid, "no_file", "Choose a workflow's YAML file.")
	}
	var version runs.Version
	if err == nil {
		version, err = s.Runs.Publish(v.ctx, v.who, file.name, file.data, form.Has("activate"))
	}
	if message := v.refused(err); message != "" {
		return s.listWorkflows(v, workflowList{failure: message, activate: form.Has("activate")})
	} else if err != nil {
		return err
	}
	flash := fmt.Sprintf("Published %s. It is not active yet.", version.Version)
	if version.Active {
		flash = fmt.Sprintf("Published %s. New runs use it.", version.Version)
	}
	tab := ""
	if len(version.Warnings) > 0 {
		flash, tab = flash+" "+strings.Join(version.Warnings, " "), "changes"
	}
	return v.redirect(pathWith(workflowURL(version.Name), "version", version.Version, "tab", tab), flash)
}

// workflowView is one version of a workflow, among the others.
type workflowView struct {
	runs.Version
	who      auth.Principal
	url      *url.URL
	versions []runs.Version
	// active is the zero value if no version is.
	active  runs.Version
	tenants []string
	start   startForm

	// definition is nil for a reader who may not see prompts, and base if there is no version to compare with.
	definition, base *workflow.Workflow
}

// startForm is what was sent to start a run, and why it was refused.
type startForm struct{ tenant, input, encoding, failure string }

func (s *site) showWorkflow(v *visit, version string, start startForm) (err error) {
	name := v.param("name")
	view := workflowView{who: v.who, start: start, url: &url.URL{Path: "/workflows/" + name, RawQuery: v.r.URL.RawQuery}}
	if view.versions, err = s.Runs.Versions(v.ctx, v.who, name); err != nil {
		return err
	}
	if i := slices.IndexFunc(view.versions, func(each runs.Version) bool { return each.Active }); i >= 0 {
		view.active = view.versions[i]
	}
	version = cmp.Or(version, view.active.Version, view.versions[0].Version)
	at := slices.IndexFunc(view.versions, func(each runs.Version) bool { return each.Version == version })
	if at < 0 {
		return problem.New(problem.NotFound, "workflow_not_found", "Workflow %q has no version %q.", name, version)
	}
	if view.Version = view.versions[at]; v.who.Tenant == "" {
		view.tenants = s.Runs.Config.TenantNames()
	}
	if v.who.Can(auth.ReadPayloads) {
		if view.definition, err = s.Runs.Definition(v.ctx, v.who, name, version); err != nil {
			return err
		}
		if base := cmp.Or(v.query("from"), view.usualBase(at)); base != "" {
			if view.base, err = s.Runs.Definition(v.ctx, v.who, name, base); err != nil {
				return err
			}
		}
	}
	return v.page(ui.Frame{Title: name, Section: ui.Workflows}, workflowPage(view))
}

// usualBase is what a version is compared with: the active one, which it would replace, or else the one before it.
func (w workflowView) usualBase(at int) string {
	switch {
	case !w.Active && w.active.Active:
		return w.active.Version
	case at+1 < len(w.versions):
		return w.versions[at+1].Version
	case at > 0:
		return w.versions[at-1].Version
	}
	return ""
}

func (w workflowView) tab() string { return w.url.Query().Get("tab") }

func (w workflowView) tabs() []ui.Tab {
	tab := func(label, name string) ui.Tab {
		return ui.Tab{Label: label, URL: pathWith(workflowURL(w.Name), "version", w.Version.Version, "tab", name), Current: w.tab() == name}
	}
	return []ui.Tab{tab("Diagram", ""), tab("Source", "source"), tab("Changes", "changes")}
}

// activation is the word for making a version the active one.
func (w workflowView) activation(version runs.Version) string {
	if version.CreatedAt.Before(w.active.CreatedAt) {
		return "Roll back"
	}
	return "Activate"
}

func (w workflowView) description() string {
	if w.definition == nil {
		return ""
	}
	return w.definition.Description
}

func (w workflowView) onTrip() string {
	switch {
	case w.definition.Observe:
		return "It is recorded, and the run goes on."
	case w.definition.StopOnTrip:
		return "The run stops."
	}
	return "A person decides."
}

func (w workflowView) otherVersions() (options []ui.Option) {
	for _, other := range w.versions {
		if other.Version != w.Version.Version {
			options = append(options, ui.Option{Value: other.Version})
		}
	}
	return options
}

func (w workflowView) diagram() ui.Digraph {
	diagram := w.definition.Diagram()
	graph := ui.Digraph{ID: "workflow-diagram", Label: "Steps and agents"}
	tones := map[string]ui.Tone{"agent": ui.Accent, "peer": ui.Accent, "fan_out": ui.Accent, "tool": ui.Teal, "review": ui.Hold}
	for _, n := range diagram.Nodes {
		graph.Nodes = append(graph.Nodes, ui.Node{ID: n.ID, Label: n.Label, Detail: n.Detail, Tone: tones[n.Kind], Round: n.Detail == "" || n.Kind == "tool"})
	}
	for _, e := range diagram.Edges {
		graph.Edges = append(graph.Edges, ui.Edge{From: e.From, To: e.To, Label: e.Label})
	}
	return graph
}

func (w workflowView) fileHint() string {
	hint := "JSON, or a table: CSV, TSV or JSON Lines."
	if columns := w.definition.Columns(); len(columns) > 0 {
		hint += " It needs the columns " + strings.Join(columns, ", ") + "."
	}
	return hint
}

// fileEncodings are those in which Excel saves a plain CSV.
var fileEncodings = []ui.Option{
	{Label: "UTF-8 or UTF-16"}, {Value: "windows-1254", Label: "Turkish (windows-1254)"}, {Value: "windows-1252", Label: "Western European (windows-1252)"},
	{Value: "windows-1250", Label: "Central European (windows-1250)"}, {Value: "windows-1251", Label: "Cyrillic (windows-1251)"},
	{Value: "shift_jis", Label: "Japanese (shift_jis)"}, {Value: "gbk", Label: "Simplified Chinese (gbk)"},
}

func (s *site) activateVersion(v *visit) error {
	form, err := v.form()
	if err != nil {
		return err
	}
	version, err := s.Runs.Activate(v.ctx, v.who, v.param("name"), form.Get("version"), form.Get("reason"))
	if err != nil {
		return err
	}
	return v.redirect(workflowURL(version.Name), fmt.Sprintf("New runs of %s use %s.", version.Name, version.Version))
}

func (s *site) startRun(v *visit) error {
	// Only those who may start a run get to send a large body.
	if err := v.who.Require(auth.StartRuns); err != nil {
		return err
	}
	form, file, err := v.formWithFile(runs.MaxInputBytes)
	request := runs.StartRequest{Workflow: v.param("name"), Version: v.query("version"), Tenant: form.Get("tenant")}
	if err == nil {
		file.data, err = plaintext.Convert(file.name, file.data, form.Get("encoding"))
	}
	if err == nil {
		request.Input, err = s.runInput(v, request, file, strings.TrimSpace(form.Get("input")))
	}
	var run runs.Run
	if err == nil {
		run, err = s.Runs.Start(v.ctx, v.who, request)
	}
	if message := v.refused(err); message != "" {
		return s.showWorkflow(v, request.Version, startForm{tenant: request.Tenant, input: form.Get("input"), encoding: form.Get("encoding"), failure: message})
	} else if err != nil {
		return err
	}
	return v.redirect(runURL(run.ID), "")
}

func (s *site) runInput(v *visit, request runs.StartRequest, file upload, typed string) ([]byte, error) {
	switch {
	case file.name == "":
		return []byte(cmp.Or(typed, "{}")), nil
	case typed != "":
		return nil, problem.New(problem.Invalid, "two_inputs", "Give either a file or typed JSON, not both.")
	}
	definition, err := s.Runs.Definition(v.ctx, v.who, request.Workflow, request.Version)
	if err != nil {
		return nil, err
	}
	return table.Read(file.name, file.data, definition.Input.JSON(), definition.Columns())
}
