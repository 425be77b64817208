package gateway

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/dizgin/dizgin/internal/fault"
	"github.com/dizgin/dizgin/internal/llm"
	"github.com/dizgin/dizgin/internal/llm/protocol"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs"
	"github.com/dizgin/dizgin/runs/engine"
	"github.com/dizgin/dizgin/runs/kernel"
)

// maxAnswer leaves room for the largest batch of embeddings.
const maxAnswer = 256 << 20

// meter serves a model call. A caller that asked to wait has it made again if it is paused on its way.
func (x *exchange) meter(caller runs.Caller) error {
	ctx, header := x.r.Context(), x.r.Header
	patience, err := patienceOf(header.Get("X-Dizgin-Wait"))
	if err != nil {
		return err
	}
	request, _, err := x.readRequest()
	if err != nil {
		return err
	}
	retries := header.Get("X-Stainless-Retry-Count")
	call := &runs.ModelCall{Caller: caller, Provider: x.provider, Request: request, Retry: retries != "" && retries != "0"}
	if err := x.runs.Identify(ctx, call); err != nil {
		return err
	}
	for until := time.Now().Add(patience); ; {
		r := &relay{exchange: x, call: call, answer: protocol.Answer{Format: x.format}}
		r.pass, err = x.runs.AdmitModel(ctx, call, time.Until(until), func(c *runs.Commit, admitted kernel.Call) {
			r.flight = x.engine.Open(ctx, c, admitted)
		})
		if call.Run != "" {
			x.w.Header()[headerRun] = []string{call.Run}
		}
		if err != nil {
			return err
		} else if r.pass.Why != nil {
			return refuse(r.pass.Why)
		}
		r.answer.MaxLetters = r.pass.Call.Request.MaxLetters
		err := r.run()
		if paused, ok := errors.AsType[*refusal](err); !ok || paused.waiting == "" || time.Until(until) <= 0 {
			return err
		}
		if _, err := x.runs.Standing(ctx, caller.Who, call.Run, time.Until(until)); err != nil {
			return err
		}
	}
}

func patienceOf(header string) (time.Duration, error) {
	if header == "" {
		return 0, nil
	}
	patience, err := time.ParseDuration(header)
	if err != nil || patience < 0 {
		return 0, problem.New(problem.Invalid, "invalid_request", "X-Dizgin-Wait must be a duration, such as 30s or 9m.")
	}
	return min(patience, maxWait), nil
}

// relay is one admitted call, from its reservation to its charge.
type relay struct {
	*exchange
	call   *runs.ModelCall
	pass   runs.Pass
	flight *engine.Flight

	response *http.Response
	answer   protocol.Answer
	// held is what the caller gets only once the call is settled: a whole body, or the end of a stream.
	held []byte
	// withheld is a switched-off tool that the answer calls.
	withheld string
	// calls is set once the answer has called any tool.
	calls bool
	// streams is set when the provider sends events, and begun once the caller has had one.
	streams, begun bool
}

// run makes the call and settles it. Its error is for a caller that has been sent nothing yet.
func (r *relay) run() error {
	verbatim, failure := r.fetch()
	if failure != nil && !verbatim {
		failure = r.flight.Explain(failure)
	}
	r.flight.Close()
	outcome := runs.ModelOutcome{Reply: r.answer.Reply(), ID: r.answer.ID, Withheld: r.withheld, Fault: failure}
	commit := r.engine.Record(r.call.Run, r.pass.Call.Number, func(ctx context.Context) (*runs.Commit, error) {
		return r.runs.SettleModel(ctx, r.call, r.pass, outcome)
	})
	var err error
	switch {
	case commit == nil:
		err = problem.New(problem.Unavailable, "not_recorded", "The call could not be recorded, so its answer is not passed on. Try again shortly.")
	case commit.Reply.Why != nil:
		err = refuse(commit.Reply.Why)
	case failure != nil && (!verbatim || r.withheld != ""):
		err = failure
	case r.streams:
		_ = r.forward(r.held) // it is recorded, whether or not the caller is still there
	default:
		r.respond(r.response, r.held)
	}
	if err == nil || !r.begun {
		return err
	}
	cut := r.refusalOf(err)
	_ = r.forward(r.answer.ErrorEvent(cut.status, cut.reason, cut.Error()))
	return nil
}

