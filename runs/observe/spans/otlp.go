package spans

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	collector "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/slim/otlp/common/v1"
	resource "go.opentelemetry.io/proto/slim/otlp/resource/v1"
	trace "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/internal/httpx/outbound"
	"github.com/dizgin/dizgin/internal/wake"
)

const (
	// QueueSize is how many spans may wait.
	QueueSize = 16_384
	batchSize = 1024
	// batchWait is how long a span waits for others to share its request.
	batchWait    = time.Second
	attempts     = 4
	firstBackoff = 500 * time.Millisecond
	longestWait  = 30 * time.Second
	closeGrace   = 3 * time.Second
	tracesPath   = "/v1/traces"
)

// Span builds its message only when it is sent, off the caller's path.
type Span interface{ Proto() *trace.Span }

// Exporter is a bounded queue with one sender.
type Exporter struct {
	address, version string
	header           http.Header
	log              *slog.Logger

	queue         chan Span
	sent, dropped atomic.Int64
	failing       bool
	stop          context.CancelFunc
	done          chan struct{}
}

// Start reads the headers' secrets and starts the sender. version is Dizgin's.
func Start(c config.OTLP, version string, getenv func(string) string, log *slog.Logger) (*Exporter, error) {
	address, err := url.Parse(c.Endpoint)
	if err != nil {
		return nil, errors.New("the config's otlp.endpoint is not a URL")
	}
	if !strings.HasSuffix(address.Path, tracesPath) {
		address = address.JoinPath(tracesPath)
	}
	header := http.Header{"Content-Type": {"application/x-protobuf"}}
	for name, variable := range c.HeadersEnv {
		value := strings.TrimSpace(getenv(variable))
		if value == "" {
			return nil, fmt.Errorf("the config's otlp.headers_env.%s: set %s to that header's value", name, variable)
		}
		header.Set(name, value)
	}
	ctx, stop := context.WithCancel(context.Background())
	e := &Exporter{
		address: address.String(), version: version, header: header, log: log,
		queue: make(chan Span, QueueSize), stop: stop, done: make(chan struct{}),
	}
	go e.run(ctx)
	return e, nil
}

// Add queues a span, or drops it.
func (e *Exporter) Add(span Span) {
	select {
	case e.queue <- span:
	default:
		e.dropped.Add(1)
	}
}

// Counts gives how many spans the collector has accepted, and how many it never will.
func (e *Exporter) Counts() (sent, dropped int64) { return e.sent.Load(), e.dropped.Load() }

// Close sends what is queued, for a few seconds at most.
func (e *Exporter) Close() {
	e.stop()
	<-e.done
}

func (e *Exporter) run(ctx context.Context) {
	defer close(e.done)
	sending, stop := outbound.Lingering(ctx, closeGrace)
	defer stop()
	for ctx.Err() == nil || len(e.queue) > 0 {
		if batch := e.gather(ctx); len(batch) > 0 {
			e.export(sending, batch)
		}
	}
}

// gather gives a full batch, or whatever came within batchWait of its first span.
func (e *Exporter) gather(ctx context.Context) (batch []*trace.Span) {
	var due <-chan time.Time
	for len(batch) < batchSize {
		select {
		case span := <-e.queue:
			if batch = append(batch, span.Proto()); due == nil {
				due = time.After(batchWait)
			}
		case <-due:
			return batch
		case <-ctx.Done():
			if len(e.queue) == 0 {
				return batch
			}
		}
	}
	return batch
}

func (e *Exporter) export(ctx context.Context, batch []*trace.Span) {
	size := int64(len(batch))
	lost, err := e.post(ctx, batch)
	if err != nil {
		lost = size
	} else if lost = min(max(lost, 0), size); lost > 0 {
		err = errors.New("the collector rejected some spans")
	}
	e.sent.Add(size - lost)
	e.dropped.Add(lost)
	// One line for each outage; the metrics have the count.
	if err != nil && !e.failing {
		e.log.Warn("spans are being dropped", "error", err)
	}
	e.failing = err != nil
}

func (e *Exporter) post(ctx context.Context, batch []*trace.Span) (rejected int64, err error) {
	body, err := proto.Marshal(&collector.ExportTraceServiceRequest{ResourceSpans: []*trace.ResourceSpans{{
		Resource:   &resource.Resource{Attributes: Attributes{}.Text("service.name", "dizgin").Text("service.version", e.version)},
		ScopeSpans: []*trace.ScopeSpans{{Scope: &common.InstrumentationScope{Name: "dizgin", Version: e.version}, Spans: batch}},
	}}})
	if err != nil {
		return 0, err
	}
	for attempt := 0; ; attempt++ {
		answer, err := outbound.Post(ctx, e.address, e.header, body)
		if err == nil {
			var response collector.ExportTraceServiceResponse
			if proto.Unmarshal(answer, &response) != nil {
				return 0, nil // Some collectors answer a success in JSON.
			}
			return response.GetPartialSuccess().GetRejectedSpans(), nil
		}
		wait := firstBackoff<<attempt + rand.N(firstBackoff)
		if refusal, ok := errors.AsType[*outbound.Refusal](err); ok {
			if !retryable(refusal.Status) {
				return 0, err
			}
			wait = max(wait, refusal.RetryAfter)
		}
		if attempt+1 == attempts || wait > longestWait || !wake.Sleep(ctx, wait) {
			return 0, err
		}
	}
}

// retryable has the statuses that the OTLP specification allows a retry of.
func retryable(status int) bool {
	return slices.Contains([]int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}, status)
}

// Attributes are a span's.
type Attributes []*common.KeyValue

// Text adds a string, unless it is empty.
func (a Attributes) Text(key, value string) Attributes {
	if value == "" {
		return a
	}
	return append(a, &common.KeyValue{Key: key, Value: &common.AnyValue{Value: &common.AnyValue_StringValue{StringValue: Valid(value)}}})
}

// Int adds a number.
func (a Attributes) Int(key string, value int64) Attributes {
	return append(a, &common.KeyValue{Key: key, Value: &common.AnyValue{Value: &common.AnyValue_IntValue{IntValue: value}}})
}

// Flag adds a boolean, if it is true.
func (a Attributes) Flag(key string, value bool) Attributes {
	if !value {
		return a
	}
	return append(a, &common.KeyValue{Key: key, Value: &common.AnyValue{Value: &common.AnyValue_BoolValue{BoolValue: true}}})
}

// Valid makes text fit for a span: one string that is not UTF-8 would fail its whole batch.
func Valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
