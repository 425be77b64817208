package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/internal/tools"
	"github.com/dizgin/dizgin/runs/query"
)

// checkedTool is what the config's text says of a tool.
type checkedTool struct {
	Name  string      `json:"name"`
	Place query.Place `json:"runs_on"`
	query.Gating
	Tenants []string `json:"tenants,omitempty"`
}

// checkedTools leaves out the tools of an MCP server that have no settings of their own.
func checkedTools(c *config.Config) []checkedTool {
	all := []checkedTool{}
	add := func(name string, place query.Place, p tools.Policy) {
		all = append(all, checkedTool{name, place, query.NewGating(p.Effect, p.ApproveWhen, p.Key), p.Tenants})
	}
	for name, tool := range c.Tools {
		if tool.URL == "" {
			add(name, query.InProgram, tool.Policy)
		} else {
			add(name, query.OverHTTP, tool.Policy)
		}
	}
	for server, settings := range c.MCP {
		for name := range settings.Tools {
			add(server+"."+name, query.OverMCP, c.ToolOptions(nil).MCPPolicy(server, name, nil))
		}
	}
	slices.SortFunc(all, func(a, b checkedTool) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// checkConfig is `dizgin check` without a workflow. Loading the config has checked it.
func checkConfig(a *app, available *offlineCatalog) error {
	if available == nil {
		return fmt.Errorf("There is no %s here. Name a workflow to check, or a config with --config.", config.FileName)
	}
	all := checkedTools(available.config)
	if err := a.printf(map[string]any{"tools": all}, "%s is valid.", cmp.Or(a.configPath, config.FileName)); err != nil || a.asJSON {
		return err
	}
	err := printList(a, all, "It has no settings for any tool.", []string{"TOOL", "RUNS ON", "TENANTS", "GATE"}, func(t checkedTool) []string {
		tenants := "all"
		if t.Tenants != nil {
			tenants = strings.Join(t.Tenants, ",")
		}
		return []string{t.Name, string(t.Place), tenants, t.Describe()}
	})
	for _, name := range slices.Sorted(maps.Keys(available.config.MCP)) {
		hints := ""
		if available.config.MCP[name].TrustAnnotations {
			hints = " Its hints gate those that have no effect here."
		}
		a.sayf("The MCP server %s is not asked for its tools; `dizgin tools` lists them.%s", name, hints)
	}
	return err
}
