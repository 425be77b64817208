package api_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/tests/apptest"
)

const v1 = "/api/v1"

const (
	talkWorkflow = `
name: talk
agents:
  speaker: {model: main/m, prompt: Answer.}
steps:
  - {id: say, agent: speaker}
`
	echoWorkflow = `
name: echo
steps:
  - {id: echo, tool: echo, args: input}
`
	secret = "the customer's secret"
)

// heldWorkflow has that many steps, each of which waits at the gate.
func heldWorkflow(steps int) string {
	var text strings.Builder
	text.WriteString("name: held\nsteps:\n")
	for i := range steps {
		fmt.Fprintf(&text, "  - {id: s%d, tool: held, args: \"{'n': %d}\"}\n", i, i)
	}
	return text.String()
}

// gate holds calls of the tool `held` until the test lets them pass.
type gate struct{ passes chan struct{} }

func (g *gate) pass(calls int) {
	for range calls {
		g.passes <- struct{}{}
	}
}

func newWorld(t testing.TB, database, config string) (*apptest.World, *gate) {
	held := &gate{passes: make(chan struct{}, 1000)}
	return apptest.NewWorld(t, apptest.Options{
		Database: database,
		Config: config + `
tenants: {acme: {}, rival: {}}
tools:
  echo: {url: "$TOOLS/echo", effect: write}
  held: {url: "$TOOLS/held", effect: read, timeout: 2m}
  broken: {url: "$TOOLS/broken", effect: read}
`,
		Tools: map[string]http.HandlerFunc{
			"echo": func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) },
			"held": func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				select {
				case <-held.passes:
					_, _ = w.Write(body)
				case <-r.Context().Done():
				}
			},
			"broken": func(w http.ResponseWriter, _ *http.Request) { http.Error(w, secret, http.StatusBadRequest) },
		},
	}), held
}

func startApp(t *testing.T, config string) (*apptest.App, *gate) {
	t.Parallel()
	world, held := newWorld(t, "", config)
	return world.Start(), held
}

// each runs a test on both databases.
func each(t *testing.T, test func(*testing.T, *apptest.App, *gate)) {
	dbtest.Locations(t, func(t *testing.T, location string) {
		world, held := newWorld(t, location, "")
		test(t, world.Start(), held)
	})
}

func start(client apptest.Client, workflow, input string) (id string) {
	return client.Do("POST", v1+"/runs", fmt.Sprintf(`{"workflow": %q, "input": %s}`, workflow, input)).OK().JSON("id").String()
}

func finish(client apptest.Client, id string) apptest.Response {
	return client.Do("GET", v1+"/runs/"+id+"?wait="+apptest.Patience.String(), nil).OK()
}

func requireProblem(t *testing.T, response apptest.Response, status int, code string) {
	t.Helper()
	require.Equal(t, status, response.Status, "%s", response.Body)
	require.Equal(t, "application/problem+json", response.Header.Get("Content-Type"))
	require.Equal(t, code, response.JSON("code").String())
	require.EqualValues(t, status, response.JSON("status").Int())
	require.NotEmpty(t, response.JSON("title").String())
	require.NotEmpty(t, response.JSON("detail").String())
}
