package engine

import (
	"context"

	json "github.com/goccy/go-json"

	"github.com/dizgin/dizgin/internal/fault"
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/tools"
	"github.com/dizgin/dizgin/runs/kernel"
)

// perform makes one attempt at a call. Whether there is another is the kernel's decision.
func (e *Engine) perform(f *Flight, call kernel.Call) {
	ctx, cancel := f.Context(), func() {}
	if call.Timeout > 0 {
		ctx, cancel = context.WithTimeout(ctx, call.Timeout)
	}
	result := kernel.Result{Call: call.Number}
	var output []byte
	var err error
	if call.Model != "" {
		output, err = e.askModel(ctx, f, call, &result)
	} else {
		output, err = e.callTool(ctx, f, call, &result)
	}
	if err != nil {
		result.Fault = f.Explain(fault.Of(err))
	}
	cancel()
	f.Close()
	e.Settle(f.task.ID, result, output)
}

func (e *Engine) askModel(ctx context.Context, f *Flight, call kernel.Call, result *kernel.Result) ([]byte, error) {
	providers, request := e.service.Providers, call.Request
	model, err := providers.Model(call.Model, e.service.Now())
	if err != nil {
		return nil, notSent(err)
	}
	for _, name := range call.Offer {
		tool, err := e.service.Tools.Tool(name)
		if err != nil {
			return nil, notSent(err)
		}
		request.Tools = append(request.Tools, chat.ToolSpec{Name: name, Description: tool.Description, Input: tool.Input.JSON()})
	}
	if failure := f.Board(ctx, providers.Pool(model.Provider)); failure != nil {
		return nil, failure
	}
	reply, err := providers.Complete(ctx, call.Model, request)
	// A failed call may have reported its usage too.
	if *result = e.service.ModelResult(call, "", reply); err != nil {
		return nil, err
	}
	return json.MarshalWithOption(reply.Message, json.DisableHTMLEscape())
}

func (e *Engine) callTool(ctx context.Context, f *Flight, call kernel.Call, result *kernel.Result) (output []byte, err error) {
	tool, err := e.service.Tools.Tool(call.Tool)
	if err != nil {
		return nil, notSent(err)
	}
	if failure := f.Board(ctx, tool.Pool); failure != nil {
		return nil, failure
	}
	request := tools.Request{Tool: call.Tool, Args: call.Args, Key: call.Key, Tenant: f.task.Tenant, Run: call.Run, Agent: call.Agent}
	if call.Reconcile {
		result.Happened, output, err = e.service.Tools.Reconcile(ctx, request)
		return output, err
	}
	if call.Writes && e.service.DB.Shared() {
		ctx = fenced(ctx, func() bool { return e.service.Node.Holds(f.node) })
	}
	return e.service.Tools.Call(ctx, request)
}

func notSent(err error) *fault.Fault { return &fault.Fault{Code: fault.Rejected, Message: err.Error()} }
