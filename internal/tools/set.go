// Package tools calls the HTTP and MCP tools that the server's config defines.
//
// A call is sent at most once, to an address that only the config chooses. Its failure says whether
// the tool may have acted, and neither a result nor a failure carries a credential. Pools, retries,
// caching and approvals are the caller's: a Tool only states what they need to know.
package tools

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/dizgin/dizgin/internal/fault"
	"github.com/dizgin/dizgin/internal/format/rawjson"
	"github.com/dizgin/dizgin/internal/format/stored"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/suggest"
)

// longestMessage bounds what a tool's own words add to a fault, which is stored and shown to a model.
const longestMessage = 2000

// Set is the tools of one server. After New, only the tools of an MCP server that was down are added.
type Set struct {
	tools   map[string]*Tool
	servers map[string]*mcpServer
	secrets secrets
	// awaited stands for the configured tools of each MCP server, until it lists its own.
	awaited   map[string][]*Tool
	transport *http.Transport
	listing   sync.WaitGroup
	names     atomic.Pointer[index]
	indexing  sync.Mutex
}

// New reads the secrets, and asks each MCP server for its tools. One that is down is asked again until it answers.
// The error joins one *ConfigError per mistake.
func New(ctx context.Context, o Options) (*Set, error) {
	if err := errors.Join(o.Check()...); err != nil {
		return nil, err
	}
	s := &Set{tools: map[string]*Tool{}, servers: map[string]*mcpServer{}, awaited: map[string][]*Tool{}, transport: newTransport()}
	v := &credentialReader{getenv: o.Getenv, secrets: &s.secrets}
	for _, name := range sortedKeys(o.Tools) {
		if c := o.Tools[name]; c.URL == "" {
			s.addOwn(name, c, v)
		} else {
			s.addHTTP(name, c, o.Pools, v)
		}
	}
	for _, name := range sortedKeys(o.MCP) {
		s.servers[name] = newMCPServer("mcp."+name, o.MCP[name], o.Dir, s.transport, v)
		s.await(name, o)
	}
	if len(v.mistakes) == 0 {
		v.mistakes = s.listAll(ctx, o)
	}
	if err := cmp.Or(ctx.Err(), errors.Join(v.mistakes...)); err != nil {
		s.Close()
		return nil, err
	}
	s.reindex()
	return s, nil
}

func (s *Set) addOwn(name string, c Config, v *credentialReader) {
	from := source{input: c.Input}
	if len(c.Input) == 0 {
		from.input = []byte("{}") // A program's tool may take free text.
	}
	t, err := newTool(name, c.Policy, from, nil)
	if err != nil {
		v.add("tools."+name, "%v", err)
		return
	}
	t.Own, t.Timeout, s.tools[name] = true, c.Timeout, t
}

// Close ends the MCP programs and drops idle connections.
func (s *Set) Close() {
	var closing sync.WaitGroup
	for _, server := range s.servers {
		closing.Go(server.close)
	}
	closing.Wait()
	s.listing.Wait()
	s.transport.CloseIdleConnections()
}

// Tool finds a tool by name. The error is an Invalid problem, or Unavailable while its MCP server has not listed its tools.
func (s *Set) Tool(name string) (*Tool, error) {
	known := s.tools
	if prefix, _, dotted := strings.Cut(name, "."); dotted && s.servers[prefix] != nil {
		offer := s.servers[prefix].offer.Load()
		if offer.missing != "" {
			return nil, problem.New(problem.Unavailable, "mcp_unavailable", "tool %q cannot be used yet, because the MCP server %s %s", name, prefix, offer.missing)
		}
		if why, ok := offer.unusable[name]; ok {
			return nil, problem.New(problem.Invalid, "unknown_tool", "tool %q cannot be used, because its server's input schema is not valid: %v", name, why)
		}
		known = offer.tools
	}
	if t, ok := known[name]; ok {
		return t, nil
	}
	if near := suggest.Nearest(name, sortedKeys(known)); near != "" {
		return nil, problem.New(problem.Invalid, "unknown_tool", "there is no tool %q; did you mean %q?", name, near)
	}
	return nil, problem.New(problem.Invalid, "unknown_tool", "there is no tool %q; define it under tools or mcp in the server's config", name)
}

