// Package mcp is the door for MCP clients. It speaks Streamable HTTP through the official SDK, and hands each call to
// guarded.Toolbox. It keeps nothing between requests, so any node can take any of them.
package mcp

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/api/gateway"
	"github.com/dizgin/dizgin/internal/httpx/door"
	"github.com/dizgin/dizgin/internal/tools"
	"github.com/dizgin/dizgin/runs/guarded"
)

const (
	maxRequest = 4 << 20

	headerSession = "Mcp-Session-Id"
	headerVersion = "Mcp-Protocol-Version"
	// firstSessionless is the revision from which a client gives up on a request by hanging up.
	firstSessionless = "2026-07-28"

	instructions = "Some of these tools wait for a person's approval. If a call times out or says that it still waits, " +
		"call it again with the same arguments: that joins the first call, and does not make a second."
)

// Endpoint serves MCP clients.
type Endpoint struct {
	toolbox *guarded.Toolbox
	door    *door.Door
	version string
}

// New makes the endpoint. version is the binary's.
func New(toolbox *guarded.Toolbox, door *door.Door, version string) *Endpoint {
	return &Endpoint{toolbox, door, version}
}

// exchange is one HTTP request and its response.
type exchange struct {
	*Endpoint
	w      *stream
	r      *http.Request
	caller guarded.Caller
	// request names the message within its client's session, if it has one.
	request  string
	patience time.Duration
}

func (e *Endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{Endpoint: e, w: &stream{ResponseWriter: w}, r: r}
	defer x.w.close()
	if err := x.read(w); err != nil {
		e.door.Fail(w, r, err)
		return
	}
	w.Header().Set("X-Accel-Buffering", "no") // or nginx would gather the progress
	server := x.server()
	sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{
		Stateless: true, MaxRequestBodyBytes: maxRequest,
		// The SDK's check of Host is for servers that ask for no key. It would refuse a proxy on the same machine.
		DisableLocalhostProtection: true,
	}).ServeHTTP(x.w, r)
}

// read identifies the caller and takes in the body.
func (x *exchange) read(w http.ResponseWriter) error {
	r := x.r
	who, err := x.door.Key(r, door.Bearer(r))
	if err != nil {
		return err
	}
	if x.caller, err = x.toolbox.Admit(gateway.CallerOf(who, r.Header)); err != nil {
		return err
	}
	x.patience, err = gateway.PatienceOf(r.Header)
	if err := cmp.Or(err, x.door.SameOrigin(r)); err != nil {
		return err
	}
	body, err := door.ReadBody(w, r, maxRequest)
	if err != nil {
		return err
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return x.followSession(body)
}

// followSession lets a client of an older revision cancel a request. It does so in another, which names the first only
// within its session. So such a client is given a session's id, though nothing is stored under it.
func (x *exchange) followSession(body []byte) error {
	message, session := gjson.GetManyBytes(body, "method", "id"), x.r.Header.Get(headerSession)
	switch method, id := message[0].Str, message[1]; {
	case method == "initialize":
		x.w.Header().Set(headerSession, rand.Text())
	case session == "":
	case method == "notifications/cancelled":
		return x.toolbox.Withdraw(x.r.Context(), x.caller, session+" "+gjson.GetBytes(body, "params.requestId").String())
	case id.Exists():
		x.request = session + " " + id.String()
	}
	return nil
}

// server makes the SDK's server for this request alone, since each caller has its own tools.
func (x *exchange) server() *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: tools.ServerName, Title: "Dizgin", Version: x.version}, &sdk.ServerOptions{
		Instructions: instructions, Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
	})
	server.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
			switch request := request.(type) {
			case *sdk.ListToolsRequest:
				return x.list()
			case *sdk.CallToolRequest:
				// The toolbox says whether there is such a tool, and checks its arguments.
				if request.Params != nil {
					server.AddTool(&sdk.Tool{Name: request.Params.Name, InputSchema: anyObject}, x.call)
				}
			}
			return next(ctx, method, request)
		}
	})
	return server
}
