package web

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/dizgin/dizgin/killswitch"
	"github.com/dizgin/dizgin/web/ui"
)

// pathWith is a path with a query of name and value pairs. Those with no value are left out.
func pathWith(path string, pairs ...string) string {
	params := url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			params.Add(pair[0], pair[1])
		}
	}
	if len(params) == 0 {
		return path
	}
	return path + "?" + params.Encode()
}

func runURL(id string) string { return "/runs/" + url.PathEscape(id) }

func workflowURL(name string) string { return "/workflows/" + url.PathEscape(name) }

func stepURL(run string, number int) string { return runURL(run) + "?step=" + strconv.Itoa(number) }

// versionURL is the page of a workflow's version. The pairs choose a tab.
func versionURL(name, version string, pairs ...string) string {
	return pathWith(workflowURL(name), append(pairs, "version", version)...)
}

// killSwitchURL opens the form for a new switch, filled in.
func killSwitchURL(scope killswitch.Scope) string {
	if scope.Everything {
		return string(ui.KillSwitches) + "?everything=true"
	}
	return pathWith(string(ui.KillSwitches), "workflow", scope.Workflow, "version", scope.Version, "model", scope.Model, "tool", scope.Tool, "tenant", scope.Tenant)
}

// localPath is next if that is a path on this server, and otherwise the overview.
func localPath(next string) string {
	// Browsers read a backslash as a slash, and Parse refuses the control characters that they drop.
	if _, err := url.Parse(next); err != nil || !strings.HasPrefix(next, "/") || strings.HasPrefix(next, "//") || strings.Contains(next, `\`) {
		return "/"
	}
	return next
}
