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

// Each trip's message has one of these phrases, by which a quotation of it is known.
const (
	noProgressBetween = "with no progress between"
	nothingNew        = "brought nothing new"
	projectionStood   = "left the progress projection"
)

// quotesTrip reports whether a text holds the message of a loop rule, or a refusal in Dizgin's name.
func quotesTrip(text string) bool {
	return containsAny(text, noProgressBetween, nothingNew, projectionStood, "Dizgin: ")
}

func repeatedActionTrip(tool, agent string, r repeat) *Trip {
	what := clip(tool) + " was called with the same arguments and gave the same result"
	if tool == "" {
		what = cmp.Or(clip(agent), "The agent") + " said the same thing"
	}
	return newTrip(RepeatedAction, r.steps, "%s at %s, %s.", what, stepList(r.steps), noProgressBetween)
}

func noProgressTrip(tool string, s stall) *Trip {
	var causes []string
	for _, cause := range [...]struct {
		kind staleness
		text string
	}{
		{sameCall | sameWrite, "earlier calls were made again and gave the same results"},
		{rewordedCall, "a query was reworded and gave the same result"},
		{sameText, "turns mostly repeated earlier ones"},
		{sameTask, "a task was handed on with nothing added"},
	} {
		if s.kinds&cause.kind != 0 {
			causes = append(causes, cause.text)
		}
	}
	where := stepList(s.steps)
	if s.streak > len(s.steps) {
		where = "up to step " + strconv.Itoa(s.steps[len(s.steps)-1])
	}
	return newTrip(NoProgress, s.steps, "%s in a row "+nothingNew+" (%s): %s.%s",
		english.Plural(s.streak, "step", ""), where, strings.Join(causes, "; "), lastCall(tool))
}

func repeatedHandoffTrip(h handoff, lap []handoff, steps []int) *Trip {
	return newTrip(RepeatedHandoff, steps, "The same input was handed to %s at %s, "+noProgressBetween+": %s.",
		h.target, stepList(steps), strings.Join(cycle(h.source, lap), " → "))
}

func projectionTrip(laps []int) *Trip {
	return newTrip(NoProgress, laps, "The laps that ended at %s "+projectionStood+" at a value that it had before.", stepList(laps))
}

func pollTrip(tool string, step, polls int) *Trip {
	return newTrip(NoProgress, []int{step}, "Waiting %d times in a row "+nothingNew+" (up to step %d).%s", polls, step, lastCall(tool))
}

func compactionTrip(steps []int) *Trip {
	return newTrip(NoProgress, steps, "The context was compacted at %s, and the work before each "+nothingNew+": it only read earlier results again.",
		stepList(steps))
}

func lastCall(tool string) string {
	if tool == "" {
		return ""
	}
	return " The last call was to " + clip(tool) + "."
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
