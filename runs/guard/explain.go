package guard

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize/english"
)

func repeatedActionTrip(tool, agent string, r repeat) *Trip {
	what := clip(tool) + " was called with the same arguments and gave the same result"
	if tool == "" {
		what = cmp.Or(clip(agent), "The agent") + " said the same thing"
	}
	return newTrip(RepeatedAction, r.steps, "%s at %s, with no progress between.", what, stepList(r.steps))
}

func noProgressTrip(tool string, s stall) *Trip {
	var causes []string
	for _, cause := range [...]struct {
		kind staleness
		text string
	}{
		{sameCall, "earlier calls were made again and gave the same results"},
		{rewordedCall, "a query was reworded and gave the same result"},
		{sameText, "turns mostly repeated earlier ones"},
		{sameTask, "a task was handed on with nothing added"},
	} {
		if s.kinds&cause.kind != 0 {
			causes = append(causes, cause.text)
		}
	}
	last := ""
	if tool != "" {
		last = " The last call was to " + clip(tool) + "."
	}
	where := stepList(s.steps)
	if s.streak > len(s.steps) {
		where = "up to step " + strconv.Itoa(s.steps[len(s.steps)-1])
	}
	return newTrip(NoProgress, s.steps, "%s in a row brought nothing new (%s): %s.%s",
		english.Plural(s.streak, "step", ""), where, strings.Join(causes, "; "), last)
}

func repeatedHandoffTrip(h handoff, lap []handoff, steps []int) *Trip {
	return newTrip(RepeatedHandoff, steps, "The same input was handed to %s at %s, with no progress between: %s.",
		h.target, stepList(steps), strings.Join(cycle(h.source, lap), " → "))
}

func projectionTrip(laps []int) *Trip {
	return newTrip(NoProgress, laps, "The laps that ended at %s left the progress projection at a value that it had before.", stepList(laps))
}

func newTrip(reason Reason, steps []int, format string, args ...any) *Trip {
	return &Trip{Reason: reason, Message: fmt.Sprintf(format, args...), Steps: slices.Clone(steps)}
}

// stepList writes "steps 2, 3 and 4".
func stepList(steps []int) string {
	numbers := make([]string, len(steps))
	for i, step := range steps {
		numbers[i] = strconv.Itoa(step)
	}
	return english.PluralWord(len(steps), "step", "") + " " + english.WordSeries(numbers, "and")
}

// clip makes a name that a model chose fit to keep and to print: short, valid and on one line.
func clip(name string) string {
	name = strings.ToValidUTF8(name[:min(len(name), longestName)], "")
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, name)
}
