package metrics

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/runs/kernel"
	"github.com/dizgin/dizgin/runs/store"
)

func TestANameThatCannotBeALabelIsOther(t *testing.T) {
	names := newNamed(func(k key) string { return k.name })
	require.Equal(t, other, names.get("", "not UTF-8: \xff", true))
	require.Equal(t, other, names.get("", strings.Repeat("x", longestName+1), true))
	require.Equal(t, "ölçü", names.get("", "ölçü", true))
}

// BenchmarkObserve is the usual commit: one model call settles, and the next begins.
func BenchmarkObserve(b *testing.B) {
	o := newObserver(factory{promauto.With(prometheus.NewRegistry())})
	commit := &store.Commit{Transition: kernel.Transition{Header: kernel.Header{Tenant: "acme", Workflow: "research"}, Decision: &kernel.Decision{
		Charges: []kernel.Charge{{Step: "work", Model: "main/m", DurationMs: 900, Cost: 3150, Tokens: money.Tokens{Input: 1000, Output: 10}}},
		Events: []kernel.Event{
			{Type: kernel.ModelAnswered}, {Type: kernel.StepFinished}, {Type: kernel.StepStarted},
			{Type: kernel.ModelCalled, Reserved: 9000, ContextTokens: 1000},
		},
	}}}
	b.ReportAllocs()
	for b.Loop() {
		o.observe(commit)
	}
}
