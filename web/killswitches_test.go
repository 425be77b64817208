package web_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/killswitch"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestARefusedSwitchKeepsItsFormAndABlankOneStopsNothing(t *testing.T) {
	app := apptest.Start(t, apptest.Options{})
	v := visitorAs(t, app, auth.Operator, "")
	refused := v.post("/killswitches", url.Values{"action": {"stop"}, "reason": {"typed with care"}})
	require.Contains(t, refused.HTML, "Name a model, a tool, a workflow or a tenant")
	require.Contains(t, refused.HTML, `value="typed with care"`)
	require.Contains(t, v.get("/killswitches/preview?tool=refnud").HTML, "The config has no tool refnud")
	require.Contains(t, v.get("/killswitches?tenant=misspelt").HTML, `<option value="misspelt" selected>`)
	switches, err := app.Runs.Switches.List(t.Context(), apptest.Admin, killswitch.Filter{Status: "all"})
	require.NoError(t, err)
	require.Empty(t, switches.Items)
}

func TestASwitchOnAGuardedProgramIsNotTakenForAMisspelling(t *testing.T) {
	app := apptest.Start(t, apptest.Options{})
	app.Do("POST", "/api/v1/guarded-runs", `{"name": "ticket-1", "workflow": "help-desk"}`).OK()
	v := visitorAs(t, app, auth.Operator, "")
	for workflow, warned := range map[string]bool{"help-desk": false, "helpdesk": true} {
		page := v.post("/killswitches", url.Values{"workflow": {workflow}, "action": {"pause"}, "reason": {"drill"}}).HTML
		require.Contains(t, page, "The switch is on for workflow "+workflow)
		require.Equal(t, warned, strings.Contains(page, "will stop nothing"), workflow)
	}
}

func TestUndoingAStopResumesOnlyTheRunsThatItStopped(t *testing.T) {
	app := apptest.Start(t, traceWorld(nil))
	app.Publish(traceApproval)
	v := visitorAs(t, app, auth.Operator, "")
	var stopped []string
	for range 2 {
		stopped = append(stopped, app.Await(app.Begin("approval", "{}")).ID)
		on, err := app.Runs.Switches.Set(t.Context(), apptest.Admin, killswitch.Order{Scope: killswitch.Scope{Workflow: "approval"}, Action: killswitch.Stop, Reason: "drill"})
		require.NoError(t, err)
		apptest.Eventually(t, "the run is stopped", func() bool { return app.Get(stopped[len(stopped)-1]).Status == kernel.Stopped })
		v.post("/killswitches/"+on.ID+"/lift", nil)
	}
	offer := v.get(v.get("/killswitches").link("/runs/resume"))
	require.Equal(t, stopped[1:], offer.fields("run"))
	require.Contains(t, v.post("/runs/resume", url.Values{"run": offer.fields("run")}).HTML, "Resumed 1 run.")
	require.Equal(t, []kernel.Status{kernel.Stopped, kernel.Waiting}, []kernel.Status{app.Get(stopped[0]).Status, app.Await(stopped[1]).Status})
}
