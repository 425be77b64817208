package ui

import (
	"slices"
	"strings"
	"time"
)

// Frame is everything that the shell shows around a page.
type Frame struct {
	Title       string
	Section     Section
	Viewer      Viewer
	Hidden      []Section // those that the viewer may not open
	OpenReviews int
	Switches    []Switch // the active kill switches
	Simulated   bool
	Flash       string // shown once, as a toast
	Live        Live
	Scripts     []string // the page's own modules, such as "js/pages/trace.js"
}

// Viewer is who is signed in. An empty Tenant means all tenants.
type Viewer struct{ Name, Role, Tenant string }

// Switch is an active kill switch, as its banner tells it.
type Switch struct {
	Scope   string // "workflow refund 3fa9c1d20b7e"
	Stops   bool   // it pauses otherwise
	Reason  string
	Expires time.Time // zero for never
}

// Live says what the page's data-live regions follow. The zero value follows all visible runs.
type Live struct {
	Run   string
	After int64  // the last event of Run that the page shows
	URL   string // where a fresh copy comes from; set it on a page that answers a POST
}

// Section is an entry of the navigation. Its value is its path.
type Section string

// The sections.
const (
	Overview     Section = "/"
	Runs         Section = "/runs"
	Reviews      Section = "/reviews"
	KillSwitches Section = "/killswitches"
	Tools        Section = "/tools"
	Costs        Section = "/costs"
	Workflows    Section = "/workflows"
	Audit        Section = "/audit"
	Connect      Section = "/connect"
	Settings     Section = "/settings"
)

var navigation = []struct {
	section     Section
	label, key  string
	icon        IconName
	startsGroup bool
}{
	{Overview, "Overview", "g o", IconPulse, false},
	{Runs, "Runs", "g r", IconRuns, false},
	{Reviews, "Reviews", "g v", IconInbox, false},
	{KillSwitches, "Kill switches", "g k", IconPower, false},
	{Tools, "Tools", "g l", IconTool, false},
	{Costs, "Costs", "g c", IconChart, true},
	{Workflows, "Workflows", "g w", IconWorkflow, false},
	{Audit, "Audit", "g a", IconDocument, false},
	{Connect, "Connect", "g n", IconPlug, true},
	{Settings, "Settings", "g s", IconSliders, false},
}

// mostBanners keeps a long list of switches from pushing the page out of sight.
const mostBanners = 3

func (f Frame) shows(s Section) bool { return !slices.Contains(f.Hidden, s) }

func (v Viewer) initial() string {
	for _, r := range v.Name {
		return strings.ToUpper(string(r))
	}
	return ""
}

func (v Viewer) roleAndTenant() string {
	if v.Tenant == "" {
		return v.Role + " · all tenants"
	}
	return v.Role + " · " + v.Tenant
}
