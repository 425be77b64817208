package api

import (
	"cmp"
	"context"
	"errors"
	"mime"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humachi"

	"github.com/dizgin/dizgin/internal/auth"
	"github.com/dizgin/dizgin/internal/format/yamlfile"
	"github.com/dizgin/dizgin/internal/httpx/door"
	"github.com/dizgin/dizgin/internal/listing"
)

const (
	jsonType = "application/json"
	csvType  = "text/csv"
	textType = "text/plain"
	yamlType = "application/yaml"
)

// op describes a route, such as "GET /runs/{id}". Its first segment is its tag in the document.
func op(route, id, summary string) huma.Operation {
	method, path, _ := strings.Cut(route, " ")
	return huma.Operation{
		Method: method, Path: Prefix + path, OperationID: id, Summary: summary, Tags: strings.Split(path, "/")[1:2],
		MaxBodyBytes: door.MaxBodyBytes, BodyReadTimeout: -1, // The door sets the deadline.
	}
}

// handle adds a route that answers 200 with an O as JSON. I is a huma input: fields tagged path, query or header, and Body.
func handle[I, O any](a *API, o huma.Operation, do func(context.Context, auth.Principal, *I) (O, error)) {
	type response struct{ Body O }
	huma.Register(a.huma, o, func(ctx context.Context, in *I) (*response, error) {
		var out response
		err := checkTexts(reflect.ValueOf(in))
		if err == nil {
			out.Body, err = do(ctx, door.Who(ctx), in)
		}
		if err != nil {
			return nil, a.door.Explain(ctx, o.OperationID, err)
		}
		return &out, nil
	})
}

// content gives, for each media type of a body, a value of its Go type. A string stands for text of any kind.
type content map[string]any

// handleRaw adds a route that reads its own body, if it has one, and writes its own answer; request and answer only
// document them. An error becomes the answer, so do returns one only before it has written anything.
func handleRaw[I any](a *API, o huma.Operation, request, answer content, do func(http.ResponseWriter, *http.Request, auth.Principal, *I) error) {
	status := cmp.Or(o.DefaultStatus, http.StatusOK)
	o.Responses = map[string]*huma.Response{strconv.Itoa(status): {Description: http.StatusText(status), Content: a.describe(answer)}}
	huma.Register(a.huma, o, func(ctx context.Context, in *I) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(c huma.Context) {
			r, w := humachi.Unwrap(c)
			err := checkTexts(reflect.ValueOf(in))
			if err == nil {
				err = do(w, r, door.Who(ctx), in)
			}
			if err != nil {
				a.door.Fail(w, r, err)
			}
		}}, nil
	})
	// Added only now, since huma would decode a body that it knew of.
	if request != nil {
		a.huma.OpenAPI().Paths[o.Path].Post.RequestBody = &huma.RequestBody{Required: true, Content: a.describe(request)}
	}
}

func (a *API) describe(c content) map[string]*huma.MediaType {
	described := map[string]*huma.MediaType{}
	for mediaType, example := range c {
		described[mediaType] = &huma.MediaType{Schema: a.huma.OpenAPI().Components.Schemas.Schema(reflect.TypeOf(example), true, "")}
	}
	return described
}

// checkTexts checks every string of an input. JSON that is passed on as bytes may hold anything.
func checkTexts(v reflect.Value) (err error) {
	switch v.Kind() {
	case reflect.String:
		return door.CheckText(v.String())
	case reflect.Pointer:
		return checkTexts(v.Elem())
	case reflect.Struct:
		for i := 0; i < v.NumField() && err == nil; i++ {
			err = checkTexts(v.Field(i))
		}
	case reflect.Slice:
		for i := 0; i < v.Len() && err == nil && v.Type().Elem().Kind() != reflect.Uint8; i++ {
			err = checkTexts(v.Index(i))
		}
	}
	return err
}

// send answers 200 with a body. A write fails only if the client has gone, and then nobody is left to tell.
func send(w http.ResponseWriter, mediaType string, body []byte) {
	setType(w, mediaType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body)
}

// sendJSON answers 200 with a value.
func sendJSON(w http.ResponseWriter, value any) error {
	setType(w, jsonType)
	return huma.DefaultJSONFormat.Marshal(w, value)
}

// attach has a browser save the answer under that name.
func attach(w http.ResponseWriter, name string) {
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
}

func setType(w http.ResponseWriter, mediaType string) {
	if strings.HasPrefix(mediaType, "text/") {
		mediaType += "; charset=utf-8"
	}
	w.Header().Set("Content-Type", mediaType)
}

// none is the input of a route that takes nothing.
type none struct{}

// Paging is embedded in the input of a list. It is exported because huma fills only exported fields.
type Paging struct {
	After string `query:"after" doc:"The previous page's next."`
	Limit int    `query:"limit" minimum:"1" doc:"Items in a page. Default: 50; above 1000 counts as 1000."`
}

func (p Paging) paging() listing.Paging { return listing.Paging(p) }

// whole gives a list that is too short to need pages the shape of all the others.
func whole[T any](items []T, err error) (listing.Page[T], error) {
	return listing.Page[T]{Items: append([]T{}, items...)}, err
}

// duration is written as in the YAML files: "30s", "20m", "7d".
type duration struct{ time.Duration }

func (d *duration) UnmarshalText(text []byte) (err error) {
	if d.Duration, err = yamlfile.ParseDuration(string(text)); err != nil || d.Duration < 0 {
		return errors.New(`write a duration with its unit, such as "30s", "20m" or "7d"`)
	}
	return nil
}

// moment is an RFC 3339 time, or a date, which stands for its start in UTC.
type moment struct{ at time.Time }

func (m *moment) UnmarshalText(text []byte) (err error) {
	if m.at, err = listing.ParseTime(string(text)); err != nil {
		return errors.New(`write a date or a time, such as "2027-01-31" or "2027-01-31T09:00:00Z"`)
	}
	return nil
}

// note is the optional body of a command that needs nothing else.
type note struct {
	Reason string `json:"reason,omitempty" doc:"Why, in up to 2,000 characters; kept in the audit log."`
}

// given is an optional body, or its zero value.
func given[T any](body *T) (value T) {
	if body != nil {
		value = *body
	}
	return value
}