// fetch reads the provider's answer. A verbatim failure is one that the provider worded itself, in r.held.
func (r *relay) fetch() (verbatim bool, failure *fault.Fault) {
	ctx, request, providers := r.flight.Context(), r.call.Request, r.runs.Providers
	if failure := r.flight.Board(ctx, providers.Pool(r.provider)); failure != nil {
		return false, failure
	}
	response, err := r.open(ctx)
	if err != nil {
		return false, fault.Of(err)
	}
	defer response.Body.Close()
	r.response = response
	if response.StatusCode >= http.StatusBadRequest {
		return true, providers.Refusal(r.provider, response, r.held)
	}
	if request.Stream {
		err = r.readStream(protocol.NewStream(response.Body))
	} else if r.held, err = readAnswer(response); err == nil {
		err = r.readBody()
	}
	switch failed, isFault := errors.AsType[*fault.Fault](err); {
	case r.answer.Failure != nil:
		r.held = providers.Scrub(r.provider, r.held)
		return true, providers.FailedWithin(r.provider, &r.answer)
	case r.answer.Void() && r.calls: // many programs run the calls however an answer ends
		return false, providers.FailedWithin(r.provider, &r.answer)
	case errors.Is(err, protocol.ErrTooLarge), errors.Is(err, protocol.ErrOverrun):
		return false, &fault.Fault{Code: fault.TooLarge, Message: err.Error(), Uncertain: true}
	case r.answer.Finished && ctx.Err() == nil, err == nil:
		return false, nil // whatever went wrong after the end can have cost only the usage
	case isFault:
		return false, failed
	case errors.Is(err, protocol.ErrMalformed):
		return false, &fault.Fault{Code: fault.Malformed, Message: err.Error(), Retryable: true, Uncertain: true}
	}
	return false, &fault.Fault{Code: fault.Dropped, Message: "the stream ended before the answer was complete", Retryable: true, Uncertain: true}
}

// open sends the call. If the provider refuses it, its words are in r.held.
func (r *relay) open(ctx context.Context) (*http.Response, error) {
	limit, wantsNewer := &r.pass.Cap, false
	for request := *r.call.Request; ; {
		response, err := r.send(ctx, request.Patched(*limit), request.Stream)
		if err != nil {
			return nil, err
		} else if response.StatusCode < http.StatusBadRequest {
			if wantsNewer {
				r.runs.Providers.UseNewerCap(r.pass.Call.Model)
			}
			return response, nil
		}
		r.held, _ = readAnswer(response) // it is in memory
		// A server may refuse what Dizgin added to the request, which its caller could do nothing about.
		names := func(word string) bool {
			return response.StatusCode < http.StatusInternalServerError && bytes.Contains(r.held, []byte(word))
		}
		invalid := response.StatusCode == http.StatusBadRequest || response.StatusCode == http.StatusUnprocessableEntity
		switch {
		case r.format == protocol.Chat && request.Stream && !request.IncludeUsage && names("stream_options"):
			request.IncludeUsage = true
		case invalid && limit.Limit > 0 && limit.Name == protocol.MaxTokens && !request.CappedAs(protocol.MaxTokens) &&
			(names(protocol.MaxCompletionTokens) || request.Cap > 0 && names(protocol.MaxTokens)):
			// A server that does not know the newer name has refused the size. It would ignore a smaller cap under that name.
			limit.Name, wantsNewer = protocol.MaxCompletionTokens, names(protocol.MaxCompletionTokens)
		case invalid && names("tokens") && r.pass.LowerCap(r.call):
		default:
			return response, nil
		}
		response.Body.Close()
	}
}

func (x *exchange) send(ctx context.Context, body []byte, stream bool) (*http.Response, error) {
	return x.runs.Providers.Send(ctx, x.provider, llm.Call{
		Method: x.r.Method, Path: x.endpoint, Query: x.r.URL.RawQuery, Header: x.r.Header, Body: body, Stream: stream,
	})
}

