package costs_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/tests/apptest"
)

const toolsConfig = `
tenants: {acme: {}, rival: {}}
tools:
  refund: {effect: irreversible, key: args.order}
  pay: {approve_when: args.amount > 100}
  ship: {key: args.order}
  lookup: {url: "$TOOLS/lookup?token=hush-hush", effect: read, cost_usd: 0.25}
  note: {url: $TOOLS/note, effect: write, tenants: [acme]}
  delete_draft: {effect: read}`

func listTools(c apptest.Client, query string) gjson.Result {
	return c.Do("GET", "/api/v1/tools?"+query, nil).OK().JSON("@this")
}

func toolIn(list gjson.Result, name, fields string) string {
	return list.Get(fmt.Sprintf("items.#(name==%q).[%s]", name, fields)).Raw
}

func TestToolsJoinTheConfigTheLedgerAndTheSwitches(t *testing.T) {
	t.Parallel()
	tools := map[string]http.HandlerFunc{"lookup": func(http.ResponseWriter, *http.Request) {}}
	apptest.Each(t, apptest.Options{Config: toolsConfig, Model: apptest.CallsWhatIsNamed, Tools: tools}, func(t *testing.T, app *apptest.App) {
		acme, rival := app.As(auth.Operator, "acme"), app.As(auth.Operator, "rival")
		acme.RunOwnTools("mcp__billing__pay", "deleteUser", "deleteUser", "get_refund_status")
		rival.RunOwnTools("deleteUser", "note")
		app.Publish("name: look\nsteps: [{id: look, tool: lookup}]")
		app.Await(app.BeginFor("acme", "look", "{}"))
		off := acme.Do("POST", "/api/v1/killswitches", `{"tool": "deleteuser", "action": "pause", "reason": "a drill"}`).OK().JSON("id").Str

		all := listTools(app.Client, "")
		const gate = "gated,gate,runs_on,ungated_write,approve_when,key"
		require.Equal(t, `[true,"always","program",false,"args.order"]`, toolIn(all, "refund", gate))
		require.Equal(t, `[true,"rule","program",false,"args.amount > 100"]`, toolIn(all, "pay", gate))
		require.Equal(t, `[true,1]`, toolIn(all, "pay", "configured,calls"), "under another spelling")
		require.Equal(t, `[true,"key","program",false,"args.order"]`, toolIn(all, "ship", gate))
		require.Equal(t, `[false,"none","http",true]`, toolIn(all, "note", gate), "it is declared a write")
		require.Equal(t, `[false,"none","program",false]`, toolIn(all, "delete_draft", gate), "it is declared a read")
		require.Equal(t, `[false,"none","program",false]`, toolIn(all, "get_refund_status", gate))
		require.Equal(t, `[true,3,["`+off+`"]]`, toolIn(all, "deleteUser", "ungated_write,calls,switches.#.id"))
		host := strings.TrimPrefix(app.Tools.URL, "http://")
		require.Equal(t, `["`+host+`",1,250000]`, toolIn(all, "lookup", "server,calls,cost_micros"))
		require.NotContains(t, all.Raw, "hush-hush")
		require.Equal(t, "[8,3,2]", all.Get("total.[tools,gated,ungated_writes]").Raw)

		for _, c := range []apptest.Client{app.Client, acme, rival} {
			list, costs := listTools(c, ""), c.Do("GET", "/api/v1/costs?group_by=tool", nil).OK()
			for _, item := range costs.JSON(`items.#(tool!="")#`).Array() {
				require.Equal(t, item.Get("[tool_calls,cost_micros]").Raw, toolIn(list, strings.TrimPrefix(item.Get("tool").Str, "mcp__billing__"), "calls,cost_micros"))
			}
			require.Equal(t, costs.JSON("total.tool_calls").Int(), list.Get("total.calls").Int())
		}

		theirs := listTools(rival, "")
		require.Equal(t, `[1]`, toolIn(theirs, "deleteUser", "calls,switches"))
		require.Equal(t, `["program",false]`, toolIn(theirs, "note", "runs_on,configured,effect"), "acme's tool of that name is not its business")
		require.NotContains(t, theirs.Raw, "get_refund_status")
		require.NotContains(t, theirs.Raw, host)
		require.Equal(t, theirs.Get("total").Raw, listTools(app.Client, "tenant=rival").Get("total").Raw)
		require.Equal(t, `[1]`, toolIn(listTools(app.Client, "tenant=rival"), "deleteUser", "calls,switches"))

		names := func(query string) string { return listTools(app.Client, query).Get("items.#.name").Raw }
		require.Equal(t, `["note","deleteUser"]`, names("show=ungated_writes"))
		require.Equal(t, `["pay"]`, names("show=gated&name=PAY"))
		require.Equal(t, `["delete_draft","lookup","note","pay","refund","ship"]`, names("to=2020-01-01"))
		for _, query := range []string{"after=nonsense", "from=yesterday", "show=some"} {
			require.Contains(t, []int{400, 422}, app.Do("GET", "/api/v1/tools?"+query, nil).Status, query)
		}
	})
}

