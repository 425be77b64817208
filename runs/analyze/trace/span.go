package trace

import (
	"cmp"
	"iter"

	"github.com/dizgin/dizgin/runs/kernel"
)

// IsCall reports whether the span is a call to a model or a tool.
func (s *Span) IsCall() bool { return s.Kind == Model || s.Kind == Tool }

// Failed reports whether a call gave no answer, or an error as its answer.
func (s *Span) Failed() bool {
	return s.IsCall() && s.Closed != nil && (s.Closed.Type == kernel.CallFailed || s.Closed.IsError)
}

// Trouble reports whether the span is, or holds, something that went wrong.
func (s *Span) Trouble() bool {
	switch e := s.Opened; {
	case s.Kind == Run:
		return s.Troubled
	case s.IsCall():
		return s.Failed() || s.Rejected || s.Turn.Wasted || s.Turn.Named
	case e.Type == kernel.RunEnded:
		return kernel.Status(e.Status).Resumable()
	default:
		return e.Type == kernel.Tripped || e.Type == kernel.AnswerRejected || e.IsError
	}
}

func (s *Span) noteTrouble() {
	if s.Trouble() {
		for run := s.Parent; run != nil; run = run.Parent {
			run.Troubled = true
		}
	}
}

// TokenCount is the input and output tokens that a call was charged.
func (s *Span) TokenCount() int64 {
	if s.Closed == nil || s.Closed.Tokens == nil {
		return 0
	}
	return s.Closed.Tokens.Total()
}

// Actor names who made a call, as handoffs do: its agent, or the tool step itself.
// Gateway traffic may name neither.
func (s *Span) Actor() string { return cmp.Or(s.Opened.Agent, s.Opened.Step, "agent") }

// Until is when the span ends, taking one that lasts to end now.
func (s *Span) Until(now int64) int64 {
	if s.End == 0 || s.End > now {
		return max(s.Start, now)
	}
	return s.End
}

// Tree yields the span and then all that is inside it, depth first.
func (s *Span) Tree() iter.Seq[*Span] {
	return func(yield func(*Span) bool) { s.walk(yield) }
}

func (s *Span) walk(yield func(*Span) bool) bool {
	if !yield(s) {
		return false
	}
	if s.Kind == Run {
		for _, child := range s.Children {
			if !child.walk(yield) {
				return false
			}
		}
	}
	return true
}

// Within reports whether the span is that run or inside it.
func (s *Span) Within(run *Span) bool {
	for s != nil && s != run {
		s = s.Parent
	}
	return s != nil
}
