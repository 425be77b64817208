package api_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/httpx/door"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/view"
	"github.com/dizgin/dizgin/tests/apptest"
)

func TestEveryRefusalIsAProblemThatNamesItsCause(t *testing.T) {
	nested := func(depth int) string {
		return `{"workflow": "echo", "input": ` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + `}`
	}
	each(t, func(t *testing.T, app *apptest.App, _ *gate) {
		app.Publish(echoWorkflow)
		for _, c := range []struct {
			request, body string
			status        int
			code, names   string
		}{
			{"GET /nothing", "", 404, "unknown_route", "openapi.json"},
			{"PUT /runs", "", 405, "method_not_allowed", "GET or POST"},
			{"GET /runs/missing", "", 404, "run_not_found", "missing"},
			{"GET /runs/x?wait=30", "", 422, "invalid_request", "30s"},
			{"GET /runs?status=done", "", 422, "invalid_request", "succeeded"},
			{"GET /runs?stauts=failed", "", 422, "invalid_request", `"status"`},
			{"POST /workflows?activat=false", talkWorkflow, 422, "invalid_request", `"activate"`},
			{"GET /runs?from=yesterday", "", 422, "invalid_request", "query.from"},
			{"GET /runs?workflow=a%00b", "", 422, "invalid_text", "NUL"},
			{"GET /runs/%ff", "", 422, "invalid_text", "UTF-8"},
			{"GET /stream", "", 400, "not_a_websocket", "websocket"},
			{"POST /runs", "", 400, "invalid_request", "not valid JSON"},
			{"POST /runs", `{"workflow": "echo", "input": {"n": 007}}`, 400, "invalid_request", "at byte"},
			{"POST /runs", `{"workflow": "echo", "input": {"to": "a", "to": "b"}}`, 400, "invalid_request", "duplicate"},
			{"POST /runs", `{"workflow": "echo", "inputs": {}}`, 422, "invalid_request", `"inputs"`},
			{"POST /runs", `[]`, 422, "invalid_request", "workflow"},
			{"POST /runs", `{"workflow": "e\u0000"}`, 422, "invalid_text", "NUL"},
			{"POST /runs", `{"workflow": "ecko"}`, 404, "workflow_not_found", `"echo"`},
			{"POST /runs", `{"workflow": "echo", "tenant": "nobody"}`, 422, "unknown_tenant", "nobody"},
			{"POST /runs", nested(10 * view.MaxInputDepth), 422, "input_too_deep", "64"},
			{"POST /runs", nested(1_000_000), 400, "invalid_request", "depth"},
			{"POST /keys", "", 400, "invalid_request", "body is required"},
			{"POST /keys", `{"name": "x"`, 400, "invalid_request", "JSON"},
			{"POST /keys", `{"name": "x", "role": "boss"}`, 422, "invalid_request", "body.role"},
			{"POST /runs/x/cancel", `{"reason": "\u0000"}`, 422, "invalid_text", "NUL"},
		} {
			method, path, _ := strings.Cut(c.request, " ")
			response := app.Do(method, v1+path, c.body)
			requireProblem(t, response, c.status, c.code)
			require.Contains(t, response.JSON("detail").String(), c.names, c.request)
		}
		require.Empty(t, pages(t, app.Client, "/runs", "id"))
	})
}

// sendRaw sends a request's head and as much of a body as the server takes before it answers.
func sendRaw(t *testing.T, app *apptest.App, path, header string, body io.Reader) int {
	conn, err := net.Dial("tcp", strings.TrimPrefix(app.URL, "http://"))
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(apptest.Patience)))
	head := fmt.Sprintf("POST %s HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer %s\r\n%s\r\n\r\n", v1+path, app.Key, header)
	go func() { _, _ = io.Copy(conn, io.MultiReader(strings.NewReader(head), body)) }() // It ends when the server closes.
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	return response.StatusCode
}

type spaces struct{}

func (spaces) Read(p []byte) (int, error) { return copy(p, strings.Repeat(" ", len(p))), nil }

