package api_test

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/killswitch"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestAReviewerClaimsAndDecidesAnItem(t *testing.T) {
	each(t, func(t *testing.T, app *apptest.App, _ *gate) {
		app.Publish("name: sign\nsteps: [{id: sign, review: input}]")
		run := start(app.Client, "sign", fmt.Sprintf(`{"text": %q}`, secret))
		finish(app.Client, run)
		reviewer := app.As(auth.Reviewer, "")

		listed := reviewer.Do("GET", v1+"/reviews?run="+run, nil).OK()
		require.Equal(t, `[[["approval","high",1]],null]`, listed.JSON("[items.#.[kind,risk,version],next]").Raw)
		require.Equal(t, secret, listed.JSON("items.0.value.text").String())
		require.Equal(t, `["approve","edit","reject"]`, listed.JSON("items.0.options.#.action").Raw)
		item := v1 + "/reviews/" + listed.JSON("items.0.id").String()
		require.NotContains(t, string(app.As(auth.Viewer, "").Do("GET", item, nil).OK().Body), secret)
		require.Equal(t, "[]", reviewer.Do("GET", v1+"/reviews?kind=record", nil).OK().JSON("items").Raw)
		require.Equal(t, `[["review",1]]`, reviewer.Do("GET", v1+"/reviews/causes?workflow=sign", nil).OK().JSON("items.#.[cause,count]").Raw)

		require.True(t, reviewer.Do("POST", v1+"/reviews/claim", nil).OK().JSON("item.claim.mine").Bool())
		require.JSONEq(t, `{}`, string(app.Do("POST", v1+"/reviews/claim", `{"risk": "high"}`).OK().Body))
		require.Equal(t, "reviewer-key", app.Do("POST", item+"/claim", nil).OK().JSON("claim.by").String())

		requireProblem(t, reviewer.Do("POST", item+"/approve", `{}`), http.StatusUnprocessableEntity, "invalid_request")
		requireProblem(t, reviewer.Do("POST", v1+"/reviews/bulk", `{"cause": "review", "action": "approve"}`), http.StatusUnprocessableEntity, "high_risk")
		requireProblem(t, reviewer.Do("POST", v1+"/runs/"+run+"/finish-now", nil), http.StatusConflict, "nothing_to_finish")
		requireProblem(t, app.As(auth.Runner, "").Do("POST", item+"/approve", `{"version": 1}`), http.StatusForbidden, "forbidden")
		stale := reviewer.Do("POST", item+"/approve", `{"version": 7}`)
		requireProblem(t, stale, http.StatusConflict, "stale_review")
		require.Equal(t, `["open",1]`, stale.JSON("current.[status,version]").Raw)

		const edit = `{"version": 1, "reason": "=wrong total", "value": {"total": 12345678901234567890.10}}`
		edited := reviewer.Do("POST", item+"/edit", edit).OK()
		require.Equal(t, edited.Body, reviewer.Do("POST", item+"/edit", edit).OK().Body)
		require.Equal(t, `{"total":12345678901234567890.10}`, finish(app.Client, run).JSON("output").Raw)
		stale = app.Do("POST", item+"/reject", `{"version": 1}`)
		requireProblem(t, stale, http.StatusConflict, "stale_review")
		require.Equal(t, `["edited","reviewer-key"]`, stale.JSON("current.[status,outcome.by]").Raw)

		entry := app.Do("GET", v1+"/audit?action=review&actor=reviewer-key&from=2020-01-01", nil).OK()
		require.Equal(t, `[["review.edit","=wrong total"]]`, entry.JSON("items.#.[action,reason]").Raw)
		rows := auditCSV(t, app.Client, "action=review")
		require.Equal(t, []string{"reviewer-key", "review.edit", "'=wrong total"}, []string{rows[1][2], rows[1][5], rows[1][7]})
		requireProblem(t, reviewer.Do("GET", v1+"/audit?format=csv", nil), http.StatusForbidden, "forbidden")
	})
}

func auditCSV(t *testing.T, client apptest.Client, query string) [][]string {
	rows, err := csv.NewReader(bytes.NewReader(client.Do("GET", v1+"/audit?format=csv&"+query, nil).OK().Body)).ReadAll()
	require.NoError(t, err)
	return rows
}

func TestAnOperatorPreviewsSetsAndLiftsASwitch(t *testing.T) {
	each(t, func(t *testing.T, app *apptest.App, _ *gate) {
		app.Publish(echoWorkflow)
		requireProblem(t, app.Do("POST", v1+"/killswitches", `{"action": "stop", "reason": "blank form"}`), http.StatusUnprocessableEntity, "empty_scope")
		requireProblem(t, app.Do("POST", v1+"/killswitches", `{"tenant": "acme", "tol": "echo", "action": "stop", "reason": "typo"}`),
			http.StatusUnprocessableEntity, "invalid_request")
		set := app.Do("POST", v1+"/killswitches", `{"tool": "echo", "action": "pause", "reason": "it echoes twice", "expires_in": "1d"}`).OK()
		require.Equal(t, set.JSON("set_at").Time().AddDate(0, 0, 1), set.JSON("expires_at").Time())
		path := v1 + "/killswitches/" + set.JSON("id").String()

		acme := app.As(auth.Operator, "acme")
		run := start(acme, "echo", `{}`)
		require.Equal(t, `["waiting","kill_switch"]`, acme.Do("GET", v1+"/runs/"+run, nil).OK().JSON("[status,reason]").Raw)
		require.Equal(t, run, app.Do("GET", v1+"/killswitches/preview?tool=echo", nil).OK().JSON("runs.0.id").String())
		require.Equal(t, "[0,[]]", app.As(auth.Operator, "rival").Do("GET", v1+"/killswitches/preview?everything=true", nil).OK().JSON("[count,runs]").Raw)
		require.Equal(t, `["it echoes twice"]`, acme.Do("GET", v1+"/killswitches", nil).OK().JSON("items.#.reason").Raw)
		requireProblem(t, acme.Do("DELETE", path, nil), http.StatusForbidden, "forbidden")

		require.Equal(t, app.Do("DELETE", path+"?reason=fixed", nil).OK().Body, app.Do("DELETE", path, nil).OK().Body)
		require.Equal(t, "succeeded", finish(acme, run).JSON("status").String())
		require.Equal(t, "[]", app.Do("GET", v1+"/killswitches", nil).OK().JSON("items").Raw)
		require.Equal(t, `[["lifted","fixed"]]`, app.Do("GET", v1+"/killswitches?status=ended", nil).OK().JSON("items.#.[status,lift_reason]").Raw)
	})
}

func TestTheAuditExportHasEveryPageOfOneTenant(t *testing.T) {
	app, _ := startApp(t, "")
	const each = 110
	for _, tenant := range []string{"acme", "rival"} {
		for range each {
			_, err := app.Runs.Switches.Set(t.Context(), auth.Principal{Role: auth.Admin, Tenant: tenant},
				killswitch.Order{Scope: killswitch.Scope{Tool: "echo"}, Action: killswitch.Pause, Reason: tenant})
			require.NoError(t, err)
		}
	}
	require.Len(t, auditCSV(t, app.Client, "action=killswitch"), 1+2*each)
	own := auditCSV(t, app.As(auth.Operator, "acme"), "action=killswitch")
	require.Len(t, own, 1+each)
	require.NotContains(t, fmt.Sprint(own), "rival")
}
