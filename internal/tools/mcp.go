package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/dizgin/dizgin/internal/fault"
)

// mostMCPTools ends a listing whose cursor never does.
const mostMCPTools = 10_000

func (s *Set) addMCP(ctx context.Context, name string, o Options, v *vault) {
	c, path, before := o.MCP[name], "mcp."+name, len(v.mistakes)
	server := newMCPServer(path, c, o.Dir, s.transport, v)
	s.servers = append(s.servers, server)
	if len(v.mistakes) > before {
		return
	}
	listed, err := server.list(ctx)
	if err != nil {
		v.add(path, "could not list the server's tools: %s", s.sayable(err.Error()))
		return
	}
	for _, configured := range sortedKeys(c.Tools) {
		if listed[configured] == nil {
			v.add(path+".tools."+configured, "the server has no such tool; it has %s", s.sayable(strings.Join(sortedKeys(listed), ", ")))
		}
	}
	for remote, listing := range listed {
		full := name + "." + remote
		from := source{host: path, address: append([]string{remote, c.URL}, c.Command...)}
		if listing.InputSchema != nil {
			from.input, _ = json.Marshal(listing.InputSchema) // it was decoded from JSON
		}
		policy := c.policy(listing)
		policy.Description = string(s.secrets.scrub([]byte(policy.Description)))
		t, err := newTool(full, policy, from, o.Pools)
		if err != nil {
			s.unusable[full] = err
			continue
		}
		t.call = func(ctx context.Context, r Request) ([]byte, error) { return server.call(ctx, t, remote, r) }
		s.tools[full] = t
	}
}

// policy settles one listed tool: its own settings, then the server's, then its hints if they are trusted.
func (c MCPConfig) policy(listed *mcp.Tool) Policy {
	p := c.Tools[listed.Name]
	p.Description = cmp.Or(p.Description, listed.Description)
	p.Timeout, p.Pool, p.Untrusted = cmp.Or(p.Timeout, c.Timeout), cmp.Or(p.Pool, c.Pool), p.Untrusted || c.Untrusted
	if p.Tenants == nil {
		p.Tenants = c.Tenants
	}
	hints := listed.Annotations
	if !c.TrustAnnotations || hints == nil || p.Effect != "" {
		return p
	}
	// The protocol reads an absent destructiveHint or openWorldHint as true.
	switch {
	case hints.ReadOnlyHint:
		p.Effect, p.Untrusted = Read, p.Untrusted || hints.OpenWorldHint == nil || *hints.OpenWorldHint
	case hints.DestructiveHint == nil || *hints.DestructiveHint:
		p.Effect = Irreversible
	}
	p.Idempotent = p.Idempotent || hints.IdempotentHint
	return p
}

func (m *mcpServer) list(ctx context.Context) (map[string]*mcp.Tool, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	session, err := m.session(ctx)
	if err != nil {
		return nil, err
	}
	listed, count := map[string]*mcp.Tool{}, 0
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		}
		if count++; count > mostMCPTools {
			return nil, fmt.Errorf("it lists more than %d", mostMCPTools)
		}
		listed[tool.Name] = tool
	}
	return listed, nil
}

func (m *mcpServer) call(ctx context.Context, t *Tool, remote string, r Request) ([]byte, error) {
	session, err := m.session(ctx)
	if err != nil {
		return nil, interrupted(ctx, err, false)
	}
	params := &mcp.CallToolParams{Name: remote, Arguments: json.RawMessage(r.Args), Meta: mcp.Meta{
		"dizgin/idempotency-key": r.Key, "dizgin/tenant": r.Tenant, "dizgin/run": r.Run, "dizgin/agent": r.Agent,
	}}
	ctx, seen := witness(ctx, t)

	// The SDK blocks, whatever the context says, on a program that has stopped reading its input.
	var result *mcp.CallToolResult
	answered := make(chan error, 1)
	go func() {
		var err error
		result, err = session.CallTool(ctx, params)
		answered <- err
	}()
	select {
	case <-ctx.Done():
		return nil, interrupted(ctx, ctx.Err(), true)
	case err := <-answered:
		if err != nil {
			return nil, m.failure(ctx, session, seen, err)
		}
	}
	return contents(result)
}

func (m *mcpServer) failure(ctx context.Context, session *mcp.ClientSession, seen *exchange, err error) *fault.Fault {
	answer, isAnswer := errors.AsType[*jsonrpc.Error](err)
	if isAnswer && (answer.Code == jsonrpc.CodeInvalidParams || answer.Code == jsonrpc.CodeMethodNotFound) {
		return &fault.Fault{Code: fault.Rejected, Message: "refused the call: " + answer.Message}
	}
	if seen.sessionRefused.Load() {
		m.forget(session)
		return interrupted(ctx, errors.New("the server has ended its session, and the next call opens another"), false)
	}
	if f := seen.fault.Load(); f != nil {
		return f
	}
	if isAnswer && ctx.Err() == nil {
		return &fault.Fault{Code: fault.Unavailable, Message: "failed: " + answer.Message, Retryable: true, Uncertain: true}
	}
	if ctx.Err() == nil {
		m.forget(session)
	}
	return interrupted(ctx, err, true)
}

// contents reduces a result to what a model and a workflow can use.
func contents(result *mcp.CallToolResult) ([]byte, error) {
	var parts []string
	for _, content := range result.Content {
		part := "[binary content left out]"
		switch c := content.(type) {
		case *mcp.TextContent:
			part = c.Text
		case *mcp.ResourceLink:
			part = c.URI
		case *mcp.EmbeddedResource:
			if c.Resource != nil && c.Resource.Text != "" {
				part = c.Resource.Text
			}
		}
		parts = append(parts, part)
	}
	text := []byte(strings.Join(parts, "\n"))
	switch {
	case result.NeedsInput():
		return nil, &fault.Fault{Code: fault.Rejected, Message: "asked for more input halfway, which Dizgin does not give", Uncertain: true}
	case result.IsError:
		return nil, &fault.Fault{Code: fault.Rejected, Message: "reported an error: " + string(text)}
	case result.StructuredContent != nil && !json.Valid(text):
		// The text is preferred when it is JSON, because the SDK has read the structure's numbers as floats.
		return json.Marshal(result.StructuredContent)
	}
	return text, nil
}
