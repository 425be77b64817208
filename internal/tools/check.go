package tools

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"github.com/dizgin/dizgin/internal/expr"
	"github.com/dizgin/dizgin/internal/format/schema"
)

var (
	// toolName is what both OpenAI and Anthropic accept as a function's name.
	toolName     = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
	ownToolName  = regexp.MustCompile(`^[\pL\pN_ .:/-]{1,200}$`)
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

// Check finds every mistake that shows without reading a secret or reaching a server. Each is a *ConfigError.
func (o Options) Check() []error {
	c := &checker{pools: o.Pools, servers: o.MCP}
	for _, name := range sortedKeys(o.Pools) {
		p := o.Pools[name]
		c.refuse(p.Concurrency < 0 || p.Queue < 0 || p.Wait < 0, "pools."+name, "concurrency, queue and wait cannot be negative")
	}
	for _, name := range sortedKeys(o.Tools) {
		c.tool(name, o.Tools[name])
	}
	for _, name := range sortedKeys(o.MCP) {
		c.server(name, o.MCP[name])
	}
	return c.mistakes
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

type mistakes []error

func (m *mistakes) add(path, format string, args ...any) {
	*m = append(*m, &ConfigError{Path: path, Message: fmt.Sprintf(format, args...)})
}

type checker struct {
	mistakes
	pools   map[string]PoolConfig
	servers map[string]MCPConfig
}

func (c *checker) refuse(wrong bool, path, format string, args ...any) {
	if wrong {
		c.add(path, format, args...)
	}
}

func (c *checker) tool(name string, t Config) {
	path := "tools." + name
	c.refuse(strings.HasPrefix(name, "transfer_to_") || strings.HasPrefix(name, "delegate_to_"), path,
		"names that begin with transfer_to_ or delegate_to_ belong to handoffs and delegates; rename the tool")
	if t.URL == "" {
		c.ownTool(path, name, t)
	} else {
		c.refuse(!toolName.MatchString(name), path, "a tool's name has up to 64 letters, digits, _ and -")
		c.url(path+".url", t.URL)
	}
	methods := []string{"", http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodGet, http.MethodDelete}
	c.refuse(!slices.Contains(methods, strings.ToUpper(t.Method)), path+".method", "%q is not POST, PUT, PATCH, GET or DELETE", t.Method)
	if t.Reconcile != "" {
		c.url(path+".reconcile", t.Reconcile)
		c.refuse(t.Effect == Read, path+".reconcile", "a read has no outcome to reconcile; remove this, or set effect: write")
		c.refuse(t.Reconcile == t.URL, path+".reconcile", "this is the tool's own url, so asking would repeat the write; give a separate endpoint")
	}
	if len(t.Input) > 0 {
		_, err := schema.Compile(t.Input)
		c.refuse(err != nil, path+".input", "%v", err)
		c.refuse(err == nil && gjson.GetBytes(t.Input, "type").Str != "object", path+".input", "models pass arguments as an object; add type: object")
		c.ruleFits(path, t)
	}
	c.headers(path, t.Headers)
	c.account(path, t.Account)
	for _, agent := range sortedKeys(t.Accounts) {
		c.account(path+".accounts."+agent, t.Accounts[agent])
	}
	c.policy(path, t.Policy)
	c.refuse(t.Cache && t.Effect == "", path+".cache", "only reads are cached; add effect: read")
	c.refuse(t.Poll && t.Effect != Read && !t.Repeatable, path+".poll", "a write is not made twice in a row, so it cannot be polled; set effect: read, or repeatable: true")
}

// ruleFits refuses a rule on an argument that the input cannot have. With has(), such a rule would let every call through.
func (c *checker) ruleFits(path string, t Config) {
	rule, err := expr.Compile(t.ApproveWhen, "args")
	input := gjson.ParseBytes(t.Input)
	if err != nil || input.Get("additionalProperties").Type != gjson.False || input.Get("patternProperties").Exists() {
		return
	}
	for _, read := range rule.References() {
		if len(read) > 1 && !input.Get("properties").Map()[read[1]].Exists() {
			c.add(path+".approve_when", "the tool's input has no %q", read[1])
			return
		}
	}
}

// ownTool checks a tool that programs run themselves. A setting that only a url makes sense of shows that the url was forgotten.
func (c *checker) ownTool(path, name string, t Config) {
	c.refuse(!ownToolName.MatchString(name), path, "a tool's name has up to 200 letters, digits, spaces and _ - . : /")
	if server, _, dotted := strings.Cut(name, "."); dotted {
		_, taken := c.servers[server]
		c.refuse(taken, path, "this names a tool of the MCP server %s; put its settings under mcp.%s.tools", server, server)
	}
	for _, setting := range []struct {
		name string
		set  bool
	}{
		{"method", t.Method != ""}, {"reconcile", t.Reconcile != ""}, {"headers", len(t.Headers) > 0}, {"accounts", len(t.Accounts) > 0},
		{"token_env", t.TokenEnv != ""}, {"headers_env", len(t.HeadersEnv) > 0}, {"pool", t.Pool != ""}, {"cache", t.Cache},
	} {
		c.refuse(setting.set, path+"."+setting.name, "this is for a tool that Dizgin calls; add a url, or remove it if the program runs the tool")
	}
}

func (c *checker) server(name string, s MCPConfig) {
	path := "mcp." + name
	c.refuse(!toolName.MatchString(name), path, "a server's name has up to 64 letters, digits, _ and -")
	switch {
	case (len(s.Command) == 0) == (s.URL == ""):
		c.add(path, "give either command, such as [my-mcp-server], or url")
	case s.URL != "":
		c.url(path+".url", s.URL)
		c.refuse(len(s.Env)+len(s.SecretsEnv) > 0, path, "env and secrets_env are for a command; with url, use token_env or headers_env")
	default:
		c.refuse(len(s.Headers) > 0 || !s.empty(), path, "headers and token_env are for a url; with command, use env or secrets_env")
	}
	for _, inner := range sortedKeys(s.SecretsEnv) {
		c.variable(path+".secrets_env."+inner, s.SecretsEnv[inner])
	}
	c.headers(path, s.Headers)
	c.account(path, s.Account)
	c.policy(path, Policy{Timeout: s.Timeout, Pool: s.Pool})
	for _, tool := range sortedKeys(s.Tools) {
		c.policy(path+".tools."+tool, s.Tools[tool])
	}
}

func (c *checker) policy(path string, p Policy) {
	c.refuse(!slices.Contains([]Effect{"", Read, Write, Irreversible}, p.Effect), path+".effect", "%q is not read, write or irreversible", p.Effect)
	c.refuse(p.Timeout < 0, path+".timeout", "a timeout cannot be negative")
	c.refuse(p.SettlesWithin < 0, path+".settles_within", "a time cannot be negative")
	c.refuse(!(p.CostUSD >= 0 && p.CostUSD <= 1e6), path+".cost_usd", "a call's cost is between 0 and 1,000,000 dollars")
	c.refuse(p.MaxResultBytes < 0, path+".max_result_bytes", "a size cannot be negative")
	c.refuse(p.Cache && (p.Effect == Write || p.Effect == Irreversible), path+".cache", "only reads are cached, and this tool's effect is %s", p.Effect)
	c.refuse(p.Cache && p.Poll, path+".cache", "a cached poll would never see a change; remove cache or poll")
	if p.Key != "" {
		_, err := expr.Compile(p.Key, "args")
		c.refuse(err != nil, path+".key", "%v", err)
		c.refuse(p.Effect == Read, path+".key", "a business key guards a write; remove it, or set effect: write")
	}
	if p.ApproveWhen != "" {
		rule, err := expr.Compile(p.ApproveWhen, "args")
		c.refuse(err != nil, path+".approve_when", "%v", err)
		c.refuse(err == nil && !rule.CanBeCondition(), path+".approve_when", "this must give true or false, as args.amount > 100 does")
		c.refuse(p.Effect == Irreversible, path+".approve_when", "every call of an irreversible tool is approved; remove this, or set effect: write")
	}
	if _, defined := c.pools[p.Pool]; p.Pool != "" && !defined {
		c.add(path+".pool", "there is no pool %q; add `pools: {%s: {concurrency: 16}}`", p.Pool, p.Pool)
	}
}

// url never quotes the text, which may hold a password.
func (c *checker) url(path, text string) {
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" {
		c.add(path, "give a URL that begins with http:// or https://")
		return
	}
	c.refuse(u.User != nil, path, "a URL may not hold a password; use token_env or headers_env")
	c.refuse(strings.ContainsAny(text, "{}"), path, "a URL is fixed and takes no {placeholders}; arguments travel in the body or the query")
}

func (c *checker) headers(path string, headers map[string]string) {
	for _, name := range sortedKeys(headers) {
		at := path + ".headers." + name
		c.headerName(at, name)
		c.refuse(!httpguts.ValidHeaderFieldValue(headers[name]), at, "a header's value cannot hold a line break or a control character")
		c.refuse(strings.EqualFold(name, "Authorization"), at, "a credential belongs in the environment; use token_env or headers_env")
	}
}

func (c *checker) headerName(path, name string) {
	name = http.CanonicalHeaderKey(name)
	c.refuse(!httpguts.ValidHeaderFieldName(name), path, "%q is not a header's name", name)
	c.refuse(name == keyHeader || strings.HasPrefix(name, "X-Dizgin-"), path, "Dizgin sets %s itself", name)
}

func (c *checker) account(path string, a Account) {
	if a.TokenEnv != "" {
		c.variable(path+".token_env", a.TokenEnv)
	}
	for _, name := range sortedKeys(a.HeadersEnv) {
		c.headerName(path+".headers_env."+name, name)
		c.variable(path+".headers_env."+name, a.HeadersEnv[name])
	}
}

func (c *checker) variable(path, name string) {
	c.refuse(!variableName.MatchString(name), path, "give the name of an environment variable, such as BILLING_TOKEN, not its value")
}
