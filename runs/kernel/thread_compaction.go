package kernel

import (
	"github.com/dizgin/dizgin/internal/llm/chat"
	"github.com/dizgin/dizgin/runs/guard"
)

// A compaction replaces a thread's history with a summary. The thread keeps its memory, so laps that only read again are seen.

// contextOf says whether a request carries its thread's history on, and if it begins afresh, whether that is a compaction.
func (d *decider) contextOf(at place, q *ModelRequest, a arrival, said chat.Message) guard.Context {
	t, next := at.thread, guard.Same
	summary := t.Worked && len(said.Calls)+len(said.Served) == 0
	switch {
	case said.Summary, a.summed.Exchange != nil, summary && a.kind != CarriesOn && t.Context.Role == q.Context.Role:
		next = guard.Compacted
	case a.kind == Quotes:
		next = guard.HandedOn
	default:
		return next
	}
	t.beginAfresh(q)
	return next
}

// compact tells the loop rules that an exchange's answer has replaced the thread's history, and if shown is set, the trace too.
func (d *decider) compact(at place, x *Exchange, opening []RequestMessage, shown bool) {
	if shown {
		d.emit(at.run, Event{Type: Compacted, Call: x.Call})
	}
	d.judgeTurn(at, x, chat.Message{Role: chat.Assistant}, opening, guard.Compacted)
}

// takeSummary tells a thread of the summary that now stands before its latest turns.
func (d *decider) takeSummary(at place, q *ModelRequest) {
	if summary := d.task.findExchange(func(x *Exchange) bool { return x.ID == q.Tie.Summary }); summary.Exchange != nil {
		summary.Judged, summary.Passed = true, true
		d.compact(at, summary.Exchange, nil, true)
		at.thread.beginAfresh(q)
	}
}
