package spans_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	collector "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	trace "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/dizgin/dizgin/internal/config"
	"github.com/dizgin/dizgin/runs/observe/spans"
)

type span struct{}

func (span) Proto() *trace.Span {
	return &trace.Span{Name: "span", Attributes: spans.Attributes{}.Text("name", "not UTF-8: \xff")}
}

// export adds that many spans, calls added, and gives the counts once the exporter has closed.
func export(t *testing.T, count int, added func(), receive http.HandlerFunc) (sent, dropped int64) {
	server := httptest.NewServer(receive)
	defer server.Close()
	e, err := spans.Start(config.OTLP{Endpoint: server.URL}, "test", nil, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	for range count {
		e.Add(span{})
	}
	added()
	e.Close()
	return e.Counts()
}

func TestAHungCollectorHoldsNobodyUpAndTheDropsAreCounted(t *testing.T) {
	release := make(chan struct{})
	sent, dropped := export(t, 2*spans.QueueSize, func() { close(release) }, func(http.ResponseWriter, *http.Request) { <-release })
	require.Positive(t, sent)
	require.Positive(t, dropped)
	require.EqualValues(t, 2*spans.QueueSize, sent+dropped)
}

func TestOnlyWhatTheProtocolAllowsIsSentAgain(t *testing.T) {
	for status, want := range map[int]int64{http.StatusServiceUnavailable: 1, http.StatusBadRequest: 0, http.StatusInternalServerError: 0} {
		var requests atomic.Int64
		sent, dropped := export(t, 1, func() {}, func(w http.ResponseWriter, _ *http.Request) {
			if requests.Add(1) == 1 {
				w.WriteHeader(status)
			}
		})
		require.Equal(t, []int64{want, 1 - want, 1 + want}, []int64{sent, dropped, requests.Load()}, status)
	}
}

func TestRejectedSpansCountAsDropped(t *testing.T) {
	answer, err := proto.Marshal(&collector.ExportTraceServiceResponse{PartialSuccess: &collector.ExportTracePartialSuccess{RejectedSpans: 1}})
	require.NoError(t, err)
	sent, dropped := export(t, 3, func() {}, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(answer) })
	require.Equal(t, []int64{2, 1}, []int64{sent, dropped})
}
