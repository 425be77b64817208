package api_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestARunHasTheDocumentedShape(t *testing.T) {
	each(t, func(t *testing.T, app *apptest.App, _ *gate) {
		// curl --data-binary calls its body a form.
		published := app.Do("POST", v1+"/workflows", talkWorkflow, "Content-Type", "application/x-www-form-urlencoded").OK()
		require.Equal(t, "talk", published.JSON("name").String())

		run := finish(app.Client, start(app.Client, "talk", `{"question": "why?"}`))
		require.Equal(t, "succeeded", run.JSON("status").String())
		require.Equal(t, published.JSON("version").String(), run.JSON("version").String())
		require.Equal(t, "default", run.JSON("tenant").String())
		require.Equal(t, "Done.", run.JSON("output").String())
		require.Positive(t, run.JSON("usage.cost_micros").Int())
		for _, field := range strings.Fields(`id workflow reason state_version usage.steps usage.tool_calls usage.input_tokens
			usage.output_tokens usage.reserved_micros usage.wasted_tokens`) {
			require.True(t, run.JSON(field).Exists(), field)
		}
		require.NotContains(t, string(run.Body), "$schema")

		id := run.JSON("id").String()
		require.True(t, app.Do("POST", v1+"/runs/"+id+"/replay", nil).OK().JSON("identical").Bool())
		require.Equal(t, run.JSON("usage.cost_micros").Int(),
			app.Do("GET", v1+"/tenants", nil).OK().JSON(`items.#(name=="default").budgets.0.spent_micros`).Int())
		require.NotEmpty(t, app.Do("GET", v1+"/pools", nil).OK().JSON("items").Array())
	})
}

func TestAnInputArrivesDigitForDigit(t *testing.T) {
	each(t, func(t *testing.T, app *apptest.App, _ *gate) {
		app.Publish(echoWorkflow)
		const input = `{"big":9223372036854775807,"code":"007","low":-9007199254740993,"text":"ğ<b>\u0000"}`
		run := finish(app.Client, start(app.Client, "echo", input))
		require.Equal(t, input, string(app.Do("GET", v1+"/runs/"+run.JSON("id").String()+"/payloads/"+run.JSON("input_ref").String(), nil).OK().Body))
		require.Equal(t, "9223372036854775807", run.JSON("output.big").Raw)
		require.Equal(t, "-9007199254740993", run.JSON("output.low").Raw)
		require.Equal(t, `"007"`, run.JSON("output.code").Raw)

		saved := app.Do("POST", v1+"/runs", "\ufeff{\r\n \"input\" :  "+input+" ,\r\n \"workflow\": \"echo\"}\r\n").OK()
		require.Equal(t, run.JSON("input_ref").String(), saved.JSON("input_ref").String())
	})
}

func TestAnIdempotencyKeyStartsOneRun(t *testing.T) {
	each(t, func(t *testing.T, app *apptest.App, _ *gate) {
		app.Publish(echoWorkflow)
		const body = `{"workflow": "echo", "input": {"order": 1}}`
		ids := make([]string, 12)
		var racing sync.WaitGroup
		for i := range ids {
			racing.Go(func() {
				response, err := app.Try("POST", v1+"/runs", body, "Idempotency-Key", "order-1")
				assert.NoError(t, err)
				ids[i] = response.JSON("id").String()
			})
		}
		racing.Wait()
		for _, id := range ids {
			require.NotEmpty(t, id)
			require.Equal(t, ids[0], id)
		}
		require.Len(t, app.Do("GET", v1+"/runs", nil).OK().JSON("items").Array(), 1)

		requireProblem(t, app.Do("POST", v1+"/runs", `{"workflow": "echo", "input": {"order": 2}}`, "Idempotency-Key", "order-1"), 422, "idempotency_key_reused")
		require.NotEqual(t, ids[0], app.As(auth.Runner, "acme").Do("POST", v1+"/runs", body, "Idempotency-Key", "order-1").OK().JSON("id").String())
	})
}

// pages follows next to the end, and gives one field of every item.
func pages(t *testing.T, client apptest.Client, path, field string) (values []string) {
	for after := ""; ; {
		page := client.Do("GET", v1+path+after, nil).OK()
		for _, value := range page.JSON("items.#." + field).Array() {
			values = append(values, value.String())
		}
		next := page.JSON("next")
		require.True(t, next.Exists())
		if next.Type == gjson.Null {
			return values
		}
		after = "&after=" + next.String()
	}
}

