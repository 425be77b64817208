package web

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/killswitch"
	"github.com/dizgin/dizgin/runs/query"
	"github.com/dizgin/dizgin/web/ui"
)

// toolPages say which tools there are, and how each is guarded.
type toolPages struct {
	*site
	tools *query.Tools
}

func (s toolPages) routes() { s.get("/tools", s.showTools) }

type toolsView struct {
	costScope
	query.ToolList
	who  auth.Principal
	show query.ToolView
	// gateWith would gate the Riskiest.
	gateWith string
}

func (s toolPages) showTools(v *visit) error {
	scope, err := s.costScope(v)
	if err != nil {
		return err
	}
	shown := toolsView{costScope: scope, who: v.who, show: query.ToolView(v.query("show"))}
	shown.ToolList, err = s.tools.List(v.ctx, v.who, query.ToolFilter{Source: scope.Source, Days: scope.Days, Name: v.query("name"), Show: shown.show, Paging: v.paging()})
	if err != nil {
		return err
	}
	shown.gateWith = s.tools.GatingLines(shown.Riskiest...)
	return v.page(ui.Frame{Title: "Tools", Section: ui.Tools}, toolsPage(shown))
}

func (t toolsView) answer() string {
	total := t.Total
	if total.Tools == 0 {
		return "No tool is configured, and none was called " + t.period() + "."
	}
	sentence := fmt.Sprintf("%s had %s %s. ", ui.Plural(total.Tools, "tool"), ui.Plural(total.Calls, "call"), t.period())
	switch total.Gated {
	case 0:
		return sentence + "None is gated in the config."
	case 1:
		return sentence + "One is gated."
	}
	return sentence + ui.Count(total.Gated) + " are gated."
}

func (t toolsView) warning() string {
	if t.Total.UngatedWrites == 1 {
		return "One tool looks like a write and is not gated"
	}
	return ui.Count(t.Total.UngatedWrites) + " tools look like writes and are not gated"
}

func (t toolsView) views() []ui.Tab {
	tab := func(label string, show query.ToolView, count int) ui.Tab {
		return ui.Tab{Label: label, URL: ui.With(t.page, "show", string(show)), Current: t.show == show, Count: count}
	}
	return []ui.Tab{tab("All", "", t.Total.Tools), tab("Gated", query.GatedTools, t.Total.Gated), tab("Ungated writes", query.UngatedWrites, t.Total.UngatedWrites)}
}

// toolID fits an attribute and a selector, whatever a model called the tool.
func toolID(tool query.Tool) string { return hex.EncodeToString([]byte(tool.Name)) }

// costsURL leads to the versions that called a tool, over the same days.
func (t toolsView) costsURL(tool query.Tool) string {
	if tool.Calls == 0 {
		return ""
	}
	return t.at("/costs", "workflow", t.Workflow, "version", t.Version, "tool", tool.Name, "by", "version")
}

// switchOffURL opens the form for a switch on a tool, or is empty if one already covers all of its calls that the page shows.
func (t toolsView) switchOffURL(tool query.Tool) string {
	tenant := cmp.Or(t.Tenant, t.who.Tenant)
	off := slices.ContainsFunc(tool.Switches, func(s *killswitch.Switch) bool { return s.Workflow == "" && cmp.Or(s.Tenant, tenant) == tenant })
	if off || tool.Lumped() || !t.who.Can(auth.Kill) {
		return ""
	}
	return killSwitchURL(killswitch.Scope{Tool: tool.Name, Tenant: tenant})
}

// liftable lists each switch once, though it may stand beside several spellings of its tool.
func (t toolsView) liftable() (switches []*killswitch.Switch) {
	for _, tool := range t.Items {
		for _, s := range tool.Switches {
			if s.CanLift && !slices.Contains(switches, s) {
				switches = append(switches, s)
			}
		}
	}
	return switches
}

func toolOrigin(tool query.Tool) string {
	switch {
	case tool.Lumped():
		return "names beyond those that the ledger keeps apart"
	case !tool.Configured:
		return "not in the config"
	}
	return string(tool.Effect)
}

func toolPlace(tool query.Tool) string {
	if tool.Lumped() {
		return ui.None
	}
	return map[query.Place]string{query.InProgram: "The program", query.OverHTTP: "HTTP", query.OverMCP: "MCP server"}[tool.Place]
}

// switchReach says which of a tool's calls a switch covers, unless that is all of them.
func switchReach(s *killswitch.Switch) string {
	runs := killswitch.Scope{Tenant: s.Tenant, Workflow: s.Workflow, Version: s.Version}
	if runs == (killswitch.Scope{}) {
		return ""
	}
	return "in " + runs.Describe()
}

// toolNames lists the first few of so many tools, for ui.Prose.
func toolNames(first []query.Tool, count int) string {
	var names []string
	for _, tool := range first {
		names = append(names, "`"+clipText(tool.Name, 60)+"`")
	}
	if more := count - len(first); more > 0 {
		names = append(names, ui.Count(more)+" more")
	}
	return english.WordSeries(names, "and")
}
