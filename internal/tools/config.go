package tools

import (
	"time"

	"github.com/dizgin/dizgin/internal/format/yamlfile"
	"github.com/dizgin/dizgin/internal/problem"
)

// Effect says what a call does to the world, and so what may be done when its outcome is not known.
type Effect string

// The effects that a tool may declare.
const (
	Read         Effect = "read"
	Write        Effect = "write"
	Irreversible Effect = "irreversible"
)

// The values of a Policy's unset fields.
const (
	defaultTimeout   = 30 * time.Second
	defaultMaxResult = 8 << 20
	// leastSettlesWithin covers a request that a proxy or a busy server holds in a queue, however short the tool's timeout.
	leastSettlesWithin = 30 * time.Second
)

// Policy is how Dizgin treats a tool, whatever protocol reaches it.
type Policy struct {
	Description    string        `yaml:"description" doc:"What the model is told that the tool does."`
	Effect         Effect        `yaml:"effect" enum:"read,write,irreversible" doc:"read, write (the default) or irreversible, which a person approves first."`
	ApproveWhen    string        `yaml:"approve_when" doc:"A condition on args, such as args.amount > 100. A person approves a call for which it holds, or cannot be evaluated."`
	Timeout        time.Duration `yaml:"timeout" doc:"Of one call; 30s by default. Without a url, how long the program has to show the result; gateway.quiet_after by default."`
	SettlesWithin  time.Duration `yaml:"settles_within" doc:"How long a write may still take effect after Dizgin has stopped waiting for it. Until then, \"it did not happen\" does not count. Default: the timeout, and at least 30s."`
	Cache          bool          `yaml:"cache" doc:"Answer identical reads within one run from memory, until that run writes."`
	Poll           bool          `yaml:"poll" doc:"Repeating this call is not a loop; only the budgets bound it."`
	Untrusted      bool          `yaml:"untrusted" doc:"Results hold outside content, so an agent with this tool may have no irreversible one."`
	Idempotent     bool          `yaml:"idempotent" doc:"A second call with the same Idempotency-Key does nothing more, so an unknown outcome is retried."`
	Repeatable     bool          `yaml:"repeatable" doc:"A model may make the same write twice in a row."`
	Key            string        `yaml:"key" doc:"A business key, such as args.order_id: one effect per key and tenant, across runs."`
	Pool           string        `yaml:"pool" doc:"A name under pools; by default the host's reads share one pool and its writes another."`
	Tenants        []string      `yaml:"tenants" doc:"The tenants that may call it; all by default."`
	CostUSD        float64       `yaml:"cost_usd" doc:"Charged for each call."`
	MaxResultBytes int           `yaml:"max_result_bytes" doc:"The largest result; 8 MiB by default."`
}

// Account names the environment variables that hold a credential.
type Account struct {
	TokenEnv   string            `yaml:"token_env" doc:"The variable whose value is sent as a bearer token."`
	HeadersEnv map[string]string `yaml:"headers_env" doc:"Secret headers: each header's name, and the variable that holds its value."`
}

func (a Account) empty() bool { return a.TokenEnv == "" && len(a.HeadersEnv) == 0 }

// Config is one entry under `tools:`.
type Config struct {
	URL       string             `yaml:"url" doc:"Where calls go. A 2xx body is the result. Without it, a guarded program runs the tool itself and the gateway gates it."`
	Method    string             `yaml:"method" enum:"POST,PUT,PATCH,GET,DELETE" doc:"POST by default. GET and DELETE send the arguments as a query, the others as JSON."`
	Input     yamlfile.JSON      `yaml:"input" doc:"The JSON Schema of the arguments."`
	Reconcile string             `yaml:"reconcile" doc:"A URL that says whether a write with an unknown outcome happened."`
	Headers   map[string]string  `yaml:"headers" doc:"Headers that are not secret."`
	Accounts  map[string]Account `yaml:"accounts" doc:"Each agent's own credential. Agents that are not listed may not call the tool."`
	Account   `yaml:",inline"`
	Policy    `yaml:",inline"`
}

// ErrNoURL is why a workflow cannot use a tool that only programs run.
func ErrNoURL(name string) error {
	return problem.New(problem.Invalid, "unknown_tool", "tool %q has no url, so only a guarded program can run it; give it a url in the server's config", name)
}

// MCPConfig is one entry under `mcp:`.
type MCPConfig struct {
	Command          []string          `yaml:"command" doc:"The program and its arguments, for a server on stdio."`
	Env              map[string]string `yaml:"env" doc:"Variables of that program that are not secret. It inherits only PATH, HOME and the like."`
	SecretsEnv       map[string]string `yaml:"secrets_env" doc:"Secret variables of that program: each one's name, and Dizgin's variable that holds its value."`
	URL              string            `yaml:"url" doc:"The endpoint of a server on Streamable HTTP."`
	Headers          map[string]string `yaml:"headers" doc:"Headers that are not secret."`
	Account          `yaml:",inline"`
	TrustAnnotations bool              `yaml:"trust_annotations" doc:"Take each tool's effect from the server's own hints."`
	Timeout          time.Duration     `yaml:"timeout" doc:"Of one call; 30s by default."`
	Untrusted        bool              `yaml:"untrusted" doc:"Every tool of this server returns outside content."`
	Pool             string            `yaml:"pool" doc:"A name under pools; by default the server's reads share one pool and its writes another."`
	Tenants          []string          `yaml:"tenants" doc:"The tenants that may call its tools; all by default."`
	Tools            map[string]Policy `yaml:"tools" doc:"Settings of single tools, by the server's name for them."`
}

// PoolConfig is one entry under `pools:`.
type PoolConfig struct {
	Concurrency int           `yaml:"concurrency" doc:"Calls in flight on one node; 256 by default."`
	Queue       int           `yaml:"queue" doc:"Calls of one tenant that may wait; 4096 by default."`
	Wait        time.Duration `yaml:"wait" doc:"How long a call waits for a slot; 30s by default."`
}

// Options is the part of the server's config that defines tools.
type Options struct {
	Tools map[string]Config
	MCP   map[string]MCPConfig
	Pools map[string]PoolConfig
	// Dir is the folder that MCP programs start in.
	Dir string
	// Getenv reads secrets, and the few variables that an MCP program inherits.
	Getenv func(string) string
}

// ConfigError is a mistake in the config, at a YAML path such as "tools.refund.url".
type ConfigError struct {
	Path    string
	Message string
}

func (e *ConfigError) Error() string { return e.Path + ": " + e.Message }