func TestListsPageAndFilter(t *testing.T) {
	each(t, func(t *testing.T, app *apptest.App, _ *gate) {
		require.JSONEq(t, `{"items": [], "next": null}`, string(app.Do("GET", v1+"/runs", nil).OK().Body))
		app.Publish(echoWorkflow)
		app.Publish(talkWorkflow)
		var ids []string
		for range 7 {
			ids = append(ids, app.Await(start(app.Client, "echo", `{}`)).ID)
		}
		talk := app.Await(app.BeginFor("acme", "talk", `{}`)).ID

		require.ElementsMatch(t, ids, pages(t, app.Client, "/runs?workflow=echo&limit=3", "id"))
		require.Equal(t, []string{talk}, pages(t, app.Client, "/runs?tenant=acme&status=succeeded", "id"))
		require.Empty(t, pages(t, app.Client, "/runs?status=failed", "id"))
		require.Len(t, pages(t, app.Client, "/runs?from=2020-01-01", "id"), 8)
		require.Empty(t, pages(t, app.Client, "/runs?to=2020-01-01T00:00:00Z", "id"))

		seqs := pages(t, app.Client, "/runs/"+talk+"/events?limit=2", "seq")
		require.Len(t, seqs, len(app.Events(talk)))
		for i, seq := range seqs {
			require.Equal(t, fmt.Sprint(i+1), seq)
		}
		require.Len(t, pages(t, app.Client, "/effects?tool=echo&status=succeeded&limit=2", "id"), 7)
	})
}

func TestWaitEndsWithTheRunOrItsTime(t *testing.T) {
	each(t, func(t *testing.T, app *apptest.App, held *gate) {
		app.Publish(heldWorkflow(1))
		id := start(app.Client, "held", `{}`)
		require.Equal(t, "running", app.Do("GET", v1+"/runs/"+id+"?wait=20ms", nil).OK().JSON("status").String())
		held.pass(1)
		require.Equal(t, "succeeded", finish(app.Client, id).JSON("status").String())
	})
}

func TestShutdownAnswersALongPoll(t *testing.T) {
	app, held := startApp(t, "")
	app.Publish(heldWorkflow(2))
	id := start(app.Client, "held", `{}`)
	poller, answered := app.As(auth.Viewer, ""), make(chan apptest.Response)
	go func() {
		response, _ := poller.Try("GET", v1+"/runs/"+id+"?wait=10m", nil) // A cut connection leaves no status.
		answered <- response
	}()
	apptest.Eventually(t, "the poll's key has been used", func() bool { return app.Do("GET", v1+"/keys", nil).JSON("items.0.last_used_at").Exists() })

	stopped := make(chan error)
	go func() { stopped <- app.Shutdown(t.Context()) }()
	// The tool call still holds the shutdown up.
	require.Equal(t, "running", (<-answered).JSON("status").String())
	held.pass(1)
	require.NoError(t, <-stopped)
}

func TestALongPollGivesNothingToAKeyThatWasRevokedMeanwhile(t *testing.T) {
	app, held := startApp(t, "")
	app.Publish(heldWorkflow(1))
	id := start(app.Client, "held", `{}`)
	poller, answered := app.As(auth.Reviewer, ""), make(chan apptest.Response)
	go func() {
		response, _ := poller.Try("GET", v1+"/runs/"+id+"?wait=10m", nil) // A cut connection leaves no status.
		answered <- response
	}()
	apptest.Eventually(t, "the poll's key has been used", func() bool { return app.Do("GET", v1+"/keys", nil).JSON("items.0.last_used_at").Exists() })
	app.Do("DELETE", v1+"/keys/"+app.Do("GET", v1+"/keys", nil).JSON("items.0.id").Str, nil).OK()
	held.pass(1)
	requireProblem(t, <-answered, 401, "invalid_key")
}

