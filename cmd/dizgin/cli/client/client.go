// Package client calls a Dizgin server's HTTP API. It knows the API's conventions (the key, problems,
// pages) and none of its routes.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/dizgin/dizgin/internal/listing"
	"github.com/dizgin/dizgin/internal/problem"
)

// The variables that name a server and the key for it.
const (
	URLVariable = "DIZGIN_URL"
	KeyVariable = "DIZGIN_KEY"
)

// patience bounds the wait for an answer to begin. A backup or a backtest of a large database takes the longest.
const patience = 10 * time.Minute

// ErrUnreachable marks a request that got no answer, and so may or may not have been carried out.
var ErrUnreachable = errors.New("the server did not answer")

// Client calls one server with one key.
type Client struct {
	// URL has no trailing slash.
	URL  string
	key  string
	http *http.Client
}

// New checks the address and the key, and sends nothing.
func New(address, key string) (*Client, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return nil, fmt.Errorf("%s must be a server's address, such as http://127.0.0.1:7420", URLVariable)
	}
	if key = strings.TrimSpace(key); key == "" {
		return nil, fmt.Errorf("%s is set but %s is not. Make a key on the server's Settings page, and export it as %[2]s", URLVariable, KeyVariable)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = patience
	// A redirect would turn a POST into a GET, and a command would seem to have worked.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{URL: strings.TrimRight(u.String(), "/"), key: key, http: &http.Client{Transport: transport, CheckRedirect: stay}}, nil
}

// Close ends the idle connections, which a server that is shutting down would wait for.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Path fills each %s of a route with a name or an id, escaped.
func Path(route string, names ...string) string {
	escaped := make([]any, len(names))
	for i, name := range names {
		escaped[i] = url.PathEscape(name)
	}
	return fmt.Sprintf(route, escaped...)
}

// Request is one call. Path is below /api/v1, and empty values of Query are left out.
type Request struct {
	Method, Path string
	Query        url.Values
	// Body is sent as JSON, unless it is YAML.
	Body any
}

// YAML is a body that is sent as it is.
type YAML []byte

// Get is Do for a read.
func (c *Client) Get(ctx context.Context, path string, params url.Values, into any) error {
	return c.Do(ctx, Request{Method: http.MethodGet, Path: path, Query: params}, into)
}

// Post is Do for a command.
func (c *Client) Post(ctx context.Context, path string, body, into any) error {
	return c.Do(ctx, Request{Method: http.MethodPost, Path: path, Body: body}, into)
}

// Delete is Do for a command that ends something, with a reason for the audit log.
func (c *Client) Delete(ctx context.Context, path, reason string, into any) error {
	return c.Do(ctx, Request{Method: http.MethodDelete, Path: path, Query: url.Values{"reason": {reason}}}, into)
}

// Do decodes the answer into a value, copies it to an io.Writer, or drops it for nil. A refusal is a *problem.Problem.
func (c *Client) Do(ctx context.Context, r Request, into any) error {
	request, err := c.build(ctx, r)
	if err != nil {
		return err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return c.unreachable(ctx, errors.Unwrap(err))
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return c.refusal(response)
	}
	if w, ok := into.(io.Writer); ok {
		_, err = io.Copy(w, response.Body)
		return err
	}
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return c.unreachable(ctx, err)
	}
	if into == nil {
		return nil
	}
	if err := json.Unmarshal(answer, into); err != nil {
		return fmt.Errorf("%s does not answer as this Dizgin expects (%w). Check %s, and that both are the same version", c.URL, err, URLVariable)
	}
	return nil
}

func (c *Client) build(ctx context.Context, r Request) (*http.Request, error) {
	var body bytes.Buffer
	kind := "application/json"
	if text, ok := r.Body.(YAML); ok {
		kind = "application/yaml"
		body.Write(text)
	} else if r.Body != nil {
		encoder := json.NewEncoder(&body)
		encoder.SetEscapeHTML(false) // A run's input reaches the model as it is sent.
		if err := encoder.Encode(r.Body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, r.Method, c.URL+"/api/v1"+r.Path, &body)
	if err != nil {
		return nil, err
	}
	params := maps.Clone(r.Query)
	maps.DeleteFunc(params, func(_ string, values []string) bool { return cmp.Or(values...) == "" })
	request.URL.RawQuery = params.Encode()
	request.Header.Set("Authorization", "Bearer "+c.key)
	if r.Body != nil {
		request.Header.Set("Content-Type", kind)
	}
	return request, nil
}

func (c *Client) unreachable(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("%w at %s (%w). Start it with `dizgin serve`, or correct %s", ErrUnreachable, c.URL, cause, URLVariable)
}

func (c *Client) refusal(response *http.Response) error {
	var body struct {
		Code, Detail string
		Current      json.RawMessage
	}
	kind := problem.Kind(response.StatusCode)
	if json.NewDecoder(io.LimitReader(response.Body, 8<<20)).Decode(&body) != nil || body.Detail == "" {
		return problem.New(kind, "not_dizgin", "%s answered %s, not as Dizgin's API would. Check %s.", c.URL, response.Status, URLVariable)
	}
	if kind == problem.Unauthorized {
		body.Detail += " Check " + KeyVariable + "."
	}
	return &problem.Problem{Kind: kind, Code: body.Code, Message: body.Detail, Current: body.Current}
}

// Items yields a list's items, reading each page when it is needed.
func Items[T any](ctx context.Context, c *Client, path string, params url.Values) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		next := url.Values{}
		maps.Copy(next, params)
		for {
			var page listing.Page[T]
			if err := c.Get(ctx, path, next, &page); err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range page.Items {
				if !yield(item, nil) {
					return
				}
			}
			if page.Next == nil {
				return
			}
			next.Set("after", *page.Next)
		}
	}
}

// List collects at most limit of a list's items, or all of them for 0.
func List[T any](ctx context.Context, c *Client, path string, params url.Values, limit int) ([]T, error) {
	items := []T{}
	for item, err := range Items[T](ctx, c, path, params) {
		if err != nil {
			return nil, err
		}
		if items = append(items, item); len(items) == limit {
			break
		}
	}
	return items, nil
}
