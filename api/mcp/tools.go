package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/httpx/door"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/internal/tools"
	"github.com/dizgin/dizgin/runs/guarded"
	"github.com/dizgin/dizgin/runs/kernel"
)

var anyObject = json.RawMessage(`{"type":"object"}`)

// metaRun is the member of a result's _meta that holds its run's id.
const metaRun = "dizgin/run"

func (x *exchange) list() (*sdk.ListToolsResult, error) {
	served, err := x.toolbox.List(x.caller)
	result := &sdk.ListToolsResult{Tools: []*sdk.Tool{}, Cacheable: sdk.Cacheable{CacheScope: "private"}}
	for _, tool := range served {
		name := tool.Name
		// Some frameworks give the name to their model as it is, and OpenAI and Anthropic take no dot in it.
		if x.r.URL.Query().Get("names") == "underscored" {
			name = strings.ReplaceAll(name, ".", "_")
		}
		result.Tools = append(result.Tools, &sdk.Tool{
			Name: name, Description: tool.Description, InputSchema: objectSchema(tool.Input.JSON()),
			Annotations: &sdk.ToolAnnotations{ReadOnlyHint: tool.Effect == tools.Read},
		})
	}
	return result, err
}

// objectSchema says that the arguments are an object, which a config need not. A client refuses the whole list over one schema that does not.
func objectSchema(schema []byte) any {
	if gjson.GetBytes(schema, "type").Str == "object" {
		return json.RawMessage(schema)
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(schema, &members) != nil || members == nil {
		return anyObject
	}
	members["type"] = json.RawMessage(`"object"`)
	return members
}

// call goes by the HTTP request's context, since for older revisions the SDK's outlives the connection.
func (x *exchange) call(ctx context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
	progress := &sdk.ProgressNotificationParams{ProgressToken: request.Params.GetProgressToken()}
	served, err := x.toolbox.Call(x.r.Context(), guarded.ServedCall{
		Caller: x.caller, Tool: request.Params.Name, Args: request.Params.Arguments,
		Request: x.request, MayLinger: x.r.Header.Get(headerVersion) < firstSessionless, Patience: x.patience,
		StillLetIn: x.door.Recheck(x.r, door.Bearer(x.r)),
		Waiting: func(message string) {
			if progress.ProgressToken == nil {
				x.w.keepAlive()
				return
			}
			progress.Progress, progress.Message = progress.Progress+1, message
			_ = request.Session.NotifyProgress(ctx, progress) // It fails only if the client has gone, which ends the wait.
		},
	})
	if problem.Is(err, problem.NotFound) {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: err.Error()}
	} else if err != nil {
		served.Body, served.IsError = x.toolError(err), true
	}
	return resultOf(served), nil
}

// toolError words a failure as a tool's, which a client shows to its model.
func (x *exchange) toolError(err error) []byte {
	if errors.Is(err, context.Canceled) {
		return kernel.ToolError(kernel.ReasonCancelled, "The request was cancelled. Ask again with the same arguments to get the call's outcome.", true)
	}
	p := x.door.Explain(x.r.Context(), "an MCP call", err)
	return kernel.ToolError(p.Code, p.Detail, p.Status >= 500 || p.Status == int(problem.Overloaded))
}

// resultOf puts the tool's result first, as text, and also as a structure if it is an object.
func resultOf(served guarded.ServedResult) *sdk.CallToolResult {
	result, text := &sdk.CallToolResult{IsError: served.IsError}, string(served.Body)
	switch body := gjson.ParseBytes(served.Body); {
	case body.Type == gjson.String:
		text = body.Str
	case body.IsObject() && !served.IsError && len(served.Notes) == 0:
		// Some clients show their model nothing else if there is a structure, and it must not miss a note.
		result.StructuredContent = json.RawMessage(served.Body)
	}
	for _, text := range append([]string{text}, served.Notes...) {
		result.Content = append(result.Content, &sdk.TextContent{Text: text})
	}
	if served.Run != "" {
		result.Meta = sdk.Meta{metaRun: served.Run}
	}
	return result
}