func TestABodyTenTimesTooLargeIsNotRead(t *testing.T) {
	app, _ := startApp(t, "")
	for path, limit := range map[string]int64{"/runs": runs.MaxInputBytes, "/workflows": door.MaxBodyBytes, "/keys": door.MaxBodyBytes} {
		// Neither body is ever complete, so only a server that stops reading can answer.
		declared := fmt.Sprintf("Content-Length: %d", 10*limit)
		require.Equal(t, 413, sendRaw(t, app, path, declared, strings.NewReader("")), path)
		chunk := io.MultiReader(strings.NewReader(fmt.Sprintf("%x\r\n", 10*limit)), io.LimitReader(spaces{}, 2*limit))
		require.Equal(t, 413, sendRaw(t, app, path, "Transfer-Encoding: chunked", chunk), path)
		require.Equal(t, 400, sendRaw(t, app, path, "Transfer-Encoding: chunked", strings.NewReader("no length\r\n")), path)
	}
}

func TestOverloadSaysWhenToTryAgain(t *testing.T) {
	app, held := startApp(t, "max_open_runs: 1")
	app.Publish(heldWorkflow(1))
	first := start(app.Client, "held", `{}`)
	refused := app.Do("POST", v1+"/runs", `{"workflow": "held"}`)
	requireProblem(t, refused, 429, "too_many_runs")
	require.Equal(t, "1", refused.Header.Get("Retry-After"))
	held.pass(1)
	finish(app.Client, first)
	apptest.Eventually(t, "there is room", func() bool { return app.Do("POST", v1+"/runs", `{"workflow": "held"}`).Status == 200 })
}

func TestATenantThatFloodsLeavesRoomForAnother(t *testing.T) {
	app, held := startApp(t, "max_open_runs: 10")
	app.Publish(heldWorkflow(1))
	flooder, ids := app.As(auth.Runner, "acme"), []string{}
	for range 9 {
		ids = append(ids, start(flooder, "held", `{}`))
	}
	requireProblem(t, flooder.Do("POST", v1+"/runs", `{"workflow": "held"}`), 429, "too_many_runs")
	require.Equal(t, 429, flooder.Do("POST", v1+"/guarded-runs", `{"name": "one more"}`).Status)
	ids = append(ids, start(app.Client, "held", `{}`))
	held.pass(len(ids))
	for _, id := range ids {
		finish(app.Client, id)
	}
	apptest.Eventually(t, "nothing is at work", func() bool { return app.Runs.Store.AtWork() == 0 })
	for range 9 {
		start(flooder, "held", `{}`)
	}
}

func TestADrainingNodeIsHealthyButNotReady(t *testing.T) {
	app, _ := startApp(t, "")
	anyone := app.Client
	anyone.Key = ""
	anyone.Do("GET", "/readyz", nil).OK()
	app.Runs.Store.Drain()
	requireProblem(t, anyone.Do("GET", "/readyz", nil), 503, "not_ready")
	anyone.Do("GET", "/healthz", nil).OK()
}

func TestAKeyWorksUntilItIsRevoked(t *testing.T) {
	each(t, func(t *testing.T, app *apptest.App, _ *gate) {
		made := app.Do("POST", v1+"/keys", map[string]string{"name": "ci", "role": "runner", "tenant": "acme"}).OK()
		holder := app.Client
		holder.Key = made.JSON("key").String()
		require.JSONEq(t, fmt.Sprintf(`{"id": %s, "name": "ci", "role": "runner", "tenant": "acme"}`, made.JSON("id").Raw), string(holder.Do("GET", v1+"/whoami", nil).OK().Body))
		require.Equal(t, []string{"acme"}, pages(t, holder, "/tenants", "name"))
		require.NotContains(t, string(app.Do("GET", v1+"/keys", nil).OK().Body), holder.Key)

		app.Do("DELETE", v1+"/keys/"+made.JSON("id").String(), nil).OK()
		refused := holder.Do("GET", v1+"/whoami", nil)
		requireProblem(t, refused, 401, "invalid_key")
		require.Equal(t, "Bearer", refused.Header.Get("WWW-Authenticate"))
	})
}
