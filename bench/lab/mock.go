package lab

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"

	"github.com/tidwall/gjson"
	"github.com/valyala/fasthttp"
)

// The work of the step benchmarks: a run is StepsPerRun calls, each of which returns a fresh ResultBytes.
const (
	StepsPerRun = 10
	ResultBytes = 1024
)

// What the mock reports for every chat call.
const (
	PromptTokens = 1000
	AnswerTokens = 20
)

// Mock is the tool and the provider. It and the load use fasthttp, to leave the cores to the contenders.
type Mock struct {
	URL, Address string
	Steps, Chats atomic.Int64
	// Other answers any other path.
	Other fasthttp.RequestHandler

	server *fasthttp.Server
}

// StartMock listens on loopback.
func StartMock() (*Mock, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	m := &Mock{Address: listener.Addr().String(), URL: "http://" + listener.Addr().String()}
	m.server = &fasthttp.Server{Handler: m.answer, MaxRequestBodySize: 64 << 20, Logger: silent{}}
	go func() { _ = m.server.Serve(listener) }() // It ends with Close.
	return m, nil
}

type silent struct{}

func (silent) Printf(string, ...any) {}

// Close stops listening.
func (m *Mock) Close() { _ = m.server.Shutdown() }

func (m *Mock) answer(ctx *fasthttp.RequestCtx) {
	ctx.SetContentType("application/json")
	switch path := string(ctx.Path()); {
	case path == "/step":
		m.Steps.Add(1)
		fmt.Fprintf(ctx, `{"n":%d,"data":"%s"}`, gjson.GetBytes(ctx.PostBody(), "n").Int(), Fresh(ResultBytes))
	case path == "/v1/chat/completions":
		m.chat(ctx, m.Chats.Add(1))
	case m.Other != nil:
		m.Other(ctx)
	default:
		ctx.NotFound()
	}
}

// Answer is the text of every chat answer, before its number.
const Answer = "The withdrawal was declined because the daily limit had been reached. Reference"

func (m *Mock) chat(ctx *fasthttp.RequestCtx, n int64) {
	head := fmt.Sprintf(`"id":"chatcmpl-%s","created":1800000000,"model":"bench"`, Fresh(24))
	usage := fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}`, PromptTokens, AnswerTokens, PromptTokens+AnswerTokens)
	if !gjson.GetBytes(ctx.PostBody(), "stream").Bool() {
		fmt.Fprintf(ctx, `{%s,"object":"chat.completion","choices":[{"index":0,"message":{"role":"assistant","content":"%s %d."},"finish_reason":"stop"}],%s}`,
			head, Answer, n, usage)
		return
	}
	ctx.SetContentType("text/event-stream")
	chunk := func(rest string) {
		fmt.Fprintf(ctx, "data: {%s,\"object\":\"chat.completion.chunk\",%s}\n\n", head, rest)
	}
	chunk(`"choices":[{"index":0,"delta":{"role":"assistant","content":"` + Answer + `"}}]`)
	for range AnswerTokens - 1 {
		chunk(fmt.Sprintf(`"choices":[{"index":0,"delta":{"content":" %d"}}]`, n))
	}
	chunk(`"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]`)
	chunk(`"choices":[],` + usage)
	fmt.Fprint(ctx, "data: [DONE]\n\n")
}

// Fresh is that many hex digits that nobody has seen before.
func Fresh(size int) []byte {
	random := make([]byte, 0, size/2+8)
	for len(random) < size/2 {
		n := rand.Uint64()
		random = append(random, byte(n), byte(n>>8), byte(n>>16), byte(n>>24), byte(n>>32), byte(n>>40), byte(n>>48), byte(n>>56))
	}
	return hex.AppendEncode(nil, random[:size/2])
}
