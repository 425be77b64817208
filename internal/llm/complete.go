package llm

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/rs/xid"
	"github.com/zeebo/xxh3"

	"github.com/dizgin/dizgin/internal/fault"
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/internal/llm/protocol"
)

// Complete asks "provider/model" for one answer, which the request must cap. Its error is a *fault.Fault, and a reply that comes
// with one holds only what it cost. The model runs at most once: a request is sent
// again only if the server refused an optional feature of it, and then without that feature.
func (s *Providers) Complete(ctx context.Context, name string, request chat.Request) (chat.Reply, error) {
	m, err := s.model(name)
	if err != nil {
		return chat.Reply{}, &fault.Fault{Code: fault.Rejected, Message: err.Error()}
	}
	p, structured := m.provider, s.structure(m, request)
	options := protocol.Options{
		Model: m.Name, Origin: p.name, CapField: m.capName(), Names: protocol.NameTools(request.Tools), NoUsage: m.refusesUsage.Load(),
	}
	if structured != nil && !structured.refused.Load() {
		options.Structure = structured.member
	}
	body, err := s.open(ctx, p, request, &options)
	if err != nil {
		return chat.Reply{}, err
	}
	defer body.Close()
	// A feature is given up only once the request has passed without it.
	if structured != nil && options.Structure == nil {
		structured.refused.Store(true)
	}
	if options.NoUsage {
		m.refusesUsage.Store(true)
	}
	if options.CapField != m.capName() {
		m.wantsNewerCap.Store(true)
	}
	reply, err := p.receive(body, request.MaxLetters)
	nameCalls(reply.Message.Calls, options.Names)
	return reply, err
}

// open returns the body of the answer, leaving in options what the server accepted.
func (s *Providers) open(ctx context.Context, p *provider, request chat.Request, options *protocol.Options) (io.ReadCloser, error) {
	for {
		call := Call{Method: http.MethodPost, Path: p.format.Path(), Body: p.format.Encode(request, *options), Stream: true}
		response, err := s.Send(ctx, p.name, call)
		if err != nil {
			return nil, err
		}
		if response.StatusCode < http.StatusBadRequest {
			return response.Body, nil
		}
		body, _ := io.ReadAll(response.Body) // in memory
		if !dropRefusedFeature(options, response.StatusCode, body) {
			return nil, s.Refusal(p.name, response, body)
		}
	}
}

func dropRefusedFeature(options *protocol.Options, status int, body []byte) bool {
	// Local servers answer 500 when they cannot turn a schema into a grammar.
	if !slices.Contains([]int{http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusInternalServerError, http.StatusNotImplemented}, status) {
		return false
	}
	text := strings.ToLower(string(body))
	names := func(word string) bool { return strings.Contains(text, word) }
	switch {
	case options.Structure != nil && slices.ContainsFunc([]string{"response_format", "schema", "output_config", "grammar", "structured", "json mode"}, names):
		options.Structure = nil
	case !options.NoUsage && names("stream_options"):
		options.NoUsage = true
	case options.CapField == protocol.MaxTokens && names(protocol.MaxCompletionTokens):
		options.CapField = protocol.MaxCompletionTokens
	default:
		return false
	}
	return true
}

// A structure is one schema as one model is asked for it.
type structure struct {
	member  []byte
	refused atomic.Bool
}

type structureKey struct {
	model     *model
	schema    xxh3.Uint128
	withTools bool
}

func (s *Providers) structure(m *model, request chat.Request) *structure {
	withTools, enabled := len(request.Tools) > 0, m.provider.StructuredOutput
	if len(request.Schema) == 0 || enabled != nil && !*enabled || withTools && !m.combines {
		return nil
	}
	key := structureKey{m, xxh3.Hash128(request.Schema), withTools}
	found, ok := s.structures.Get(key)
	if !ok {
		found = &structure{member: m.provider.format.Structure(request.Schema)}
		s.structures.Add(key, found)
	}
	return found
}

func (p *provider) receive(body io.Reader, maxLetters int64) (chat.Reply, error) {
	answer := protocol.Answer{Format: p.format, Origin: p.name, MaxLetters: maxLetters}
	err := gather(&answer, protocol.NewStream(body))
	reply := answer.Reply()
	billed := reply
	billed.Message = chat.Message{}
	switch {
	case answer.Failure != nil:
		return billed, p.failedWithin(&answer)
	case errors.Is(err, protocol.ErrOverrun):
		return reply, nil // it is truncated, as if the server had obeyed the cap
	case errors.Is(err, protocol.ErrTooLarge):
		return billed, p.fault(fault.Fault{Code: fault.TooLarge, Uncertain: true}, "answered, but %v", err)
	case answer.Declined:
		return billed, p.fault(fault.Fault{Code: fault.Rejected, Uncertain: true}, "declined to answer: the model refused, or a content filter stopped it")
	case answer.Void() || len(reply.Message.Calls) > 0 && !reply.Truncated && !answer.Sound():
		return billed, p.disowned(&answer)
	case answer.Finished:
		return reply, nil // whatever went wrong after the end can have cost only the usage
	case errors.Is(err, protocol.ErrMalformed):
		return billed, p.fault(fault.Fault{Code: fault.Malformed, Retryable: true, Uncertain: true},
			"answered, but %v; check its base_url, and that it speaks `api: %s`", err, p.API)
	}
	if failed, ok := errors.AsType[*fault.Fault](err); ok {
		return billed, failed
	}
	return billed, p.fault(fault.Fault{Code: fault.Dropped, Retryable: true, Uncertain: true}, "ended its stream before the answer was complete")
}

func gather(answer *protocol.Answer, stream *protocol.Stream) error {
	whole, err := stream.Whole()
	if err != nil {
		return err
	}
	if whole != nil {
		_, err = answer.ReadBody(whole)
		return err
	}
	for begun := false; ; {
		event, err := stream.Next()
		if !begun && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)) {
			return protocol.ErrMalformed
		}
		if err != nil {
			return err
		}
		if effect, err := answer.ReadEvent(event); err != nil || effect.Last {
			return err
		}
		begun = begun || len(event.Data) > 0
	}
}

// nameCalls restores the tools' own names, and gives a call an id if its server gave none or the same one twice.
func nameCalls(calls []chat.ToolCall, names protocol.ToolNames) {
	for i := range calls {
		call := &calls[i]
		call.Name = names.Original(call.Name)
		if call.ID == "" || slices.ContainsFunc(calls[:i], func(earlier chat.ToolCall) bool { return earlier.ID == call.ID }) {
			call.ID = "call_" + xid.New().String()
		}
	}
}
