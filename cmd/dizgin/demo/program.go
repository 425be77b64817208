package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/wake"
)

const (
	// ticketEvery is the help desk's pace, and one ticket in disputedEvery makes it loop. As many are about a lost parcel.
	ticketEvery   = 15 * time.Second
	disputedEvery = 8
	// askAgainAfter is the pause before a request that was told to wait is sent again.
	askAgainAfter = time.Second
	mostTickets   = int(mostRuns * startEvery / ticketEvery)
)

var errRefused = errors.New("refused by the gateway")

// HelpDesk is a simulated outside program. It runs its own agents and tools, knows Dizgin only by
// URL and key, and has no bound on a conversation: the guard is all that ends a loop.
type HelpDesk struct {
	URL, Key string
	Log      *slog.Logger
}

// ticket is one invocation of the program, and so one guarded run.
type ticket struct {
	// Without a name, its requests have none of Dizgin's headers.
	name, run, question string
	// answered, if set, is told the run and the error of each model call.
	answered func(run string, err error)
}

// Start takes a healthy ticket, a disputed one, one about a lost parcel and a refund, and then more in the background until ctx ends.
func (h HelpDesk) Start(ctx context.Context) ([]Opening, error) {
	openings := []Opening{
		{Story: "guarded", Shows: "An outside program's three agents answer a customer through the gateway."},
		{Story: "guarded-loop", Shows: "Two of that program's agents pass a dispute back and forth, until the gateway refuses their calls."},
		{Story: "guarded-sub-agent", Shows: "That program hands a lost parcel to a sub-agent, which waits for the depot. Then it compacts its history."},
	}
	for n := range openings {
		t, err := h.open(ctx, n)
		if err != nil {
			return nil, fmt.Errorf("start the story %s: %w", openings[n].Story, err)
		}
		openings[n].Run = t.run
		go func() { h.warn(ctx, h.work(ctx, t)) }()
	}
	go h.flow(ctx, len(openings))
	refund, err := h.StartRefunds(ctx)
	return append(openings, refund), err
}

// flow takes one ticket at a time, so that a pause collects no more.
func (h HelpDesk) flow(ctx context.Context, from int) {
	for n := from; n < mostTickets && wake.Sleep(ctx, ticketEvery); n++ {
		t, err := h.open(ctx, n)
		if err == nil {
			err = h.work(ctx, t)
		}
		h.warn(ctx, err)
	}
}

func (h HelpDesk) warn(ctx context.Context, err error) {
	if err != nil && !errors.Is(err, errRefused) && ctx.Err() == nil {
		h.Log.Warn("the simulated help desk dropped a ticket", "error", err)
	}
}

func (h HelpDesk) open(ctx context.Context, n int) (ticket, error) {
	asks := "When did it arrive, and what did I pay?"
	switch n % disputedEvery {
	case 1:
		asks = "I was " + disputed + " for it."
	case 2:
		asks = "The parcel " + lost + "."
	}
	t := ticket{name: "ticket-" + strconv.Itoa(7_300+n), question: fmt.Sprintf("Order %s%d: %s", smallOrder, 31_500+n, asks)}
	opened, _, err := h.post(ctx, "/api/v1/guarded-runs", object{"name": t.name, "workflow": "help-desk"}, http.Header{})
	t.run = opened.Get("id").Str
	return t, err
}

// work reports the ticket's outcome, as an adapter would.
func (h HelpDesk) work(ctx context.Context, t ticket) error {
	answer, failure := h.converse(ctx, t, "front_desk", t.question)
	outcome := object{"status": "succeeded", "output": answer}
	if failure != nil {
		outcome = object{"status": "failed", "error": failure.Error()}
	}
	_, _, err := h.post(ctx, "/api/v1/runs/"+t.run+"/finish", outcome, http.Header{})
	return errors.Join(failure, err)
}

// converse is an agent framework's usual loop: the agents share one history, and a transfer changes the prompt and the tools.
// After a sub-agent's report, it has the history summed up and goes on from the summary.
func (h HelpDesk) converse(ctx context.Context, t ticket, speaker, task string) (string, error) {
	history, delegated := []any{userMessage(task)}, false
	for {
		if delegated {
			summary, err := h.complete(ctx, t, speaker, append(history, userMessage(sumUp)))
			if err != nil {
				return "", err
			}
			history, delegated = []any{userMessage(soFar + summary.Get("content").Str)}, false
		}
		message, err := h.complete(ctx, t, speaker, history)
		if err != nil {
			return "", err
		}
		calls := message.Get("tool_calls").Array()
		if len(calls) == 0 {
			return message.Get("content").Str, nil
		}
		history = append(history, json.RawMessage(message.Raw))
		for _, call := range calls {
			var result object
			name, args := call.Get("function.name").Str, gjson.Parse(call.Get("function.arguments").Str)
			switch target, transfers := strings.CutPrefix(name, "transfer_to_"); {
			case transfers:
				speaker, result = target, object{"assistant": target}
			case name == tracer:
				report, err := h.converse(ctx, t, tracer, args.Get("task").Str)
				if err != nil {
					return "", err
				}
				result, delegated = object{"report": report}, true
			case name == waitForDepot:
				result = depot(len(history) / 2)
			case name == "refund":
				result = payOut(args)
			default:
				result = order(args)
			}
			history = append(history, object{"role": "tool", "tool_call_id": call.Get("id").Str, "content": string(encoded(result))})
		}
	}
}

func userMessage(text string) object { return object{"role": "user", "content": text} }

// complete asks for an agent's next message. It sends the same request again for as long as the gateway says that it waits.
func (h HelpDesk) complete(ctx context.Context, t ticket, speaker string, history []any) (gjson.Result, error) {
	agent := deskAgents()[speaker]
	request := object{
		"model": "gpt-5-mini", "max_completion_tokens": 2048, "tools": agent.tools,
		"messages": append([]any{object{"role": "system", "content": agent.prompt}}, history...),
	}
	header := http.Header{}
	if t.name != "" {
		header = http.Header{"X-Dizgin-Run": {t.name}, "X-Dizgin-Agent": {speaker}, "X-Dizgin-Wait": {"9m"}}
	}
	for {
		completion, answered, err := h.post(ctx, "/gateway/main/v1/chat/completions", request, header)
		if answered.Get("X-Dizgin-Waiting") != "" && wake.Sleep(ctx, askAgainAfter) {
			continue
		}
		if t.answered != nil {
			t.answered(answered.Get("X-Dizgin-Run-Id"), err)
		}
		return completion.Get("choices.0.message"), err
	}
}

func (h HelpDesk) post(ctx context.Context, path string, body object, header http.Header) (gjson.Result, http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.URL+path, bytes.NewReader(encoded(body)))
	if err != nil {
		return gjson.Result{}, nil, err
	}
	request.Header = header
	header.Set("Authorization", "Bearer "+h.Key)
	header.Set("Content-Type", "application/json")
	// A transport of its own takes no proxy from the environment.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return gjson.Result{}, nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if reason := response.Header.Get("X-Dizgin-Reason"); reason != "" {
		err = fmt.Errorf("%w: %s", errRefused, reason)
	} else if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answered %s: %s", path, response.Status, answer)
	}
	return gjson.ParseBytes(answer), response.Header, err
}