// readAnswer reads a long answer in pieces, since a buffer that doubles would take three times the limit to refuse one.
func readAnswer(response *http.Response) ([]byte, error) {
	const pieceBytes = 4 << 20
	var pieces [][]byte
	for expected := min(max(response.ContentLength, 0), pieceBytes); ; expected = pieceBytes {
		piece := bytes.NewBuffer(make([]byte, 0, expected+bytes.MinRead))
		n, err := piece.ReadFrom(io.LimitReader(response.Body, pieceBytes))
		if len(pieces)*pieceBytes+int(n) > maxAnswer {
			return nil, &fault.Fault{Code: fault.TooLarge, Message: "the answer is larger than 256 MiB", Uncertain: true}
		}
		switch last := n < pieceBytes || err != nil; {
		case last && pieces == nil:
			return piece.Bytes(), err
		case last:
			return bytes.Join(append(pieces, piece.Bytes()), nil), err
		}
		pieces = append(pieces, piece.Bytes())
	}
}

func (r *relay) readBody() error {
	tools, err := r.answer.ReadBody(r.runs.Providers.WithoutKey(r.provider, r.held))
	r.screen(tools)
	return err
}

func (r *relay) screen(tools []string) {
	r.calls = r.calls || len(tools) > 0
	for _, tool := range tools {
		if r.withheld == "" && r.runs.Withholds(r.pass, tool) {
			r.withheld = tool
		}
	}
}

// readStream forwards events as they come, up to the one that ends the answer or a call, or calls a switched-off tool.
// From there it holds them and reads on, so that the call is charged what the provider reports.
func (r *relay) readStream(stream *protocol.Stream) (err error) {
	if r.held, err = stream.Whole(); err != nil {
		return err
	} else if r.held != nil {
		return r.readBody()
	}
	r.streams = true
	var ready []byte
	for last, called := false, false; !last || stream.Ready(); {
		event, err := stream.Next()
		if errors.Is(err, io.EOF) && r.answer.Finished {
			break
		} else if err != nil {
			return err
		}
		event.Raw, event.Data = r.runs.Providers.WithoutKey(r.provider, event.Raw), r.runs.Providers.WithoutKey(r.provider, event.Data)
		effect, err := r.answer.ReadEvent(event)
		if err != nil {
			return errors.Join(err, r.forward(ready))
		}
		r.screen(effect.Tools)
		// Some programs make a call as soon as it is whole, before the provider can disown it.
		called = called || effect.EndsCall
		switch last = last || effect.Last; {
		case effect.UsageOnly && !r.call.Request.IncludeUsage:
		case last || r.answer.Finished || r.withheld != "" || called && !effect.Ping:
			if r.held = append(r.held, event.Raw...); len(r.held) > maxAnswer {
				return protocol.ErrTooLarge
			}
		default:
			ready = append(ready, event.Raw...)
		}
		if !stream.Ready() {
			if err := r.forward(ready); err != nil {
				return err
			}
			ready = ready[:0]
		}
	}
	return nil
}

// writeTimeout frees the call of a caller that has stopped reading.
const writeTimeout = time.Minute

// forward sends events on at once.
func (r *relay) forward(events []byte) error {
	if len(events) == 0 {
		return nil
	}
	if !r.begun {
		r.begun = true
		r.copyHeader(r.response)
		r.w.Header().Set("X-Accel-Buffering", "no") // or nginx would gather the stream
		r.w.WriteHeader(r.response.StatusCode)
	}
	control := http.NewResponseController(r.w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
	_, err := r.w.Write(events)
	if err == nil {
		err = control.Flush()
	}
	_ = control.SetWriteDeadline(time.Time{}) // on HTTP/2 it would also end a stream that is only silent
	if err != nil {
		return &fault.Fault{Code: fault.Cut, Message: "the caller stopped reading", Retryable: true, Uncertain: true}
	}
	return nil
}
