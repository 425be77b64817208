package workflow

import (
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/dizgin/dizgin/internal/suggest"
)

// Diff is the unified diff of two versions, or "" if they differ only in line ends or encoding.
func Diff(before, after *Workflow) string {
	lines := func(w *Workflow) string { return strings.TrimSuffix(w.Text(), "\n") + "\n" }
	return udiff.Unified(before.Version, after.Version, lines(before), lines(after))
}

// Text is Source as UTF-8 with \n line ends, for showing.
func (w *Workflow) Text() string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(w.file.Text())
}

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
