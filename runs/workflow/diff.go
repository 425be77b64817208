package workflow

import (
	"fmt"
	"strings"

	"github.com/pmezard/go-difflib/difflib"

	"github.com/dizgin/dizgin/internal/plaintext"
	"github.com/dizgin/dizgin/internal/suggest"
)

// Line is one line of a diff. Op is " ", "-" or "+"; Old and New count from 1, and are 0 on the side that lacks it.
type Line struct {
	Op   string `json:"op"`
	Old  int    `json:"old,omitempty"`
	New  int    `json:"new,omitempty"`
	Text string `json:"text"`
}

// Hunk is a stretch of changed lines, with up to three unchanged ones on each side.
type Hunk []Line

// Diff compares the text of two versions. Line ends and encodings are no difference.
func Diff(before, after *Workflow) []Hunk {
	a, b := before.lines(), after.lines()
	var hunks []Hunk
	for _, group := range difflib.NewMatcher(a, b).GetGroupedOpCodes(3) {
		var hunk Hunk
		for _, op := range group {
			if op.Tag == 'e' {
				for i := op.I1; i < op.I2; i++ {
					hunk = append(hunk, Line{Op: " ", Old: i + 1, New: op.J1 + i - op.I1 + 1, Text: a[i]})
				}
				continue
			}
			for i := op.I1; i < op.I2; i++ {
				hunk = append(hunk, Line{Op: "-", Old: i + 1, Text: a[i]})
			}
			for j := op.J1; j < op.J2; j++ {
				hunk = append(hunk, Line{Op: "+", New: j + 1, Text: b[j]})
			}
		}
		hunks = append(hunks, hunk)
	}
	return hunks
}

// Text is Source as UTF-8 with \n line ends, for showing.
func (w *Workflow) Text() string {
	text, _ := plaintext.Decode(w.Name, w.Source) // Parse has read it once
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))
}

func (w *Workflow) lines() []string { return strings.Split(strings.TrimSuffix(w.Text(), "\n"), "\n") }

// ChangeWarnings lists what someone should know before after replaces before, which may be nil.
func ChangeWarnings(before, after *Workflow) []string {
	if before == nil {
		return nil
	}
	var warnings, reworded []string
	for _, name := range namesOf(after.Agents) {
		if earlier := before.Agents[name]; earlier != nil && earlier.Prompt != after.Agents[name].Prompt {
			reworded = append(reworded, name)
		}
	}
	if len(reworded) > 0 && before.Limits != after.Limits {
		warnings = append(warnings, fmt.Sprintf("The limits and the prompt of %s change together, so a change in trips or cost "+
			"cannot be traced to either. Publish them as two versions.", suggest.List(reworded)))
	}
	if after.Observe && !before.Observe {
		warnings = append(warnings, "This version only observes: its limits are recorded, and stop nothing.")
	}
	return warnings
}
