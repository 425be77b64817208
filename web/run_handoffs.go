package web

import (
	"net/url"

	"github.com/dizgin/dizgin/runs/analyze/trace"
	"github.com/dizgin/dizgin/runs/kernel"
)

type handoffPage struct {
	rows []handoffRow
	// largest is the most context that any handoff carried.
	largest int64
	next    string
}

type handoffRow struct {
	kernel.Event
	seq, afterMs int64
}

func newHandoffPage(page *url.URL, t *trace.Trace, handoffs []*trace.Span) (p handoffPage) {
	for _, s := range handoffs {
		p.largest = max(p.largest, s.Opened.Edge.ContextTokens)
	}
	var shown []*trace.Span
	shown, p.next = pageOf(handoffs, wholeNumber(page, "after"))
	for _, s := range shown {
		p.rows = append(p.rows, handoffRow{Event: *s.Opened, seq: s.ID, afterMs: s.Start - t.Root.Start})
	}
	return p
}

func handoffsOf(t *trace.Trace, run *trace.Span) (within []*trace.Span) {
	for _, s := range t.Handoffs {
		if s.Within(run) {
			within = append(within, s)
		}
	}
	return within
}

func viaWords(via kernel.Via) string {
	return map[kernel.Via]string{
		kernel.ViaTransfer: "handoff", kernel.ViaDelegate: "delegates", kernel.ViaReturn: "returns",
		kernel.ViaNext: "next step", kernel.ViaRound: "another round",
	}[via]
}

// doneWords is the verdict of the source's done_when, or "" if it has none.
func doneWords(e *kernel.Edge) string {
	switch {
	case e.Done == nil:
		return ""
	case *e.Done:
		return "done"
	}
	return "not done"
}
