package mcp

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/testkit/dbtest"
	"github.com/dizgin/dizgin/internal/testkit/testenv"
	"github.com/dizgin/dizgin/tests/apptest"
)

// A program is one major version of an official client, and the revision that it must agree on.
type program struct {
	name, major, revision string
	// python is the environment that pins it, if it is Python's.
	python string
}

var programs = []program{
	{"python 1", "1", "2025-11-25", "crewai"},
	{"python 2", "2", "2026-07-28", "main"},
	{"typescript 1", "1", "2025-11-25", ""},
	{"typescript 2", "2", "2026-07-28", ""},
}

func python(t *testing.T, environment string) string {
	binary, err := filepath.Abs("../../.cache/python/" + environment + "/bin/python")
	require.NoError(t, err)
	return testenv.Program(t, "the Python environment (make python)", binary)
}

func node(t *testing.T) string {
	if _, err := os.Stat("js/node_modules"); err != nil {
		testenv.Missing(t, "the TypeScript MCP clients (npm ci, in tests/mcp/js)")
	}
	return testenv.Program(t, "Node.js", "node")
}

func onlyPath() []string { return []string{"PATH=" + os.Getenv("PATH")} }

// client is a program that is connected.
type client struct {
	t     *testing.T
	in    io.Writer
	lines *bufio.Scanner
	hello gjson.Result
	// seen is all that it has printed.
	seen strings.Builder
}

func (p program) connect(t *testing.T, to apptest.Client) *client {
	t.Helper()
	var binary, script string
	if p.python != "" {
		binary, script = python(t, p.python), "client.py"
	} else {
		binary, script = node(t), "js/client.js"
	}
	cmd := exec.CommandContext(t.Context(), binary, script, p.major, to.Base+"/mcp", to.Key)
	cmd.Env, cmd.Stderr = onlyPath(), t.Output()
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The test's end kills it.
	c := &client{t: t, in: in, lines: bufio.NewScanner(out)}
	c.hello = c.next("revision")
	return c
}

// next gives the next line that has any of those members. It passes over progress, and nothing else.
func (c *client) next(members ...string) gjson.Result {
	c.t.Helper()
	for c.lines.Scan() {
		line := gjson.Parse(c.lines.Text())
		c.seen.WriteString(line.Raw)
		for _, member := range members {
			if line.Get(member).Exists() {
				return line
			}
		}
		require.True(c.t, line.Get("progress").Exists(), "in place of %s: %s", members, line.Raw)
	}
	require.FailNow(c.t, "the client exited")
	return gjson.Result{}
}

func (c *client) ask(tool, args string, timeoutSeconds float64) {
	fmt.Fprintf(c.in, `{"tool": %q, "args": %s, "timeout": %v}`+"\n", tool, args, timeoutSeconds)
}

// hold asks for a refund, and returns once the client has heard that it waits.
func (c *client) hold(args string) {
	c.t.Helper()
	c.ask("refund", args, apptest.Patience.Seconds())
	require.Contains(c.t, c.next("progress").Get("progress").Str, "a person must approve")
}

func (c *client) result() (text string, isError bool) {
	c.t.Helper()
	result := c.next("result").Get("result")
	for _, block := range result.Get("content").Array() {
		text += block.Get("text").Str + "\n"
	}
	return text, result.Get("isError").Bool()
}

const credential = "billing-secret-0123456789"

func shop(database string) apptest.Options {
	return apptest.Options{
		Database: database, Env: map[string]string{"BILLING": credential},
		Config: `
tools:
  refund: {url: $TOOLS/refund, effect: irreversible, token_env: BILLING, input: {type: object, required: [order]}}
  broken: {url: $TOOLS/broken, effect: read, token_env: BILLING}
  Bash: {approve_when: "true"}`,
		Tools: map[string]http.HandlerFunc{
			"refund": func(w http.ResponseWriter, r *http.Request) {
				args, _ := io.ReadAll(r.Body)
				fmt.Fprintf(w, `{"refunded": %s, "as": %q}`, args, r.Header.Get("Authorization"))
			},
			"broken": func(w http.ResponseWriter, r *http.Request) {
				http.Error(w, "bad token "+r.Header.Get("Authorization"), http.StatusForbidden)
			},
		},
	}
}

