// Command go holds a two-turn conversation through each API of the official SDKs, and prints what they parsed or raised.
// It is a module of its own, so that Dizgin does not depend on them.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
)

const (
	model    = "m"
	tool     = "lookup"
	question = "What is the weather in İzmir?"
	result   = "Sunny."
	// goOn follows an answer that has no call.
	goOn = "Go on."
)

type clients struct {
	openai    openai.Client
	anthropic anthropic.Client
}

func main() {
	ctx, key := context.Background(), os.Args[3]
	c := clients{
		openai.NewClient(option.WithBaseURL(os.Args[1]), option.WithAPIKey(key)),
		anthropic.NewClient(anthropicoption.WithBaseURL(os.Args[2]), anthropicoption.WithAPIKey(key)),
	}
	outcomes := map[string]any{}
	outcome := func(parsed any, err error) any {
		if refusal, ok := errors.AsType[*openai.Error](err); ok {
			return map[string]any{"raised": err.Error() + ": " + refusal.Message}
		} else if err != nil {
			return map[string]any{"raised": err.Error()}
		}
		return map[string]any{"parsed": parsed}
	}
	for suffix, stream := range map[string]bool{"": false, "_stream": true} {
		outcomes["chat"+suffix] = outcome(c.chat(ctx, stream))
		outcomes["responses"+suffix] = outcome(c.responses(ctx, stream))
		outcomes["messages"+suffix] = outcome(c.messages(ctx, stream))
	}
	outcomes["embeddings"] = outcome(c.openai.Embeddings.New(ctx, openai.EmbeddingNewParams{
		Model: model, Input: openai.EmbeddingNewParamsInputUnion{OfString: openai.String("weather")},
	}))
	outcomes["models"] = outcome(c.openai.Models.List(ctx))
	outcomes["count_tokens"] = outcome(c.anthropic.Messages.CountTokens(ctx, anthropic.MessageCountTokensParams{
		Model: model, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(question))},
	}))
	if err := json.NewEncoder(os.Stdout).Encode(outcomes); err != nil {
		log.Fatal(err)
	}
}

func (c clients) chat(ctx context.Context, stream bool) (any, error) {
	params := openai.ChatCompletionNewParams{
		Model: model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(question)},
		Tools: []openai.ChatCompletionToolUnionParam{openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: tool})},
	}
	ask := func() (*openai.ChatCompletion, error) {
		if !stream {
			return c.openai.Chat.Completions.New(ctx, params)
		}
		var whole openai.ChatCompletionAccumulator
		chunks := c.openai.Chat.Completions.NewStreaming(ctx, params)
		for chunks.Next() {
			if !whole.AddChunk(chunks.Current()) {
				return nil, errors.New("the accumulator refused a chunk")
			}
		}
		return &whole.ChatCompletion, chunks.Err()
	}
	first, err := ask()
	if err != nil {
		return nil, err
	}
	message := first.Choices[0].Message
	params.Messages = append(params.Messages, message.ToParam())
	for _, call := range message.ToolCalls {
		params.Messages = append(params.Messages, openai.ToolMessage(result, call.ID))
	}
	if len(message.ToolCalls) == 0 {
		params.Messages = append(params.Messages, openai.UserMessage(goOn))
	}
	second, err := ask()
	return []any{first, second}, err
}

func (c clients) responses(ctx context.Context, stream bool) (any, error) {
	params := responses.ResponseNewParams{
		Model: model, Input: responses.ResponseNewParamsInputUnion{OfString: openai.String(question)},
		Tools: []responses.ToolUnionParam{{OfFunction: &responses.FunctionToolParam{Name: tool}}},
	}
	ask := func() (whole *responses.Response, err error) {
		if !stream {
			return c.openai.Responses.New(ctx, params)
		}
		events := c.openai.Responses.NewStreaming(ctx, params)
		for events.Next() {
			if event := events.Current(); event.Type == "response.completed" {
				whole = &event.Response
			}
		}
		if whole == nil && events.Err() == nil {
			return nil, errors.New("the stream ended in silence")
		}
		return whole, events.Err()
	}
	first, err := ask()
	if err != nil {
		return nil, err
	}
	var input []map[string]string
	for _, item := range first.Output {
		if item.Type == "function_call" {
			input = append(input, map[string]string{"type": "function_call_output", "call_id": item.CallID, "output": result})
		}
	}
	if input == nil {
		input = append(input, map[string]string{"role": "user", "content": goOn})
	}
	params.PreviousResponseID = openai.String(first.ID)
	params.SetExtraFields(map[string]any{"input": input})
	second, err := ask()
	return []any{first, second}, err
}

func (c clients) messages(ctx context.Context, stream bool) (any, error) {
	params := anthropic.MessageNewParams{
		Model: model, MaxTokens: 2048, Thinking: anthropic.ThinkingConfigParamOfEnabled(1024),
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(question))},
		Tools:    []anthropic.ToolUnionParam{{OfTool: &anthropic.ToolParam{Name: tool}}},
	}
	ask := func() (*anthropic.Message, error) {
		if !stream {
			return c.anthropic.Messages.New(ctx, params)
		}
		var whole anthropic.Message
		events := c.anthropic.Messages.NewStreaming(ctx, params)
		for events.Next() {
			if err := whole.Accumulate(events.Current()); err != nil {
				return nil, err
			}
		}
		return &whole, events.Err()
	}
	first, err := ask()
	if err != nil {
		return nil, err
	}
	var answers []anthropic.ContentBlockParamUnion
	for _, block := range first.Content {
		if block.Type == "tool_use" {
			answers = append(answers, anthropic.NewToolResultBlock(block.ID, result, false))
		}
	}
	if answers == nil {
		answers = append(answers, anthropic.NewTextBlock(goOn))
	}
	params.Messages = append(params.Messages, first.ToParam(), anthropic.NewUserMessage(answers...))
	second, err := ask()
	return []any{first, second}, err
}
