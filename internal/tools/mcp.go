package tools

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/dizgin/dizgin/internal/fault"
)

func (m *mcpServer) call(ctx context.Context, t *Tool, remote string, r Request) ([]byte, error) {
	session, err := m.session(ctx)
	if err != nil {
		return nil, interrupted(ctx, err, false)
	}
	params := &mcp.CallToolParams{Name: remote, Arguments: json.RawMessage(r.Args), Meta: mcp.Meta{
		"dizgin/idempotency-key": r.Key, "dizgin/tenant": r.Tenant, "dizgin/run": r.Run, "dizgin/agent": r.Agent,
	}}
	seen := &exchange{tool: t}
	ctx = context.WithValue(ctx, exchangeKey{}, seen)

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
	return contents(result, t.Effect != Read)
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
		return &fault.Fault{Code: fault.Unavailable, Message: "failed: " + answer.Message, Retryable: true, Uncertain: true, Ended: true}
	}
	if ctx.Err() == nil {
		m.forget(session)
	}
	return interrupted(ctx, err, true)
}

// contents reduces a result to what a model and a workflow can use.
func contents(result *mcp.CallToolResult, writes bool) ([]byte, error) {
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
		return nil, &fault.Fault{Code: fault.Rejected, Message: "asked for more input halfway, which Dizgin does not give", Uncertain: true, Ended: true}
	case result.IsError:
		// Servers turn any exception into this, also one that comes after the work is done.
		return nil, &fault.Fault{Code: fault.Rejected, Message: "reported an error: " + string(text), Uncertain: writes, Ended: true}
	case result.StructuredContent != nil && !json.Valid(text):
		// The text is preferred when it is JSON, because the SDK has read the structure's numbers as floats.
		return json.Marshal(withoutRounded(result.StructuredContent))
	}
	return text, nil
}

// withoutRounded replaces each number that may have been a 64-bit id, since a wrong id is worse than none.
func withoutRounded(value any) any {
	switch v := value.(type) {
	case float64:
		if size := math.Abs(v); size >= 1<<53 && size <= 1<<64 {
			return "[a number too long to be read exactly]"
		}
	case []any:
		for i := range v {
			v[i] = withoutRounded(v[i])
		}
	case map[string]any:
		for name := range v {
			v[name] = withoutRounded(v[name])
		}
	}
	return value
}