// decide gives a verdict on the one open item.
func decide(t *testing.T, admin apptest.Client, action string, value any) {
	t.Helper()
	var items []gjson.Result
	apptest.Eventually(t, "an item is open", func() bool {
		items = admin.Do("GET", "/api/v1/reviews", nil).OK().JSON("items").Array()
		return len(items) > 0
	})
	require.Len(t, items, 1)
	verdict := map[string]any{"version": items[0].Get("version").Int(), "reason": "checked"}
	if value != nil {
		verdict["value"] = value
	}
	admin.Do("POST", "/api/v1/reviews/"+items[0].Get("id").Str+"/"+action, verdict).OK()
}

func refunds(tools *apptest.Tools) (args []string) {
	for _, call := range tools.Calls("refund") {
		args = append(args, call.Args)
	}
	return args
}

func TestAClientWaitsOnARefund(t *testing.T) {
	for _, p := range programs {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			app := apptest.Start(t, shop(""))
			c := p.connect(t, app.As(auth.Runner, ""))
			require.Equal(t, p.revision, c.hello.Get("revision").Str)
			require.Equal(t, `["broken","refund"]`, c.hello.Get("tools.#.name").Raw)

			c.hold(`{"order": 1}`)
			require.Empty(t, refunds(app.Tools))
			decide(t, app.Client, "approve", nil)
			text, isError := c.result()
			require.False(t, isError, text)
			require.JSONEq(t, `{"refunded": {"order": 1}, "as": "Bearer [redacted]"}`, text)

			c.hold(`{"order": 2}`)
			decide(t, app.Client, "edit", map[string]int{"order": 20})
			text, _ = c.result()
			require.Contains(t, text, `changed the arguments of this call to: {"order":20}`)

			c.hold(`{"order": 3}`)
			decide(t, app.Client, "reject", nil)
			text, isError = c.result()
			require.True(t, isError)
			require.Contains(t, text, "A person refused this call")

			// The client gives up twice. The verdict comes before it asks again, or after.
			for _, early := range []bool{true, false} {
				args := fmt.Sprintf(`{"order":"%v"}`, early)
				for range 2 {
					c.ask("refund", args, 0.3)
					c.next("raised")
				}
				if !early {
					c.hold(args)
				}
				if decide(t, app.Client, "approve", nil); early {
					c.ask("refund", args, apptest.Patience.Seconds())
				}
				text, isError = c.result()
				require.False(t, isError, text)
				require.Contains(t, text, args)
			}

			c.ask("broken", "{}", apptest.Patience.Seconds())
			text, isError = c.result()
			require.True(t, isError)
			require.Contains(t, text, "bad token Bearer [redacted]")
			c.ask("Bash", "{}", apptest.Patience.Seconds())
			require.Contains(t, c.next("raised").Raw, "There is no tool")

			require.Equal(t, []string{`{"order":1}`, `{"order":20}`, `{"order":"true"}`, `{"order":"false"}`}, refunds(app.Tools))
			require.Equal(t, "Bearer "+credential, app.Tools.Calls("refund")[0].Header.Get("Authorization"))
			require.NotContains(t, c.seen.String(), credential)
			require.EqualValues(t, 5, app.Do("GET", "/api/v1/reviews?status=all", nil).JSON("items.#").Int())
		})
	}
}

func TestAClientComesBackToAnotherNodeAfterAKill(t *testing.T) {
	for _, p := range programs {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			world := apptest.NewWorld(t, shop(dbtest.Postgres(t)))
			first, second := world.Serve(), world.Serve()
			p.connect(t, first.Client).hold(`{"order": 1}`)
			first.Kill()

			c := p.connect(t, second.Client)
			c.hold(`{"order": 1}`)
			decide(t, second.Client, "approve", nil)
			text, isError := c.result()
			require.False(t, isError, text)
			require.Equal(t, []string{`{"order":1}`}, refunds(world.Tools))
		})
	}
}
