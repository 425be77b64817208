package backtest

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/dizgin/dizgin/internal/limits"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/runs/guard"
)

// MarshalJSON writes a line of `dizgin backtest --json`. A run that goes on has null for stopped_at and reason.
func (r Result) MarshalJSON() ([]byte, error) {
	line := struct {
		ID        string        `json:"id"`
		StoppedAt *int          `json:"stopped_at"`
		Reason    *guard.Reason `json:"reason"`
		Message   string        `json:"message,omitempty"`
	}{ID: r.ID, StoppedAt: r.StoppedAt}
	if r.Trip != nil {
		line.Reason, line.Message = &r.Trip.Reason, r.Trip.Message
	}
	return json.Marshal(line)
}

// WriteText lists the runs affected, then the sources, then the totals, which stay on a terminal's screen.
// Rates is the price at which the results were costed.
func (s *Summary) WriteText(w io.Writer, rates money.Rates) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(cells ...string) { _, _ = io.WriteString(table, strings.Join(cells, "\t")+"\n") }

	if len(s.Stopped) > 0 {
		row("RUN", "WAS", "AT MESSAGE", "TOKENS SAVED", "REASON")
		for _, r := range s.affected() {
			row(printable(r.ID), r.kind(), strconv.Itoa(*r.StoppedAt), humanize.Comma(r.Saved.Tokens), string(r.Trip.Reason)+": "+r.Trip.Message)
		}
		row()
	}
	if len(s.Sources) > 1 {
		row("SOURCE", "RUNS STOPPED", "LOOPS STOPPED", "SUCCESSES STOPPED", "LOOP TOKENS SAVED", "MEAN PER LOOP")
		for _, name := range slices.Sorted(maps.Keys(s.Sources)) {
			score := s.Sources[name]
			pooled, mean := "-", "-"
			if score.Loops.Of > 0 {
				pooled, mean = fmt.Sprintf("%.1f%%", score.PooledSaving()), fmt.Sprintf("%.1f%%", score.MeanSaving())
			}
			row(printable(name), score.Runs.String(), score.Loops.String(), score.Successes.String(), pooled, mean)
		}
		row()
	}
	row("Runs stopped", s.Runs.String())
	if s.Loops.Of > 0 {
		row("Loops stopped", s.Loops.String())
		row("Loop tokens saved", fmt.Sprintf("%.1f%% pooled, %.1f%% mean per loop", s.PooledSaving(), s.MeanSaving()))
	}
	if s.Successes.Of > 0 {
		row("Successes wrongly stopped", s.Successes.String())
		row(fmt.Sprintf("  with %d steps or more", LongRun), s.LongSuccesses.String())
	}
	row("Tokens saved", humanize.Comma(s.Saved.Tokens)+" of "+humanize.Comma(s.Spent.Tokens)+fmt.Sprintf(", estimated at %d characters each", charsPerToken))
	row("Dollars saved", fmt.Sprintf("%s of %s, at %s per million input tokens and %s per million output tokens",
		s.Saved.Cost, s.Spent.Cost, rates.Input, rates.Output))
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// String writes "3 of 40 (7.5%)".
func (s Share) String() string {
	if s.Of == 0 {
		return "-"
	}
	return fmt.Sprintf("%s of %s (%.1f%%)", humanize.Comma(int64(s.Stopped)), humanize.Comma(int64(s.Of)), s.Percent())
}

func (l Labels) kind() string {
	switch {
	case l.Succeeded:
		return "success"
	case l.Loop:
		return "loop"
	}
	return "-"
}

// printable escapes what would move a terminal's cursor or break a table.
func printable(text string) string {
	quoted := strconv.QuoteToGraphic(text)
	return quoted[1 : len(quoted)-1]
}

// FormatLimits writes the limits that are set as limits.Parse reads them, on one line.
func FormatLimits(l limits.Limits) string {
	var fields []string
	for key, value := range l.Given() {
		fields = append(fields, fmt.Sprintf("%s: %v", key, value))
	}
	return "{" + strings.Join(fields, ", ") + "}"
}