// Callable is Tool for one that Dizgin is to call itself, so it refuses one without a url.
func (s *Set) Callable(name string) (*Tool, error) {
	t, err := s.Tool(name)
	if err == nil && t.Own {
		return nil, ErrNoURL(name)
	}
	return t, err
}

// Call makes one attempt, within the tool's timeout. The result is always JSON: a body that is not
// becomes a string, and an empty one null. The error is a *fault.Fault.
func (s *Set) Call(ctx context.Context, r Request) ([]byte, error) {
	t, err := s.allowedTool(r)
	if err != nil {
		return nil, err
	}
	return s.attempt(ctx, t, t.call, r)
}

// Reconcile asks the tool whether the call with that key happened. After an error it is still not known.
func (s *Set) Reconcile(ctx context.Context, r Request) (happened bool, result []byte, err error) {
	t, err := s.allowedTool(r)
	if err != nil {
		return false, nil, err
	}
	if !t.Reconciles {
		return false, nil, &fault.Fault{Code: fault.Rejected, Message: t.Name + " has no reconcile endpoint"}
	}
	body, err := s.attempt(ctx, t, t.reconcile, r)
	if err != nil {
		return false, nil, err
	}
	answer := struct {
		Happened *bool           `json:"happened"`
		Result   json.RawMessage `json:"result"`
	}{Result: asJSON(nil)}
	if json.Unmarshal(body, &answer) != nil || answer.Happened == nil {
		return false, nil, &fault.Fault{
			Code: fault.Malformed, Retryable: true,
			Message: "the reconcile endpoint of " + t.Name + ` answered neither {"happened": true} nor {"happened": false}`,
		}
	}
	if !*answer.Happened {
		return false, nil, nil
	}
	return true, answer.Result, nil
}

func (s *Set) allowedTool(r Request) (*Tool, error) {
	t, err := s.Callable(r.Tool)
	if err == nil {
		err = t.Allows(r.Tenant, r.Agent)
	}
	if err != nil {
		return nil, &fault.Fault{Code: fault.Rejected, Message: err.Error()}
	}
	return t, nil
}

func (s *Set) attempt(ctx context.Context, t *Tool, send func(context.Context, Request) ([]byte, error), r Request) ([]byte, error) {
	if len(r.Args) == 0 {
		r.Args = []byte("{}")
	}
	ctx, cancel := context.WithTimeout(ctx, t.Timeout)
	defer cancel()
	body, err := send(ctx, r)
	if err == nil && len(body) > t.maxResult {
		err = tooLarge(t.maxResult)
	}
	if err != nil {
		f := *fault.Of(err)
		f.Message = t.Name + " " + s.safeMessage(f.Message)
		return nil, &f
	}
	return asJSON(s.secrets.scrub(body)), nil
}

// safeMessage makes outside text fit to be stored and shown. It scrubs first, since a cut could split a secret.
func (s *Set) safeMessage(message string) string {
	text := s.secrets.scrub([]byte(message))
	if len(text) > longestMessage {
		text = append(text[:longestMessage], "…"...)
	}
	return string(bytes.ToValidUTF8(bytes.ReplaceAll(text, []byte{0}, nil), nil))
}

func tooLarge(limit int) *fault.Fault {
	return &fault.Fault{
		Code: fault.TooLarge, Uncertain: true,
		Message: fmt.Sprintf("answered with more than its max_result_bytes of %d", limit),
	}
}

func asJSON(body []byte) []byte {
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	if len(body) == 0 {
		return []byte("null")
	}
	if !utf8.Valid(body) {
		body = bytes.ToValidUTF8(body, []byte("\ufffd"))
	}
	if rawjson.Valid(body) {
		return bytes.TrimSpace(body)
	}
	return stored.MustPayload(string(body))
}

// CheckKnown refuses a tool whose settings are not known yet, because its MCP server has not answered.
func (s *Set) CheckKnown(name string) error {
	if !strings.Contains(name, ".") {
		return nil
	}
	if _, err := s.Tool(name); problem.Is(err, problem.Unavailable) {
		return err
	}
	return nil
}