func TestTheSuggestedLinesGateTheirTools(t *testing.T) {
	t.Parallel()
	files := mcp.NewServer(&mcp.Implementation{Name: "files"}, nil)
	for _, name := range []string{"delete_file", "read_file"} {
		files.AddTool(&mcp.Tool{Name: name, InputSchema: map[string]any{"type": "object"}},
			func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return &mcp.CallToolResult{}, nil
			})
	}
	endpoint := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return files }, nil))
	t.Cleanup(endpoint.Close)
	address := "    url: " + endpoint.URL + "/hush-hush\n"
	app := apptest.Start(t, apptest.Options{Config: "mcp:\n  files:\n" + address, Model: apptest.CallsWhatIsNamed})
	gateable := []string{"Bash", "Send Email", "stripe.refunds.create", "mcp__shop__refund", "delete: yes", "mcp__files__delete_file"}
	app.RunOwnTools(append(gateable, "delete <b>all")...)

	before := listTools(app.Client, "")
	require.Equal(t, `["mcp","files",false]`, toolIn(before, "files.read_file", "runs_on,server,ungated_write"))
	require.Equal(t, `[true]`, toolIn(before, "delete <b>all", "ungated_write,gate_with"), "the config cannot hold that name")
	require.NotContains(t, before.Raw, "hush-hush")
	for _, name := range gateable {
		name = strings.Replace(name, "mcp__files__", "files.", 1) // Its row is the configured tool's.
		lines := gjson.Get(toolIn(before, name, "gate_with"), "0").Str
		app.Configure(strings.Replace(lines, "  files:\n", "  files:\n"+address, 1))
		app.Restart()
		require.Equal(t, `["always",false]`, toolIn(listTools(app.Client, ""), name, "gate,ungated_write"), lines)
	}
}

func TestTheGatedToolsOfAnMCPServerThatIsDownAreListed(t *testing.T) {
	t.Parallel()
	app := apptest.Start(t, apptest.Options{Config: `
tenants: {acme: {}}
mcp: {files: {url: $TOOLS/down, tenants: [default], tools: {wipe: {effect: irreversible}}}}`,
		Tools: map[string]http.HandlerFunc{"down": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }}})
	require.Equal(t, `[["files"],["files.wipe"],["always"]]`, listTools(app.Client, "").Get("[unlisted_servers,items.#.name,items.#.gate]").Raw)
	require.NotContains(t, listTools(app.As(auth.Viewer, "acme"), "").Raw, "files")
}

func TestMadeUpNamesArePagedBehindTheConfiguredTools(t *testing.T) {
	t.Parallel()
	app := apptest.Start(t, apptest.Options{Config: toolsConfig, Model: apptest.CallsWhatIsNamed})
	const runs, each = 12, 100
	for run := range runs {
		var names []string
		for i := range each {
			names = append(names, fmt.Sprintf("made up.%d %d%%", run, i))
		}
		app.RunOwnTools(names...)
	}
	var calls int64
	seen := map[string]bool{}
	for after, more := "", true; more; more = after != "" {
		page := listTools(app.Client, "limit=300&after="+url.QueryEscape(after))
		for _, item := range page.Get("items").Array() {
			require.Equal(t, len(seen) < 6, item.Get("configured").Bool())
			require.False(t, seen[item.Get("name").Str])
			seen[item.Get("name").Str], calls = true, calls+item.Get("calls").Int()
		}
		after = page.Get("next").Str
	}
	require.EqualValues(t, runs*each, calls)
	require.True(t, seen["(other)"])
}

func TestAToolThatIsListedAsGatedIsHeldInObserveModeToo(t *testing.T) {
	t.Parallel()
	app := apptest.Start(t, apptest.Options{Config: toolsConfig + "\ngateway: {mode: observe}", Model: apptest.CallsWhatIsNamed})
	var program sync.WaitGroup
	program.Go(func() { app.RunOwnTools("mcp__shop__refund") })
	var item gjson.Result
	apptest.Eventually(t, "the call is held", func() bool {
		item = app.Do("GET", "/api/v1/reviews", nil).OK().JSON("items.0")
		return item.Exists()
	})
	require.Zero(t, listTools(app.Client, "").Get("total.calls").Int())

	app.Do("POST", "/api/v1/reviews/"+item.Get("id").Str+"/approve", `{"reason": "checked", "version": `+item.Get("version").Raw+`}`).OK()
	program.Wait()
	require.Equal(t, `["refund","always",1]`, listTools(app.Client, "").Get("items.0.[name,gate,calls]").Raw)

	app.Do("POST", "/api/v1/killswitches", `{"tool": "refund", "action": "pause", "reason": "a drill"}`).OK()
	require.Equal(t, `["refund"]`, listTools(app.Client, "").Get("items.0.switches.#.tool").Raw)
}
