package api_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/tests/apptest"
)

func TestVersionsArePublishedComparedAndActivated(t *testing.T) {
	each(t, func(t *testing.T, app *apptest.App, _ *gate) {
		first := app.Do("POST", v1+"/workflows", talkWorkflow).OK().JSON("version").String()
		require.Equal(t, first, app.Do("POST", v1+"/workflows", talkWorkflow, "Content-Type", "application/json").OK().JSON("version").String())

		changed := strings.Replace(talkWorkflow, "Answer.", "Answer briefly.", 1)
		staged := app.Do("POST", v1+"/workflows?activate=false", changed).OK()
		second := staged.JSON("version").String()
		require.False(t, staged.JSON("active").Bool())
		require.Equal(t, first, app.Get(start(app.Client, "talk", `{}`)).Version)
		require.Equal(t, second, app.Do("POST", v1+"/runs", map[string]string{"workflow": "talk", "version": second}).OK().JSON("version").String())

		require.ElementsMatch(t, []string{first, second}, pages(t, app.Client, "/workflows/talk/versions", "version"))
		require.Equal(t, changed, string(app.Do("GET", v1+"/workflows/talk/source?version="+second, nil).OK().Body))
		require.Equal(t, talkWorkflow, app.Do("GET", v1+"/workflows/talk", nil).OK().JSON("source").String())
		require.Contains(t, app.Do("GET", v1+"/workflows/talk/diagram", nil).OK().JSON("mermaid").String(), "speaker")
		require.Contains(t, app.Do("GET", v1+"/workflows/talk/diff?to="+second, nil).OK().JSON("diff").String(), "briefly")

		app.Do("POST", v1+"/workflows/talk/activate", map[string]string{"version": second}).OK()
		require.Equal(t, []string{second}, pages(t, app.Client, "/workflows", "version"))
		require.Equal(t, second, app.Get(start(app.Client, "talk", `{}`)).Version)
	})
}

func TestABrokenWorkflowIsRefusedWithItsLine(t *testing.T) {
	app, _ := startApp(t, "")
	refused := app.Do("POST", v1+"/workflows?file=mine.yaml", strings.Replace(talkWorkflow, "steps:", "stepz:", 1))
	requireProblem(t, refused, 422, "invalid_workflow")
	require.Contains(t, refused.JSON("detail").String(), "mine.yaml:5")
}
