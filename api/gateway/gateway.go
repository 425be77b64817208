// Package gateway is the door for programs that speak a model provider's API. It has each model
// call admitted, passes it to the provider with the provider's key, and has it settled before the
// caller sees its end. Bytes that need no change pass unchanged. It holds no rule.
package gateway

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/dizgin/dizgin/internal/httpx/door"
	"github.com/dizgin/dizgin/internal/llm"
	"github.com/dizgin/dizgin/internal/llm/protocol"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/engine"
)

// Prefix begins every path of the gateway.
const Prefix = "/gateway/"

const (
	// maxRequest is above the providers' own limits of 32 and 50 MB.
	maxRequest = 64 << 20
	// maxWait stays under the ten minutes after which the SDKs give up.
	maxWait = 9 * time.Minute
)

// Gateway serves every path below Prefix.
type Gateway struct {
	runs   *runs.Service
	engine *engine.Engine
	door   *door.Door
	log    *slog.Logger
}

// New makes a Gateway.
func New(service *runs.Service, engine *engine.Engine, door *door.Door, log *slog.Logger) *Gateway {
	return &Gateway{runs: service, engine: engine, door: door, log: log}
}

// exchange is one request and its response.
type exchange struct {
	*Gateway
	w http.ResponseWriter
	r *http.Request
	// protocol is the endpoint's, or else the provider's. It shapes the caller's errors.
	protocol           protocol.Protocol
	provider, endpoint string
	// begun is set once the caller has had an event of a stream.
	begun bool
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{Gateway: g, w: w, r: r}
	if err := x.serve(); err != nil {
		x.fail(err)
	}
}

func (x *exchange) serve() error {
	name := x.readPath()
	api, unknown := x.runs.Providers.API(x.provider)
	spoken, free := protocol.ForPath(x.endpoint)
	if x.protocol = spoken; spoken == nil {
		x.protocol = protocol.ForAPI(api)
	}
	caller, err := x.caller(name)
	switch method := x.r.Method; {
	case err != nil:
		return err
	case unknown != nil:
		return problem.New(problem.NotFound, "unknown_provider", "%v", unknown)
	case x.r.Header.Get("Upgrade") == "websocket":
		return problem.New(problem.Forbidden, "unsupported_endpoint", "A WebSocket to %.80s cannot be metered. Use HTTP, with `stream` if you need it.", x.endpoint)
	case method == http.MethodPost && spoken != nil && !free:
		return x.meter(caller)
	case method == http.MethodPost && free, method == http.MethodGet && (x.endpoint == "/models" || strings.HasPrefix(x.endpoint, "/models/")):
		return x.passFree(caller)
	}
	return problem.New(problem.Forbidden, "unsupported_endpoint",
		"%.10s %.80s cannot be metered, so it is not passed on. The gateway takes %s and /models.", x.r.Method, x.endpoint, strings.Join(protocol.Paths(), ", "))
}

// readPath takes PROVIDER[/runs/NAME][/v1]/ENDPOINT apart, and returns the NAME.
func (x *exchange) readPath() (name string) {
	var rest string
	x.provider, rest, _ = strings.Cut(strings.TrimPrefix(x.r.URL.EscapedPath(), Prefix), "/")
	if named, ok := strings.CutPrefix(rest, "runs/"); ok {
		name, rest, _ = strings.Cut(named, "/")
	}
	// It is cleaned first, or /models/../files would pass for a model.
	x.endpoint = path.Clean("/" + unescaped(strings.TrimPrefix(rest, "v1/")))
	return unescaped(name)
}

// unescaped decodes percent-encoding, and leaves text that is not so encoded as it is.
func unescaped(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

func (x *exchange) caller(name string) (runs.Caller, error) {
	header := x.r.Header
	who, err := x.door.Key(x.r, cmp.Or(protocol.CallerKey(header), door.Bearer(x.r)))
	if given := unescaped(header.Get("X-Dizgin-Run")); given != "" {
		name = given
	} else if name == "" {
		name = traceName(header.Get("Traceparent"))
	}
	return runs.Caller{
		Who: who, Name: name, Tenant: unescaped(header.Get("X-Dizgin-Tenant")), Agent: unescaped(header.Get("X-Dizgin-Agent")),
		Workflow: unescaped(header.Get("X-Dizgin-Workflow")), Version: unescaped(header.Get("X-Dizgin-Version")),
	}, err
}

// traceName names a run after a W3C trace, VERSION-TRACE-SPAN-FLAGS. An id of zeros is no trace.
func traceName(traceparent string) string {
	_, rest, _ := strings.Cut(traceparent, "-")
	id, _, _ := strings.Cut(rest, "-")
	if len(id) != 32 || strings.Trim(id, "0123456789abcdef") != "" || strings.Trim(id, "0") == "" {
		return ""
	}
	return "trace-" + id
}

func (x *exchange) readRequest() (*protocol.Request, []byte, error) {
	body, err := door.ReadBody(x.w, x.r, maxRequest)
	if err != nil {
		return nil, nil, err
	}
	request, err := protocol.ReadRequest(x.protocol, x.endpoint, body)
	if err != nil {
		return nil, nil, problem.New(problem.Invalid, "invalid_request", "%v", err)
	}
	return request, body, nil
}

// passFree passes on a request that costs nothing.
func (x *exchange) passFree(caller runs.Caller) (err error) {
	var request *protocol.Request
	var body []byte
	if x.r.Method == http.MethodPost {
		if request, body, err = x.readRequest(); err != nil {
			return err
		}
	}
	ctx := x.r.Context()
	tenant, err := x.runs.AdmitFree(ctx, caller, x.provider, request)
	if err != nil {
		return err
	}
	release, err := x.engine.Pools.Acquire(ctx, x.runs.Providers.Pool(x.provider), tenant)
	if err != nil {
		return err
	}
	defer release()
	head, body, err := x.runs.Providers.Send(ctx, x.provider, llm.Call{Method: x.r.Method, Path: x.endpoint, Query: x.r.URL.RawQuery, Header: x.r.Header, Body: body})
	if err == nil {
		x.respond(head, body)
	}
	return err
}
