package web

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/catalog"
	"github.com/dizgin/dizgin/runs/workflow"
	"github.com/dizgin/dizgin/web/ui"
)

// workflowView is one version of a workflow, among the others.
type workflowView struct {
	catalog.Version
	who      auth.Principal
	url      *url.URL
	versions []catalog.Version
	// active is the zero value if no version is.
	active  catalog.Version
	tenants []string
	start   startForm

	// definition is nil for a reader who may not see prompts, and base if there is no version to compare with.
	definition, base *workflow.Workflow
}

func (s workflowPages) showWorkflow(v *visit, version string, start startForm) (err error) {
	name := v.param("name")
	shown := workflowView{who: v.who, start: start, url: &url.URL{Path: "/workflows/" + name, RawQuery: v.r.URL.RawQuery}}
	if shown.versions, err = s.workflows.Versions(v.ctx, v.who, name); err != nil {
		return err
	}
	if i := slices.IndexFunc(shown.versions, func(each catalog.Version) bool { return each.Active }); i >= 0 {
		shown.active = shown.versions[i]
	}
	version = cmp.Or(version, shown.active.Version, shown.versions[0].Version)
	at := slices.IndexFunc(shown.versions, func(each catalog.Version) bool { return each.Version == version })
	if at < 0 {
		return problem.New(problem.NotFound, "workflow_not_found", "Workflow %q has no version %q.", name, version)
	}
	shown.Version, shown.tenants = shown.versions[at], s.settings.TenantNames(v.who)
	if v.who.Can(auth.ReadWorkflows) {
		if shown.definition, err = s.workflows.Definition(v.ctx, v.who, name, version); err != nil {
			return err
		}
		if base := cmp.Or(v.query("from"), shown.usualBase(at)); base != "" {
			if shown.base, err = s.workflows.Definition(v.ctx, v.who, name, base); err != nil {
				return err
			}
		}
	}
	return v.page(ui.Frame{Title: name, Section: ui.Workflows, Live: ui.Live{URL: versionURL(name, version, "tab", shown.tab())}}, workflowPage(shown))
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
		return ui.Tab{Label: label, URL: versionURL(w.Name, w.Version.Version, "tab", name), Current: w.tab() == name}
	}
	return []ui.Tab{tab("Diagram", ""), tab("Source", "source"), tab("Changes", "changes")}
}

// activation is the word for making a version the active one.
func (w workflowView) activation(version catalog.Version) string {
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

func (s workflowPages) activateVersion(v *visit, form url.Values) error {
	version, err := s.workflows.Activate(v.ctx, v.who, v.param("name"), form.Get("version"), form.Get("reason"))
	if err != nil {
		return err
	}
	return v.redirect(workflowURL(version.Name), fmt.Sprintf("New runs of %s use %s.", version.Name, version.Version))
}