func TestARunIsCancelledOrResumedWithNewLimits(t *testing.T) {
	each(t, func(t *testing.T, app *apptest.App, held *gate) {
		app.Publish("limits: {steps: 1}\non_trip: stop\n" + heldWorkflow(2))
		cancelled := v1 + "/runs/" + start(app.Client, "held", `{}`)
		require.Equal(t, "cancelled", app.Do("POST", cancelled+"/cancel", nil).OK().JSON("status").String())
		requireProblem(t, app.Do("POST", cancelled+"/resume", nil), 409, "not_resumable")

		held.pass(3)
		id := start(app.Client, "held", `{}`)
		require.Equal(t, "step_limit", finish(app.Client, id).JSON("reason").String())
		resume := v1 + "/runs/" + id + "/resume"
		for _, limits := range []string{`{"steps": -1}`, `{"step": 5}`, `{"deadline": 20}`, `{"deadline": "20"}`, `{"deadline": "-1m"}`, `{"cost_usd": 1e30}`} {
			requireProblem(t, app.Do("POST", resume, `{"limits": `+limits+`}`), 422, "invalid_request")
		}
		for _, beyond := range []limits.Limits{{Steps: -1}, {CostUSD: 1e30}, {Tokens: 1 << 62}, {RepeatedAction: 1}} {
			_, err := app.Runs.Commands.Resume(t.Context(), apptest.Admin, id, "", &beyond)
			require.True(t, problem.Is(err, problem.Invalid), "the service itself refuses %+v", beyond)
		}
		requireProblem(t, app.Do("POST", resume, `{"reason": "`+strings.Repeat("x", 2001)+`"}`), 422, "reason_too_long")
		const more = `{"reason": "it needs two", "limits": {"steps": 5, "deadline": "20m"}}`
		requireProblem(t, app.As(auth.Runner, "").Do("POST", resume, more), 403, "forbidden")
		app.Do("POST", resume, more).OK()
		require.Equal(t, "succeeded", finish(app.Client, id).JSON("status").String())
		require.Equal(t, 20*time.Minute, app.Get(id).Limits.Deadline)
	})
}

func TestOutputsAreDownloadedAsInertText(t *testing.T) {
	app, _ := startApp(t, "")
	app.Publish(echoWorkflow)
	run := finish(app.Client, start(app.Client, "echo", `{"records": [{"id": "007", "note": "=1+1"}, {"id": "8", "note": "<script>"}]}`))
	path := v1 + "/runs/" + run.JSON("id").String()

	records := app.Do("GET", path+"/records.csv", nil).OK()
	require.Equal(t, "\ufeffid,note\r\n007,'=1+1\r\n8,<script>\r\n", string(records.Body))
	require.Equal(t, "attachment; filename="+run.JSON("id").String()+".csv", records.Header.Get("Content-Disposition"))

	payload := app.Do("GET", path+"/payloads/"+run.JSON("output_ref").String(), nil, "Accept", "text/html").OK()
	require.Equal(t, "text/plain; charset=utf-8", payload.Header.Get("Content-Type"))
	require.Equal(t, "nosniff", payload.Header.Get("X-Content-Type-Options"))
	require.Contains(t, payload.Header.Get("Content-Security-Policy"), "sandbox")

	requireProblem(t, app.Do("GET", v1+"/runs/"+app.Await(start(app.Client, "echo", `{}`)).ID+"/records.csv", nil), 422, "not_a_table")
}

func TestAViewerGetsFiguresAndNoText(t *testing.T) {
	each(t, func(t *testing.T, app *apptest.App, held *gate) {
		app.Publish("name: leaky\nsteps:\n  - {id: wait, tool: held}\n  - {id: fail, tool: broken}")
		id, figures := start(app.Client, "leaky", `{}`), app.As(auth.Viewer, "")
		// The two share one reader.
		full, hidden, all := watch(t, app.Client, "run="+id), watch(t, figures, "run="+id), watch(t, figures, "")
		held.pass(1)
		require.Contains(t, strings.Join(full.until("type", "run_ended"), ""), secret)
		seen := hidden.until("type", "run_ended")
		requireTrace(t, figures, id, seen)
		require.NotContains(t, strings.Join(append(seen, all.until("status", "failed")...), ""), secret)

		for _, path := range []string{"/runs", "/runs/" + id, "/runs/" + id + "/events"} {
			require.Contains(t, string(app.Do("GET", v1+path, nil).OK().Body), secret)
			require.NotContains(t, string(figures.Do("GET", v1+path, nil).OK().Body), secret)
		}
	})
}

func TestABackupIsAWorkingDatabase(t *testing.T) {
	each(t, func(t *testing.T, app *apptest.App, _ *gate) {
		run := app.Run(echoWorkflow, `{"n": 1}`)
		file := dbtest.SQLite(t)
		require.NoError(t, os.WriteFile(file, app.Do("GET", v1+"/backup", nil).OK().Body, 0o600))
		require.Equal(t, "database.backup", app.Do("GET", v1+"/audit", nil).OK().JSON("items.0.action").String())
		restored, _ := newWorld(t, file, "")
		require.JSONEq(t, `{"n": 1}`, string(restored.Start().Get(run.ID).Output))
	})
}
