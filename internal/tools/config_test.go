package tools_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/format/yamlfile"
	"github.com/dizgin/dizgin/internal/pool"
	"github.com/dizgin/dizgin/internal/tools"
)

const token = "sk-live/4f9+Qz"

func build(t testing.TB, config string) (*tools.Set, error) {
	t.Helper()
	var file struct {
		Tools map[string]tools.Config     `yaml:"tools"`
		MCP   map[string]tools.MCPConfig  `yaml:"mcp"`
		Pools map[string]tools.PoolConfig `yaml:"pools"`
	}
	_, err := yamlfile.Decode("dizgin.yaml", []byte(config), &file)
	require.NoError(t, err)
	env := map[string]string{"TOKEN": token + "\n", "OTHER": "other-secret", "PATH": os.Getenv("PATH")}
	return tools.New(t.Context(), tools.Options{Tools: file.Tools, MCP: file.MCP, Pools: file.Pools, Getenv: func(name string) string { return env[name] }})
}

func open(t testing.TB, config string) *tools.Set {
	t.Helper()
	set, err := build(t, config)
	require.NoError(t, err)
	t.Cleanup(set.Close)
	return set
}

func tool(t *testing.T, set *tools.Set, name string) *tools.Tool {
	t.Helper()
	found, err := set.Tool(name)
	require.NoError(t, err)
	return found
}

func TestMistakesNameTheirPlaceAndNoSecret(t *testing.T) {
	const at = `url: "http://127.0.0.1/a"`
	for config, path := range map[string]string{
		`tools: {a: {token_env: T}}`: "tools.a.token_env",
		`tools: {a: {approve_when: "has(args.amout)", input: {type: object, properties: {amount: {}}, additionalProperties: false}}}`: "tools.a.approve_when",

		`tools: {a: {approve_when: "1 + 1"}}`:                       "tools.a.approve_when",
		`tools: {a: {approve_when: "amount > 1"}}`:                  "tools.a.approve_when",
		`tools: {a: {effect: irreversible, approve_when: "true"}}`:  "tools.a.approve_when",
		`tools: {a: {url: "http://me:hunter2@127.0.0.1"}}`:          "tools.a.url",
		`tools: {a: {url: "http://127.0.0.1/{id}"}}`:                "tools.a.url",
		`tools: {a b: {` + at + `}}`:                                "tools.a b",
		`tools: {transfer_to_x: {` + at + `}}`:                      "tools.transfer_to_x",
		`tools: {a: {` + at + `, cache: true}}`:                     "tools.a.cache",
		`tools: {a: {` + at + `, poll: true}}`:                      "tools.a.poll",
		`tools: {a: {` + at + `, key: order_id}}`:                   "tools.a.key",
		`tools: {a: {` + at + `, pool: slow}}`:                      "tools.a.pool",
		`tools: {a: {` + at + `, input: {type: string}}}`:           "tools.a.input",
		`tools: {a: {` + at + `, token_env: UNSET}}`:                "tools.a.token_env",
		`tools: {a: {` + at + `, token_env: sk-hunter2}}`:           "tools.a.token_env",
		`tools: {a: {` + at + `, headers: {Authorization: hi}}}`:    "tools.a.headers.Authorization",
		`tools: {a: {` + at + `, reconcile: "http://127.0.0.1/a"}}`: "tools.a.reconcile",
		`mcp: {m: {timeout: 1s}}`:                                   "mcp.m",
		`mcp: {m: {command: [no-such-mcp-server]}}`:                 "mcp.m",
	} {
		_, err := build(t, config)
		var mistake *tools.ConfigError
		require.ErrorAs(t, err, &mistake, config)
		require.Equal(t, path, mistake.Path, config)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestDefaultsAreTheSafeOnes(t *testing.T) {
	set := open(t, `
pools: {scarce: {concurrency: 2}}
tools:
  refund: {url: "http://127.0.0.1:1/refund", cost_usd: 0.0000001}
  search: {url: "http://127.0.0.1:1/search", effect: read}
  crawl: {url: "http://127.0.0.1:1/crawl", pool: scarce}`)
	refund := tool(t, set, "refund")
	require.Equal(t, tools.Write, refund.Effect)
	require.Equal(t, 30*time.Second, refund.Timeout)
	require.EqualValues(t, 1, refund.Cost)
	require.Error(t, refund.Input.Check([]byte(`[]`)))
	require.NotEqual(t, refund.Pool.Name, tool(t, set, "search").Pool.Name)
	require.Equal(t, pool.Spec{Name: "pools.scarce", Concurrency: 2}, tool(t, set, "crawl").Pool)

	_, err := set.Tool("refnud")
	require.ErrorContains(t, err, `did you mean "refund"`)
}

func TestTheContractFollowsWhatAnApprovalReliesOn(t *testing.T) {
	contract := func(settings string) string { return tool(t, open(t, `tools: {a: {`+settings+`}}`), "a").Contract }
	const at, input = `url: "http://127.0.0.1/a", `, `input: {type: object, required: [x]}`
	base := contract(at + input)
	require.Equal(t, base, contract(at+`input: {required: [x], type: object}, description: Reworded., timeout: 1s, token_env: TOKEN`))
	for _, changed := range []string{`url: "http://127.0.0.1/b", ` + input, at + `input: {type: object}`, at + input + `, effect: irreversible`, at + input + `, method: PUT`} {
		require.NotEqual(t, base, contract(changed), changed)
	}
}
