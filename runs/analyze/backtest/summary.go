package backtest

import (
	"cmp"
	"slices"
)

// LongRun is the number of steps from which a run counts as long. Stopping a long success costs most.
const LongRun = 30

// Share is how many runs of a kind there were, and how many of them would have stopped.
type Share struct {
	Stopped int `json:"stopped"`
	Of      int `json:"of"`
}

func (s *Share) count(applies, stopped bool) {
	if applies {
		s.Of++
		if stopped {
			s.Stopped++
		}
	}
}

// Percent is the stopped share, or 0 of no runs.
func (s Share) Percent() float64 { return percent(float64(s.Stopped), float64(s.Of)) }

// Score is how limits did on a set of runs. A run is stopped if a rule trips before its last step.
type Score struct {
	Runs, Loops, Successes, LongSuccesses Share
	// Spent and Saved cover all runs, and LoopSpent and LoopSaved the loops alone.
	Spent, Saved, LoopSpent, LoopSaved Spend
	savedPercents                      float64
}

func (s *Score) add(r Result) {
	stopped := r.Trip != nil
	s.Runs.count(true, stopped)
	s.Loops.count(r.Loop, stopped)
	s.Successes.count(r.Succeeded, stopped)
	s.LongSuccesses.count(r.Succeeded && r.Steps >= LongRun, stopped)
	s.Spent.add(r.Spent)
	s.Saved.add(r.Saved)
	if r.Loop {
		s.LoopSpent.add(r.Spent)
		s.LoopSaved.add(r.Saved)
		s.savedPercents += percent(float64(r.Saved.Tokens), float64(r.Spent.Tokens))
	}
}

// PooledSaving is the percentage of all the loops' tokens that would not have been spent.
func (s Score) PooledSaving() float64 {
	return percent(float64(s.LoopSaved.Tokens), float64(s.LoopSpent.Tokens))
}

// MeanSaving averages each loop's own percentage, so that a few long loops do not decide it.
func (s Score) MeanSaving() float64 { return s.savedPercents / float64(max(1, s.Loops.Of)) }

func percent(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return 100 * part / whole
}

// Summary gathers results. The zero value is ready, and it keeps only the runs that would have stopped.
type Summary struct {
	Score
	Sources map[string]Score
	Stopped []Result
}

// Add counts one run.
func (s *Summary) Add(r Result) {
	s.add(r)
	if r.Source != "" {
		if s.Sources == nil {
			s.Sources = map[string]Score{}
		}
		score := s.Sources[r.Source]
		score.add(r)
		s.Sources[r.Source] = score
	}
	if r.Trip != nil {
		s.Stopped = append(s.Stopped, r)
	}
}

// affected lists the stopped runs: successes first, since they are the mistakes, then by tokens saved.
func (s *Summary) affected() []Result {
	return slices.SortedStableFunc(slices.Values(s.Stopped), func(a, b Result) int {
		if a.Succeeded == b.Succeeded {
			return cmp.Compare(b.Saved.Tokens, a.Saved.Tokens)
		}
		if a.Succeeded {
			return -1
		}
		return 1
	})
}
